// A team finds the index of the largest or the smallest element of a run.
#include "opencl/kernels/sort_key.clh"
#include "opencl/reduce/team.clh"

kernel void best_index(const BestIndexParameters p, IN(input), OUT(output)) {
  local int winners[max_group_size];
  OPEN(const uchar, input);
  OPEN(long, output);
  const Team team = my_team(p.teams, p.starts.count);
  const Offsets start = offsets_at(&p.starts, team.run);
  const int id = get_local_id(0);

  // Index 0 wins every tie, so it is a fair start even for a member that has no element.
  int winner = 0;
  long best = sort_key(input, start.of[0], p.element, p.ranking);
  for (int i = team.member; i < p.size; i += team.size) {
    const long rival = sort_key(input, start.of[0] + i * p.stride, p.element, p.ranking);
    winner = rival < best ? i : winner;
    best = min(rival, best);
  }

  winners[id] = winner;
  for (int left = team.size / 2; left > 0; left /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (team.member < left) {
      const int i = winners[id + left * team.step];
      const long rival = sort_key(input, start.of[0] + i * p.stride, p.element, p.ranking);
      if (precedes(rival, i, best, winner)) winner = i;
      best = min(rival, best);
      winners[id] = winner;
    }
  }
  if (team.member == 0 && !team.is_spare) output[start.of[1]] = winner;
}
