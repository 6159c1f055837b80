#include "backend/trained_weights.h"

#include <algorithm>
#include <cmath>

#include "core/element.h"
#include "core/small_vector.h"
#include "core/strides.h"
#include "ops/traits.h"

namespace tilewise {

bool has_long_fractions(const Tensor& constant) {
  // The sample is one run in memory, so that planning touches one page of each tensor.
  constexpr int64_t sample_size = 64;
  constexpr size_t enough_fractions = 6;
  if (!is_float(constant.type())) return false;
  const Footprint reach = footprint_of(constant.info());
  const auto* origin = static_cast<const std::byte*>(constant.raw_data());
  SmallVector<double, enough_fractions> fractions;
  for (int64_t i = 0; i < std::min(reach.size(), sample_size); ++i) {
    const std::byte* element = origin + (reach.begin + i) * size_of(constant.type());
    const double scaled = std::abs(256 * load_as<double>(constant.type(), element));
    const bool is_long = std::isfinite(scaled) && scaled != std::floor(scaled);
    if (is_long && std::ranges::count(fractions, scaled) == 0) fractions.push_back(scaled);
    if (fractions.size() == enough_fractions) return true;
  }
  return false;
}

bool multiplies_by_weights(const Operator& op) {
  return is(OperatorKind::product, op) || is_any<Recurrent>(op);
}

void note_trained_weights(Request& request) {
  if (!multiplies_by_weights(request.op)) return;
  const std::optional<Tensor>& weights = request.inputs[1].constant;
  request.has_trained_weights = weights && weights->is_on_host() && has_long_fractions(*weights);
}

}  // namespace tilewise
