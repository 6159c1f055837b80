#include "graph/assumptions.h"

#include <algorithm>

#include "graph/program.h"

namespace tilewise {
namespace {

bool are_alike(const TensorInfo& a, const TensorInfo& b) {
  const auto size_class = [](int64_t size) {
    return size > longest_short_axis ? 3 : std::min<int64_t>(size, 2);
  };
  return a.type == b.type && a.quantization == b.quantization &&
         std::ranges::equal(a.shape, b.shape, {}, size_class, size_class);
}

}  // namespace

Assumptions::Pins& Assumptions::edit(TensorId id) {
  if (id >= std::ssize(tensors_)) tensors_.resize(id + 1);
  return tensors_[id];
}

void Assumptions::pin_property(TensorId id, Property property) {
  auto& properties = edit(id).properties;
  if (std::ranges::count(properties, property) == 0) properties.push_back(property);
}

void Assumptions::pin_operator(int origin) {
  if (origin == no_origin) return;
  if (origin >= std::ssize(pinned_operators_)) pinned_operators_.resize(origin + 1);
  pinned_operators_[origin] = true;
}

bool Assumptions::allow_change(TensorId id, const ProgramTensor& old, const TensorInfo& info,
                               const Tensor* constant) const {
  if (old.constant.has_value() != (constant != nullptr) || !are_alike(old.info, info)) return false;
  const bool has_limit = most_elements_ != INT64_MAX;
  if (has_limit && std::max(reach_of(old.info), reach_of(info)) > most_elements_) return false;
  if (id >= std::ssize(tensors_)) return true;
  const Pins& pins = tensors_[id];
  if (pins.pins_elements || (pins.pins_shape && old.info.shape != info.shape)) return false;
  return std::ranges::all_of(pins.properties, [&](Property property) {
    return property(old.constant.value()) == property(*constant);
  });
}

bool Assumptions::allow_other_operator(int origin) const {
  return origin >= std::ssize(pinned_operators_) || !pinned_operators_[origin];
}

}  // namespace tilewise
