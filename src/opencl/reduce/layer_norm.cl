// A team takes a run in three passes: the mean, the distances from it, and the result.
#include "opencl/reduce/team.clh"

kernel void layer_norm(const RunParameters p, IN(input), OUT(output), IN(scale),
                       IN(shift) OVERFLOW_FLAG) {
  local float scratch[max_group_size];
  OPEN_FLOATS(input, 0);
  OPEN_FLOATS(output, 1);
  OPEN_FLOATS(scale, 2);
  OPEN_FLOATS(shift, 3);
  const Team team = my_team(p.teams, p.starts.count);
  const Offsets start = offsets_at(&p.starts, team.run);
  const Floats from = advanced(input, start.of[0]);
  const Floats to = advanced(output, start.of[1]);
  const int length = p.within.count;

  float sum = 0;
  for (int i = team.member; i < (p.is_rms ? 0 : length); i += team.size)
    sum += load(from, offsets_at(&p.within, i).of[0]);
  const float mean = divide(reduce_team(team, binary_add, sum, scratch), length);

  float squares = 0;
  for (int i = team.member; i < length; i += team.size) {
    const float distance = load(from, offsets_at(&p.within, i).of[0]) - mean;
    squares = fma(distance, distance, squares);
  }
  const float variance = divide(reduce_team(team, binary_add, squares, scratch), length);
  const float deviation = square_root(variance + p.epsilon);

  if (team.is_spare) return;
  for (int i = team.member; i < length; i += team.size) {
    const Offsets at = offsets_at(&p.within, i);
    const float standard = divide(load(from, at.of[0]) - mean, deviation);
    store(to, at.of[1],
          fma(standard, load(scale, at.of[2]), p.has_shift ? load(shift, at.of[3]) : 0));
  }
}
