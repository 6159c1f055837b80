// A stable sort of rows, which gives indices. Blocks are sorted in local memory and then merged,
// and each run is cut off at the number of indices that are wanted.
#pragma once

#include "opencl/offers.h"

namespace tilewise::opencl {

struct Sort {
  TensorInfo input;
  /// Of int64, and like the input but along the axis, where its size is the number wanted.
  TensorInfo output;
  int axis = 0;
  abi::Ranking ranking{};
  /// Is added to negative integers first, as the size of an axis is to indices into it.
  int64_t wrap = 0;
};

/// Whether the device has room for its scratch memory, and for its output in scratch too.
bool has_room_for(const Gpu& gpu, const Sort& sort);

void add_sort(Launches& launches, const Sort& sort, const Slot& input, const Slot& output);

/// A dense int64 tensor of that shape, with that axis innermost.
TensorInfo rows_of_indices(const Dims& shape, int axis);

}  // namespace tilewise::opencl
