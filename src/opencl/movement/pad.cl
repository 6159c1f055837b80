// Pads a tensor of UNITs. It goes through the output in order, so that each line of memory is
// written whole, and once. A table says what each place of a border repeats, so it knows no modes.
#include "opencl/kernels/indexing.clh"
#include "opencl/movement/movement_parameters.h"

kernel void pad(const PadParameters p, OUT(target), IN(source), IN(value), IN(sources)) {
  enum { turns = per_streaming_item };
  OPEN(UNIT, target);
  OPEN(const UNIT, source);
  OPEN(const UNIT, value);
  OPEN(const int, sources);

  int rest[turns];
  int to[turns] = {0};
  uint from[turns] = {0};
  uint outside = 0;  // a bit for each turn
  UNROLLED for (int turn = 0; turn < turns; ++turn) {
    rest[turn] = min(index_in_turn(turn, turns), p.count - 1);
  }
  UNROLLED for (int a = 0; a <= max_inner_loops; ++a) {
    if (a == p.rank) break;
    const PadAxis axis = p.axes[a];
    int positions[turns];
    UNROLLED for (int turn = 0; turn < turns; ++turn) {
      positions[turn] = axis.first + take(&rest[turn], axis.count);
    }
    if (axis.gap > 0) {
      UNROLLED for (int turn = 0; turn < turns; ++turn) {
        if (positions[turn] >= 0) positions[turn] += axis.gap;
      }
    }
    UNROLLED for (int turn = 0; turn < turns; ++turn) to[turn] +=
        positions[turn] * axis.target_stride;
    if (axis.sources >= 0) {
      UNROLLED for (int turn = 0; turn < turns; ++turn) {
        const int entry = axis.sources + positions[turn] - (positions[turn] < 0 ? 0 : axis.size);
        if (!is_within(positions[turn], axis.size)) positions[turn] = sources[entry];
      }
    } else {
      UNROLLED for (int turn = 0; turn < turns; ++turn) {
        if (!is_within(positions[turn], axis.size)) outside |= 1 << turn;
      }
    }
    UNROLLED for (int turn = 0; turn < turns; ++turn) {
      from[turn] += (uint)positions[turn] * axis.source_stride;
    }
  }

  const UNIT constant_value = *value;
  UNIT values[turns];
  UNROLLED for (int turn = 0; turn < turns; ++turn) {
    values[turn] = (outside >> turn & 1) != 0 ? constant_value : source[(int)from[turn]];
  }
  UNROLLED for (int turn = 0; turn < turns; ++turn) {
    if (index_in_turn(turn, turns) < p.count) target[to[turn]] = values[turn];
  }
}
