// Reduces runs of elements. A long run is split, and then the output is [split][run].
#include "opencl/kernels/elements.clh"
#include "opencl/reduce/team.clh"

/// Reduces `count` elements into a result, or else the squares of their distances from a centre.
/// Those from `existing` on are left out.
INLINE float take_in(const ReduceParameters* p, float result, float* values, int count,
                     int existing, float centre) {
  if (p->function != binary_add) {
    UNROLLED for (int i = 0; i < count; ++i) {
      if (i < existing) result = combine(p->function, result, values[i]);
    }
    return result;
  }
  float sum = 0;
  UNROLLED for (int i = 0; i < count; ++i) {
    const float distance = i < existing ? values[i] - centre : 0;
    sum = MULTIPLY_ADD(distance, p->has_centre ? distance : 1, sum);
  }
  return result + sum;
}

kernel void reduce(const ReduceParameters p, IN(input), OUT(output), IN(centres) OVERFLOW_FLAG) {
  local float scratch[max_group_size];
  OPEN_FLOATS(input, 0);
  OPEN(uchar, output);
  OPEN(const float, centres);
  const Team team = my_team(p.teams, p.runs.value * p.splits);
  int split = team.run;
  const Offsets at = offsets_at(&p.starts, take(&split, p.runs));
  const float centre = p.has_centre ? centres[at.of[2]] : 0;
  const int begin = split * p.split_length;
  const int end = min(begin + p.split_length, p.within.count);

  const Floats run = advanced(input, at.of[0]);
  float result = neutral(p.function);
  if (p.within.inner_loops == 0) {  // the usual case, with many loads in flight
    enum { turns = per_streaming_item };
    ROLLED for (int first = begin + team.member; first < end; first += turns * team.size) {
      float values[turns];
      UNROLLED for (int turn = 0; turn < turns; ++turn) {
        values[turn] =
            load(run, min(first + turn * team.size, end - 1) * p.within.outer_strides[0]);
      }
      const int existing = (end - first + team.size - 1) >> (31 - clz(team.size));
      result = take_in(&p, result, values, turns, existing, centre);
    }
  } else {
    ROLLED for (int i = begin + team.member; i < end; i += team.size) {
      float value = load(run, offsets_at(&p.within, i).of[0]);
      result = take_in(&p, result, &value, 1, 1, centre);
    }
  }

  result = reduce_team(team, p.function, result, scratch);
  if (team.member == 0 && !team.is_spare) {
    store_float(p.divisor == 1 ? result : divide(result, p.divisor), output,
                at.of[1] + split * p.runs.value, p.output);
  }
}
