#pragma once

#include <tilewise/model.h>

#include <unordered_map>

#include "backend/backend.h"

namespace tilewise {

/// The indices of a model's outputs, by name.
using OutputIndices = std::unordered_map<std::string_view, size_t>;

/// Goes between the outputs that a caller names, in any order and maybe twice, and those that a
/// specialisation computes.
class OutputChoice {
 public:
  /// Throws if a name is no output's, or a tensor cannot receive one.
  OutputChoice(const std::vector<Port>& ports, const OutputIndices& indices,
               const RunOptions& options, const Backend& backend);

  /// As SpecializationKey::outputs.
  const std::vector<size_t>& computed() const { return computed_; }
  /// As RunRequest::destinations.
  const std::vector<const Tensor*>& destinations() const { return destinations_; }
  /// Puts the computed outputs in the caller's order.
  std::vector<Tensor> as_named(std::vector<Tensor> results) const;

 private:
  std::vector<size_t> computed_;
  std::vector<size_t> positions_;  // of each named output among the computed ones
  std::vector<const Tensor*> destinations_;
};

}  // namespace tilewise
