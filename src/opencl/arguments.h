// The library's descriptions, as the kernels take them. Every number must fit in an int.
#pragma once

#include <tilewise/operators.h>

#include <bit>

#include "core/loop_nest.h"
#include "opencl/driver/programs.h"
#include "opencl/kernels/parameters.h"
#include "ops/window.h"

namespace tilewise::opencl {

/// Outermost first.
using Loops = SmallVector<Loop, 4>;

/// The same iterations in the same order, in as few loops as all the tensors allow.
Loops merged(const Loops& loops);
/// The loops over tensors of one shape, in the order of the first one's memory.
Loops loops_over(const Dims& shape, const StrideList& strides);
int64_t count_of(const Loops& loops);

/// Whether that tensor's runs along `inner` are whole vectors, if its first is aligned.
bool has_vectors(const Loops& outer, const Loop& inner, int tensor, int width);
inline bool has_quads(const Loops& outer, const Loop& inner, int tensor) {
  return has_vectors(outer, inner, tensor, 4);
}

/// Whether an int holds every position that the window reaches.
bool can_index(const Window2d& window);

constexpr int narrow(int64_t value) { return static_cast<int>(value); }
constexpr int64_t power_of_2_from(int64_t least) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least)));
}
constexpr abi::Point point(int64_t y, int64_t x) { return {narrow(y), narrow(x)}; }

/// 0 is taken as 1, for a loop that never runs.
abi::Divisor divisor(int64_t value);
abi::Loops argument(const Loops& loops);
abi::Activation argument(const Unary& function);
abi::Type argument(DType type);
/// Whether a kernel's long or float holds all of the type's values. It can move those of any type.
constexpr bool has_arithmetic(DType type) { return type != DType::u64 && type != DType::f64; }
/// Whether the kernels of kernels/floats.clh take it.
constexpr bool is_kernel_float(DType type) { return type == DType::f16 || type == DType::f32; }
/// The spec of a kernel that is given no activation but this one.
KernelSpec for_activation(KernelSpec spec, const Unary& function);
/// Of an [N,C,H,W] tensor.
abi::Strides image_strides(const TensorInfo& info);

}  // namespace tilewise::opencl
