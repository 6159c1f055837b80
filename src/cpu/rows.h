// For operators that have a kernel for one contiguous row.
#pragma once

#include <algorithm>

#include "backend/backend.h"
#include "core/loop_nest.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

/// The kernels sum in float, which beyond this many terms is too coarse.
inline constexpr int64_t longest_float_row = 1 << 20;

/// A row is the axes [first, last) of the shape. It calls `kernel(call, start)` with the offset of
/// each row in each tensor.
template <typename Kernel>
Routine for_each_row(const Machine& machine, Dims shape, int first, int last,
                     const StrideList& strides, Kernel kernel) {
  const int64_t per_task = ceil_div(4096, product(shape, first, last));
  std::fill(shape.begin() + first, shape.begin() + last, 1);
  LoopNest outer(shape, strides);
  const int64_t count = outer.count();
  const Loop inner = outer.take_innermost();
  return {[=, &machine](const Call& call) {
    machine.pool.parallel_for(ceil_div(count, per_task), [&](int64_t task, int /*worker*/) {
      const int64_t end = std::min((task + 1) * per_task, count);
      for (int64_t row = task * per_task; row < end;) {
        Offsets start = outer.offsets(row / inner.size);
        for (size_t i = 0; i < start.size(); ++i) start[i] += row % inner.size * inner.strides[i];
        for (const int64_t stop = std::min(round_up(row + 1, inner.size), end); row < stop; ++row) {
          kernel(call, start);
          for (size_t i = 0; i < start.size(); ++i) start[i] += inner.strides[i];
        }
      }
    });
  }};
}

}  // namespace tilewise::cpu
