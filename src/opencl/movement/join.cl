// Concatenates up to four tensors of UNITs, a row along the joined axis at a time. Where that axis
// is the innermost, each line of memory is written whole, and once.
#include "opencl/kernels/indexing.clh"
#include "opencl/movement/movement_parameters.h"

kernel void join(const JoinParameters p, OUT(target), IN(first), IN(second), IN(third),
                 IN(fourth)) {
  enum { turns = per_streaming_item };
  OPEN(UNIT, target);
  OPEN(const UNIT, first);
  OPEN(const UNIT, second);
  OPEN(const UNIT, third);
  OPEN(const UNIT, fourth);
  global const UNIT* const sources[max_tensors] = {0, first, second, third, fourth};

  int to[turns];
  UNIT values[turns];
  UNROLLED for (int turn = 0; turn < turns; ++turn) {
    int row = min(index_in_turn(turn, turns), p.count - 1);
    const int place = take(&row, p.length);
    const Offsets at = offsets_at(&p.rows, row);
    to[turn] = at.of[0] + place * p.steps[0];
    global const UNIT* source = first;
    int from = at.of[1] + place * p.steps[1];
    UNROLLED for (int s = 2; s < max_tensors; ++s) {
      source = place >= p.starts[s] ? sources[s] : source;
      from = place >= p.starts[s] ? at.of[s] + (place - p.starts[s]) * p.steps[s] : from;
    }
    values[turn] = source[from];
  }
  UNROLLED for (int turn = 0; turn < turns; ++turn) {
    if (index_in_turn(turn, turns) < p.count) target[to[turn]] = values[turn];
  }
}
