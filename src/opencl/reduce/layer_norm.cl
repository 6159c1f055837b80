// A team takes a run in three passes: the mean, the distances from it, and the result. It
// holds a short run of vectors in registers, and reads any other in each pass.
#include "opencl/reduce/team.clh"

/// Where a member's quad i lies in the run.
INLINE int held_at(Team team, int i) { return 4 * (team.member + i * team.size); }

INLINE float total_of(float4 x) { return (x.s0 + x.s1) + (x.s2 + x.s3); }

/// An output of float16 has no use for the last digit that a division gives.
INLINE float standardised(float distance, float deviation, Floats output) {
  return output.is_half ? distance * (1 / deviation) : divide(distance, deviation);
}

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
  const bool is_vector = begins_vector(input, 4) && begins_vector(output, 4) &&
                         begins_vector(scale, 4) && begins_vector(shift, 4);
  const int streamed = p.has_quads ? 0 : length;
  const int held = length - streamed;

#ifdef HAS_WARPS
  // Or the last pass would wait for memory once more.
  if (get_group_id(0) == 0) {
    for (int at = 32 * get_local_id(0); at < held; at += 32 * get_local_size(0)) {
      prefetch_line(advanced(scale, at).bytes);
      if (p.has_shift) prefetch_line(advanced(shift, at).bytes);
    }
  }
#endif

  float4 quads[held_quads];
  float sum = 0;
  if (is_vector) {
    UNROLLED for (int i = 0; i < held_quads; ++i) {
      quads[i] = load_quad_if(held_at(team, i) < held, from, held_at(team, i));
    }
  } else {
    UNROLLED for (int i = 0; i < held_quads; ++i) {
      quads[i] = held_at(team, i) < held ? load_unaligned_quad(from, held_at(team, i)) : 0;
    }
  }
  UNROLLED for (int i = 0; i < held_quads; ++i) sum += total_of(quads[i]);
  for (int i = team.member; i < (p.is_rms ? 0 : streamed); i += team.size)
    sum += load(from, offsets_at(&p.within, i).of[0]);
  const float mean = divide(reduce_team(team, binary_add, p.is_rms ? 0 : sum, scratch), length);

  float squares = 0;
  UNROLLED for (int i = 0; i < held_quads; ++i) {
    quads[i] -= mean;
    squares += held_at(team, i) < held ? total_of(quads[i] * quads[i]) : 0;
  }
  for (int i = team.member; i < streamed; i += team.size) {
    const float distance = load(from, offsets_at(&p.within, i).of[0]) - mean;
    squares = MULTIPLY_ADD(distance, distance, squares);
  }
  const float variance = divide(reduce_team(team, binary_add, squares, scratch), length);
  const float deviation = square_root(variance + p.epsilon);

  if (team.is_spare) return;
  UNROLLED for (int i = 0; i < held_quads; ++i) {
    const int at = held_at(team, i);
    if (!is_vector || at >= held) break;
    const float4 factors = load_quad(scale, at);
    const float4 shifts = load_quad_if(p.has_shift, shift, at);
    const float4 standard = {
        standardised(quads[i].s0, deviation, output), standardised(quads[i].s1, deviation, output),
        standardised(quads[i].s2, deviation, output), standardised(quads[i].s3, deviation, output)};
    store_quad(to, at, MULTIPLY_ADD(standard, factors, shifts));
  }
  for (int i = team.member; i < (is_vector ? streamed : length); i += team.size) {
    const Offsets at = offsets_at(&p.within, i);
    const float standard = standardised(load(from, at.of[0]) - mean, deviation, output);
    store(to, at.of[1],
          MULTIPLY_ADD(standard, load(scale, at.of[2]), p.has_shift ? load(shift, at.of[3]) : 0));
  }
}
