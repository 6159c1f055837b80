#include "opencl/arguments.h"

#include <bit>
#include <cmath>

#include "core/element.h"
#include "core/fail.h"

namespace tilewise::opencl {

static_assert(abi::max_tensors == std::tuple_size_v<Offsets>);
static_assert(abi::max_inner_loops + 1 == max_rank);
static_assert(abi::unary_atan == static_cast<int>(Unary::Function::atan));
static_assert(abi::binary_prelu == static_cast<int>(Binary::Function::prelu));

Loops merged(const Loops& loops) { return LoopNest(loops).loops(); }

Loops loops_over(const Dims& shape, const StrideList& strides) {
  return LoopNest(shape, strides).loops();
}

int64_t count_of(const Loops& loops) { return LoopNest(loops).count(); }

bool has_vectors(const Loops& outer, const Loop& inner, int tensor, int width) {
  const auto is_whole = [&](const Loop& loop) {
    return loop.size == 1 || loop.strides[tensor] % width == 0;
  };
  return inner.size % width == 0 && inner.strides[tensor] == 1 &&
         std::ranges::all_of(outer, is_whole);
}

bool can_index(const Window2d& window) {
  const auto reach = [](const Window& w) {
    const int64_t pads = std::abs(w.pad_before) + std::abs(w.pad_after);
    return w.output * w.stride + w.extent() + w.dilation + pads;
  };
  return std::max(reach(window.y), reach(window.x)) <= largest_index;
}

abi::Divisor divisor(int64_t value) {
  // Below 2^31, n / d is (n + high half of n * multiplier) >> shift: the multiplier is the excess
  // of 2^(32 + shift) / d, rounded up, over 2^32.
  const auto d = static_cast<uint64_t>(std::max<int64_t>(value, 1));
  const unsigned shift = std::bit_width(d - 1);
  const uint64_t multiplier = (((uint64_t{1} << shift) - d) << 32) / d + 1;
  return {static_cast<int>(d), static_cast<unsigned>(multiplier), shift};
}

abi::Loops argument(const Loops& loops) {
  const Loops nest = merged(loops);
  require(nest.size() <= max_rank, "it needs more than {} loops", max_rank);
  abi::Loops result{};
  result.count = narrow(count_of(nest));
  for (auto loop = nest.rbegin(); loop != nest.rend(); ++loop) {
    int* strides = result.outer_strides;
    if (loop + 1 != nest.rend()) {
      result.sizes[result.inner_loops] = divisor(loop->size);
      strides = result.strides[result.inner_loops++].of;
    }
    std::transform(loop->strides.begin(), loop->strides.end(), strides, narrow);
  }
  return result;
}

abi::Activation argument(const Unary& function) {
  if (function.function == Unary::Function::relu) return {abi::unary_clip, 0, INFINITY};
  return {static_cast<int>(function.function), static_cast<float>(function.alpha),
          static_cast<float>(function.beta)};
}

abi::Type argument(DType type) {
  const int bytes = narrow(size_of(type));
  if (type == DType::bf16) return {abi::kind_bfloat, bytes};
  if (is_float(type)) return {abi::kind_float, bytes};
  if (type == DType::boolean) return {abi::kind_bool, bytes};
  return {range_of(type).lowest < 0 ? abi::kind_signed : abi::kind_unsigned, bytes};
}

KernelSpec for_activation(KernelSpec spec, const Unary& function) {
  if (argument(function).function <= abi::unary_clip) spec.constants.emplace_back("CLIPS_ONLY", "");
  return spec;
}

abi::Strides image_strides(const TensorInfo& info) {
  const Dims& s = info.strides;
  return {narrow(s[0]), narrow(s[1]), narrow(s[2]), narrow(s[3])};
}

}  // namespace tilewise::opencl
