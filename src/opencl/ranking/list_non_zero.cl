// Stream compaction: each work-group lists the indices of its span, after those that the counts of
// the earlier spans make room for.
#include "opencl/ranking/non_zero.clh"

kernel void list_non_zero(const ListNonZeroParameters p, IN(input), IN(counts), OUT(output)) {
  local int sums[max_group_size];
  OPEN(const uchar, input);
  OPEN(const long, counts);
  OPEN(long, output);
  const int id = get_local_id(0);
  const int group = get_group_id(0);
  const int group_size = get_local_size(0);
  const int end = end_of_span(&p.spans);

  int earlier = 0;
  for (int span = id; span < group; span += group_size) earlier += counts[span];
  int listed = prefix_sum(earlier, sums).total;

  for (int tile = group * p.spans.span; tile < end; tile += group_size * per_streaming_item) {
    const int first = tile + id * per_streaming_item;
    uint marks = 0;
    UNROLLED for (int i = 0; i < per_streaming_item; ++i) {
      const bool is_set = magnitude_at(&p.spans, input, min(first + i, end - 1)) != 0;
      marks |= (uint)(is_set && first + i < end) << i;
    }
    const PrefixSum found = prefix_sum(popcount(marks), sums);
    for (int place = listed + found.before; marks != 0 && place < p.count; ++place) {
      int rest = first + 31 - clz(marks & -marks);
      marks &= marks - 1;
      UNROLLED for (int axis = max_inner_loops; axis >= 0; --axis) {
        if (axis >= p.rank) continue;
        output[axis * p.axis_stride + place * p.place_stride] = take(&rest, p.shape[axis]);
      }
    }
    listed += found.total;
  }

  const int unused_end = end == p.spans.elements.count ? p.count : 0;
  for (int place = listed + id; place < unused_end; place += group_size) {
    for (int axis = 0; axis < p.rank; ++axis) {
      output[axis * p.axis_stride + place * p.place_stride] = -1;
    }
  }
}
