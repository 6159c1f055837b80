// The loops that visit several tensors of one shape together, as few and as long as possible.
#pragma once

#include <tilewise/dims.h>

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "core/small_vector.h"

namespace tilewise {

/// One number for each of up to five tensors.
using Offsets = std::array<int64_t, 5>;

struct Loop {
  int64_t size = 1;
  Offsets strides{};
};

/// Those of each tensor.
using StrideList = SmallVector<Dims, 5>;

class LoopNest {
 public:
  LoopNest() = default;
  /// Orders the axes as they lie in the first tensor, and merges those that all tensors allow.
  LoopNest(const Dims& shape, const StrideList& strides);
  /// Keeps the order of the loops, outermost first, and merges them likewise.
  explicit LoopNest(std::span<const Loop> loops);

  SmallVector<Loop, 4> loops() const { return {loops_.begin(), loops_.end()}; }

  /// Takes a loop out, for a kernel to run. With none left, it gives a loop of size 1.
  Loop take_innermost();
  /// Takes out the innermost loop along which that tensor is contiguous, if there is one.
  std::optional<Loop> take_contiguous(int tensor);

  /// The iterations of the loops that are left.
  int64_t count() const;
  /// Where each tensor stands at one of those iterations.
  Offsets offsets(int64_t iteration) const;

 private:
  void add_inner(Loop loop);

  SmallVector<Loop, 2> loops_;  // outermost first
};

/// Calls `visit(index)` for each index of a shape, in row-major order.
template <typename Visit>
void for_each_index(const Dims& shape, const Visit& visit) {
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return;
  Dims index = Dims::filled(shape.size(), 0);
  while (true) {
    visit(index);
    int axis = shape.size() - 1;
    while (axis >= 0 && ++index[axis] == shape[axis]) index[axis--] = 0;
    if (axis < 0) return;
  }
}

}  // namespace tilewise
