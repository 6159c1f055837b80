// A model with state carries some outputs over to its next call, as inputs. A KV cache is such an
// input with something appended. If its memory has room for that, the output is the same memory,
// and only the new part is written. The old part stays as it is, so a failed run spoils nothing.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tilewise {

/// The memory of a kept tensor, whose strides are those of a dense one that is `capacity` long
/// along the axis.
struct Room {
  int64_t axis = 0;
  int64_t capacity = 0;
};

/// An output of a segment, and the input that it may be made in place of.
struct Carry {
  size_t input;
  size_t output;
  bool is_kept;  ///< whether the input's memory is the state's own
  Room room;
};

/// What a plan does for a Carry.
struct Carried {
  static constexpr int no_axis = -1;

  int appended_axis = no_axis;  ///< if the output is a Concat that begins with the input
  bool is_in_place = false;     ///< the output must be given the input's memory and strides
};

}  // namespace tilewise
