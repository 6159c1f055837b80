// Each work-group counts the elements of its span that are not zero.
#include "opencl/ranking/non_zero.clh"

kernel void count_non_zero(const CountNonZeroParameters p, IN(input), OUT(counts)) {
  local int sums[max_group_size];
  OPEN(const uchar, input);
  OPEN(long, counts);
  const int first = get_group_id(0) * p.spans.span + get_local_id(0);
  const int end = end_of_span(&p.spans);
  int count = 0;
  for (int place = first; place < end; place += get_local_size(0)) {
    const ulong magnitude = magnitude_at(&p.spans, input, place);
    count += p.holds_counts ? (int)magnitude : magnitude != 0;
  }
  const int total = prefix_sum(count, sums).total;
  if (get_local_id(0) == 0) counts[get_group_id(0)] = total;
}
