// Greedy suppression of a round of candidates, by one work-group for each class of each image. Each
// work-item holds a candidate. Their fates are settled 32 at a time, from bit masks of overlaps.
#include "opencl/ranking/boxes.clh"

/// Which candidates of a batch are kept. Each has the mask of the better ones that it overlaps, or
/// its own bit if it is out already.
INLINE uint survivors(local const uint* rivals, int batch_length) {
  uint kept = 0;
  for (int i = 0; i < batch_length; ++i) {
    const uint with_this = kept | 1u << i;
    kept = (rivals[i] & with_this) == 0 ? with_this : kept;
  }
  return kept;
}

/// The mask of those among the first `count` of a batch that the box overlaps.
INLINE uint overlapped(float4 box, local const float4* batch, int count, float overlap) {
  uint mask = 0;
  for (int i = 0; i < count; ++i) mask |= (uint)overlaps(box, batch[i], overlap) << i;
  return mask;
}

INLINE bool is_screened_out(const SuppressionParameters* p, global const uchar* hidden, int row,
                            int rank) {
  if (p->begin == 0) return false;
  const int length = p->round_length.value;
  global const uchar* shares = hidden + row * screening_shares * length + (rank - p->begin);
  uchar any_share = 0;
  for (int share = 0; share < screening_shares; ++share) any_share |= shares[share * length];
  return any_share;
}

kernel void suppress_boxes(const SuppressionParameters p, IN(boxes), IN(scores), IN(order),
                           IN_OUT(kept_counts), IN_OUT(kept_boxes), IN(hidden), OUT(output)) {
  local float4 held[MOST_HELD];
  local uint rivals[MOST_HELD];
  OPEN(const uchar, boxes);
  OPEN(const uchar, scores);
  OPEN(const long, order);
  OPEN(int, kept_counts);
  OPEN(float4, kept_boxes);
  OPEN(const uchar, hidden);
  OPEN(long, output);
  const int id = get_local_id(0);
  const int group_size = get_local_size(0);
  const int batch_length = min(group_size, 32);
  const int lane = id & (batch_length - 1);
  const int my_batch = id - lane;
  const int row = get_group_id(0);
  const Candidates all = candidates_of(&p, row, boxes, scores, order);
  global float4* const kept = kept_boxes + row * p.most;
  global long* const chosen = output + all.start.of[0];

  const int screened = p.begin == 0 ? 0 : kept_counts[row];
  int count = screened;
  for (int first = p.begin; count < p.most && is_candidate(&p, &all, first); first += group_size) {
    const int rank = min(first + id, p.end - 1);
    const float4 box = box_of_rank(&p, &all, rank);
    held[id] = box;
    bool is_in = is_candidate(&p, &all, first + id) && !is_screened_out(&p, hidden, row, rank) &&
                 !overlaps_any(box, kept, screened, count, p.overlap);
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint in_my_batch = overlapped(box, held + my_batch, is_in ? lane : 0, p.overlap);

    for (int batch = 0; batch < group_size; batch += batch_length) {
      if (batch == my_batch) rivals[id] = is_in ? in_my_batch : 1u << lane;
      barrier(CLK_LOCAL_MEM_FENCE);
      const uint winners = survivors(rivals + batch, batch_length);
      const int place = count + popcount(winners & ((1u << lane) - 1));
      if (batch == my_batch && (winners >> lane & 1) && place < p.most) {
        kept[place] = box;
        chosen[place * p.output_stride] = all.order[rank];
      }
      if (batch < my_batch && is_in) {
        is_in = (overlapped(box, held + batch, 32 - clz(winners), p.overlap) & winners) == 0;
      }
      count += popcount(winners);
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  }

  barrier(CLK_GLOBAL_MEM_FENCE);  // all have read the count of the round before
  if (id == 0) kept_counts[row] = count;
  const int unused_end = p.end == p.candidates ? p.most : 0;
  for (int place = count + id; place < unused_end; place += group_size) {
    chosen[place * p.output_stride] = -1;
  }
}
