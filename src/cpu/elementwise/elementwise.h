#pragma once

#include <array>

#include "backend/backend.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

/// A Unary, Binary or BatchNorm of floats, in the terms of Kernels::map.
struct Elementwise {
  using Addresses = std::array<const float*, 4>;

  MapFunction function = MapFunction::first;
  Unary activation{};
  SmallVector<TensorInfo, 4> operands{};  ///< which broadcast to the output
  /// Finds the operands of one run, and first computes any that is not an input.
  std::function<Addresses(const Call&)> prepare{};
};

/// Nothing, if the request is for anything else.
std::optional<Elementwise> elementwise_of(const Request& request, WorkspaceLayout& workspace);

}  // namespace tilewise::cpu
