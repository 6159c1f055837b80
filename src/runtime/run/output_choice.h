#pragma once

#include <tilewise/model.h>

#include <unordered_map>

#include "runtime/kept_state.h"

namespace tilewise {

/// The indices of a model's outputs, by name.
using OutputIndices = std::unordered_map<std::string_view, size_t>;

/// Goes between the outputs that a caller names, in any order and maybe twice, and those that a
/// specialisation computes.
class OutputChoice {
 public:
  /// Throws if a name is no output's, or a tensor cannot receive one.
  OutputChoice(const std::vector<Port>& ports, const OutputIndices& indices,
               const RunOptions& options, const Backend& backend, std::span<const KeptValue> kept);

  /// As SpecializationKey::outputs.
  const std::vector<size_t>& computed() const { return computed_; }
  /// As RunRequest::destinations.
  const std::vector<const Tensor*>& destinations() const { return destinations_; }
  /// Gives the outputs that were named, in the caller's order. Those that are not in the caller's
  /// own tensors are downloaded if that is wanted, and copied if they are kept.
  std::vector<Tensor> deliver(std::vector<Tensor> results, bool downloads) const;

 private:
  const Backend* backend_;
  std::vector<size_t> computed_;
  std::vector<bool> is_kept_;      // for each computed output
  std::vector<size_t> positions_;  // of each named output among the computed ones
  std::vector<const Tensor*> destinations_;
};

}  // namespace tilewise
