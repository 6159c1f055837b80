// A team takes a run in three passes, of which the later two find it in the cache.
#include "opencl/reduce/team.clh"

kernel void softmax(const RunParameters p, IN(input), OUT(output) OVERFLOW_FLAG) {
  local float scratch[max_group_size];
  OPEN_FLOATS(input, 0);
  OPEN_FLOATS(output, 1);
  const Team team = my_team(p.teams, p.starts.count);
  const Offsets start = offsets_at(&p.starts, team.run);
  const Floats from = advanced(input, start.of[0]);
  const Floats to = advanced(output, start.of[1]);
  const int* steps = p.within.outer_strides;  // it is a single loop

  float largest = -INFINITY;
  for (int i = team.member; i < p.within.count; i += team.size) {
    largest = greater(largest, load(from, i * steps[0]));
  }
  largest = reduce_team(team, binary_max, largest, scratch);

  float sum = 0;
  for (int i = team.member; i < p.within.count; i += team.size) {
    sum += exp(load(from, i * steps[0]) - largest);
  }
  sum = reduce_team(team, binary_add, sum, scratch);

  if (team.is_spare) return;
  for (int i = team.member; i < p.within.count; i += team.size) {
    const float shifted = load(from, i * steps[0]) - largest;
    store(to, i * steps[1], p.is_logarithm ? shifted - log(sum) : divide(exp(shifted), sum));
  }
}
