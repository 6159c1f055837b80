// Reduces a large input to two numbers for each work-group, which have the same range.
#include "opencl/narrow/value_range.clh"

kernel void partial_ranges(const DynamicInputParameters p, IN(input), OUT(ranges)) {
  local float scratch[max_group_size];
  OPEN(const float, input);
  OPEN(float2, ranges);
  const float2 range = range_of(input, p.count, get_global_id(0), get_global_size(0), scratch);
  if (get_local_id(0) == 0) ranges[get_group_id(0)] = range;
}
