// A network for one set of input shapes: primitive operators on tensors whose shapes are known.
#pragma once

#include <tilewise/operators.h>

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace tilewise {

using TensorId = int;
inline constexpr TensorId absent = -1;

struct ProgramTensor {
  TensorInfo info;
  std::optional<Tensor> constant{};
};

struct Step {
  std::string name;
  Operator op;
  std::vector<TensorId> inputs;
  TensorId output = absent;
  Fusion fusion{};
  std::vector<std::string> fused{};  ///< the operators that it took in, for reports
  /// A cast, rounding or comparison that is a detail of a recipe, such as the widening of float16
  /// for a long formula. The model did not ask for it, so the passes need not keep it to the bit.
  bool is_incidental = false;
};

/// Steps come after those that they read from.
struct Program {
  ProgramTensor& operator[](TensorId id) { return tensors[id]; }
  const ProgramTensor& operator[](TensorId id) const { return tensors[id]; }

  TensorId add_tensor(const TensorInfo& info);
  TensorId add_constant(const Tensor& tensor);
  Request request_of(const Step& step) const;

  std::deque<ProgramTensor> tensors;  ///< a deque, so that references outlive additions
  std::vector<Step> steps;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  bool feeds_later_segments = false;  ///< so its outputs have readers that it cannot see
  /// Some tensors are stored as float16 although they may leave its range. A run that finds one
  /// that does must be repeated with HalfStorage::wide.
  bool may_overflow = false;
};

}  // namespace tilewise
