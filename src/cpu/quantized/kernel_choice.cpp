#include "cpu/quantized/kernel_choice.h"

#include <algorithm>

#include "core/loop_nest.h"
#include "core/strides.h"

namespace tilewise::cpu {
namespace {

/// Whether the weights are from -64 to 64. It may stop after `enough` of them.
bool are_seven_bit(const Tensor& weights, int64_t enough) {
  if (weights.type() != DType::i8) return false;
  const auto is_small = [](int8_t weight) { return weight >= -64 && weight <= 64; };
  const auto* origin = static_cast<const int8_t*>(weights.raw_data());
  const Footprint reach = footprint_of(weights.info());
  if (reach.size() <= weights.info().elements())
    return std::all_of(origin + reach.begin, origin + reach.begin + std::min(reach.size(), enough),
                       is_small);
  bool are_small = true;
  for_each_index(weights.shape(), [&](const Dims& index) {
    are_small = are_small && is_small(origin[offset_of(index, weights.strides())]);
  });
  return are_small;
}

}  // namespace

GemmKernels integer_gemm_kernels(const Machine& machine, const Request& request) {
  using enum GemmFormat;
  constexpr int64_t sample_size = 1024;
  const std::optional<Tensor>& weights = request.inputs[1].constant;
  GemmKernels kernels;
  for (const GemmKernel* kernel : gemm_kernels(machine.kernels, {u8_i8, i8_i8, u8_i7, i16})) {
    if (kernel->format != u8_i7 || (weights && are_seven_bit(*weights, sample_size)))
      kernels.push_back(kernel);
  }
  return kernels;
}

ExactKernel exact_kernel(const Machine& machine, const GemmKernel& offered, const Request& request,
                         WeightCache& cache) {
  if (offered.format != GemmFormat::u8_i7) return {&offered};
  const Tensor& weights = request.inputs[1].constant.value();
  const WeightCache::Packed verdict = cache.get(weights, {}, "seven bits", 1, [&](float* target) {
    *target = are_seven_bit(weights, INT64_MAX) ? 1 : 0;
  });
  return {*verdict != 0 ? &offered : machine.integer_kernels.product, verdict};
}

}  // namespace tilewise::cpu
