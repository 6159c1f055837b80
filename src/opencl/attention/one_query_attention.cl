// Attention with one query for each work-group, which reads the keys and values straight from
// global memory. Teams of work-items take four keys at a time, with a quad of each row for each
// member. Each team has a softmax of its own, and those are merged at the end, in a fixed order.
#include "opencl/attention/online_softmax.clh"

/// The quads at one column of four rows in a row.
INLINE void fetch_quads(float4* quads, Matrix matrix, int first_row, int end_row, int column) {
  if (matrix.layout.has_vectors) {
    UNROLLED for (int i = 0; i < keys_per_team; ++i) {
      quads[i] = values_of(matrix.elements, quad_of(matrix, first_row + i, end_row, column));
    }
    return;
  }
  UNROLLED for (int i = 0; i < keys_per_team; ++i) quads[i] = 0;
  ROLLED for (int j = 0; j < 4; ++j) {
    UNROLLED for (int i = 0; i < keys_per_team; ++i) {
      quads[i] = (float4)(quads[i].s123, element_of(matrix, first_row + i, end_row, column + j));
    }
  }
}

/// A member's part of the products of the query with four keys.
INLINE float4 partial_products(const Share* share, int first_key, int member) {
  const int query = share->first_query;
  float4 products = 0;
  for (int d = 4 * member; d < share->query.layout.columns; d += 4 * share->p->team.value) {
    float4 keys[keys_per_team];
    fetch_quads(keys, share->key, first_key, share->keys.end, d);
    const float4 four = {element_of(share->query, query, query + 1, d),
                         element_of(share->query, query, query + 1, d + 1),
                         element_of(share->query, query, query + 1, d + 2),
                         element_of(share->query, query, query + 1, d + 3)};
    products += (float4)(sum_of(four * keys[0]), sum_of(four * keys[1]), sum_of(four * keys[2]),
                         sum_of(four * keys[3]));
  }
  return products;
}

kernel void one_query_attention(ATTENTION_ARGUMENTS) {
  local float4 quads[GROUP_SIZE];
  local float2 softmaxes[GROUP_SIZE];
  const int item = get_local_id(0);
  const int teams = quotient(get_local_size(0), p.team);
  int team = item;
  const int member = take(&team, p.team);
  const TileShape tile = {1, keys_per_team * teams, 4 * p.team.value, 4};
  OPEN_SHARE(share, tile);
  const int column = share.first_column + 4 * member;

  float4 sums = 0;
  Softmax softmax = {-INFINITY, 0};
  for (int first = share.keys.begin; first < share.keys.end; first += tile.keys) {
    const int first_key = first + keys_per_team * team;
    float4 values[keys_per_team];
    fetch_quads(values, share.value, first_key, share.keys.end, column);
    quads[item] = partial_products(&share, first_key, member);
    barrier(CLK_LOCAL_MEM_FENCE);
    float4 products = 0;
    for (int i = 0; i < p.team.value; ++i) products += quads[item - member + i];
    barrier(CLK_LOCAL_MEM_FENCE);

    const int4 keys = first_key + (int4)(0, 1, 2, 3);
    const float4 scores =
        keys < share.keys.end ? scores_of(&share, products, share.first_query, keys) : -INFINITY;
    const float largest = fmax(softmax.largest, largest_of(scores));
    const float decay = exp(softmax.largest - shift_for(largest));
    const float4 weights = exp(scores - shift_for(largest));
    softmax.largest = largest;
    softmax.total = MULTIPLY_ADD(softmax.total, decay, sum_of(weights));
    sums = MULTIPLY_ADD((float4)weights.s0, values[0], sums * decay);
    sums = MULTIPLY_ADD((float4)weights.s1, values[1], sums);
    sums = MULTIPLY_ADD((float4)weights.s2, values[2], sums);
    sums = MULTIPLY_ADD((float4)weights.s3, values[3], sums);
  }

  quads[item] = sums;
  if (member == 0) softmaxes[team] = (float2)(softmax.largest, softmax.total);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (team > 0 || column >= p.output.columns) return;
  for (int i = 1; i < teams; ++i) softmax.largest = fmax(softmax.largest, softmaxes[i].s0);
  sums = 0;
  softmax.total = 0;
  for (int i = 0; i < teams; ++i) {
    const float decay = exp(softmaxes[i].s0 - shift_for(softmax.largest));
    softmax.total = MULTIPLY_ADD(softmaxes[i].s1, decay, softmax.total);
    sums = MULTIPLY_ADD(quads[i * p.team.value + member], (float4)decay, sums);
  }
  finish_quad(&share, share.first_query, column, sums, softmax);
}
