// A team finds the index of the largest or the smallest element of a run.
#include "opencl/kernels/elements.clh"
#include "opencl/reduce/team.clh"

/// Higher for a better element.
INLINE long merit(const BestIndexParameters* p, global const uchar* input, int index) {
  long order;
  if (holds_floats(p->element)) {
    const float x = load_float(input, index, p->element);
    if (isnan(x)) return p->nan_first ? LONG_MAX : LONG_MIN;
    const int magnitude = as_int(x) & INT_MAX;
    order = as_int(x) < 0 ? -magnitude : magnitude;
  } else {
    order = load_integer(input, index, p->element);
  }
  return p->largest ? order : ~order;
}

kernel void best_index(const BestIndexParameters p, IN(input), OUT(output)) {
  local int winners[max_group_size];
  OPEN(const uchar, input);
  OPEN(long, output);
  const Team team = my_team(p.teams, p.starts.count);
  const Offsets start = offsets_at(&p.starts, team.run);
  const int id = get_local_id(0);

  // Index 0 wins every tie, so it is a fair start even for a member that has no element.
  int winner = 0;
  long best = merit(&p, input, start.of[0]);
  for (int i = team.member; i < p.size; i += team.size) {
    const long rival = merit(&p, input, start.of[0] + i * p.stride);
    winner = rival > best ? i : winner;
    best = max(rival, best);
  }

  winners[id] = winner;
  for (int left = team.size / 2; left > 0; left /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (team.member < left) {
      const int i = winners[id + left * team.step];
      const long rival = merit(&p, input, start.of[0] + i * p.stride);
      if (rival > best || (rival == best && i < winner)) winner = i;
      best = max(rival, best);
      winners[id] = winner;
    }
  }
  if (team.member == 0 && !team.is_spare) output[start.of[1]] = winner;
}
