// Ends an attention whose keys were split among work-groups. A work-item takes a quad of the
// output, and adds the splits in a fixed order.
#include "opencl/attention/online_softmax.clh"

kernel void merge_attention(const AttentionParameters p, OUT(output), IN(partials) OVERFLOW_FLAG) {
  OPEN_FLOATS(output, 0);
  OPEN(const float4, partials);
  int row = get_global_id(0);
  const int quad_index = take(&row, p.output_quads);
  if (row >= p.heads.count * p.queries) return;

  float largest = -INFINITY;
#pragma unroll 8
  for (int split = 0; split < p.splits.value; ++split) {
    largest = fmax(largest, partials[partial_row(&p, row, split)].s0);
  }
  float total = 0;
  float4 sums = 0;
#pragma unroll 4
  for (int split = 0; split < p.splits.value; ++split) {
    global const float4* partial = partials + partial_row(&p, row, split);
    const float decay = exp(partial[0].s0 - shift_for(largest));
    total = fma(partial[0].s1, decay, total);
    sums = fma(partial[1 + quad_index], (float4)decay, sums);
  }
  const int head = offsets_at(&p.heads, row / p.queries).of[at_output];
  store_output(matrix_at(output, head, p.output, 4), row % p.queries, 4 * quad_index,
               normalized(sums, total, p.guard));
}
