// For operators that have a kernel for one contiguous row.
#pragma once

#include <algorithm>

#include "backend/backend.h"
#include "core/loop_nest.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

/// A row is the axes [first, last) of the shape. It calls `kernel(call, start)` with the offset of
/// each row in each tensor.
template <typename Kernel>
Routine for_each_row(const Machine& machine, Dims shape, int first, int last,
                     const StrideList& strides, Kernel kernel) {
  const int64_t per_task = ceil_div(4096, product(shape, first, last));
  std::fill(shape.begin() + first, shape.begin() + last, 1);
  const LoopNest rows(shape, strides);
  const int64_t count = rows.count();
  return {[=, &machine](const Call& call) {
    machine.pool.parallel_for(ceil_div(count, per_task), [&](int64_t task, int /*worker*/) {
      for (int64_t row = task * per_task; row < std::min((task + 1) * per_task, count); ++row)
        kernel(call, rows.offsets(row));
    });
  }};
}

}  // namespace tilewise::cpu
