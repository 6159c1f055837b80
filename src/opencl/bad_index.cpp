#include "opencl/bad_index.h"

#include <algorithm>

#include "ops/indexing.h"

namespace tilewise::opencl {
namespace {

bool is_known_to_be_in_range(const Operand& indices, int64_t size) {
  if (!indices.constant) return false;
  const auto are_in_range = [size](const auto& values) {
    return std::all_of(values.begin(), values.end(),
                       [size](int64_t index) { return is_in_range(index, size); });
  };
  const Tensor known = indices.constant->to_host();
  return known.type() == DType::i32 ? are_in_range(known.to_vector<int32_t>())
                                    : are_in_range(known.to_vector<int64_t>());
}

}  // namespace

Slot add_index_report(Launches& launches, const Operand& indices, int64_t size) {
  if (is_known_to_be_in_range(indices, size)) return {};
  return launches.fault([size](int64_t index) { checked_index(index, size); });
}

Offers untuned_offer(const Gpu& gpu, const Algorithm& algorithm, SimpleBuild build) {
  Offers offers = sole_offer(gpu, algorithm, build);
  offers.resize(1);
  return offers;
}

}  // namespace tilewise::opencl
