// A network for one set of input shapes: primitive operators on tensors whose shapes are known.
#pragma once

#include <tilewise/operators.h>

#include <optional>
#include <string_view>
#include <vector>

#include "backend/backend.h"
#include "core/stable_vector.h"
#include "graph/assumptions.h"

namespace tilewise {

using TensorIds = SmallVector<TensorId, 4>;
inline constexpr TensorId absent = -1;
inline constexpr int no_origin = -1;

struct ProgramTensor {
  TensorInfo info;
  std::optional<Tensor> constant{};
  const Tensor* whole = nullptr;  ///< the constant of the network that this is a view of, if any
};

/// Whether it has that description and, if either is a constant, the same bits.
bool holds(const ProgramTensor& tensor, const TensorInfo& info, const Tensor* constant);
inline bool are_identical(const ProgramTensor& a, const ProgramTensor& b) {
  return holds(a, b.info, b.constant ? &*b.constant : nullptr);
}

/// Its info, and whether it is a constant.
inline void prefetch_description(const ProgramTensor& tensor) {
  prefetch(tensor.info);
  prefetch(tensor.whole);
}

struct Step {
  std::string_view name;  ///< that of its node, which must outlive the program and its plans
  Operator op;
  TensorIds inputs;
  TensorId output = absent;
  Fusion fusion{};  ///< a channel_scale of one number stands for all the channels
  std::vector<std::string_view> fused{};  ///< the operators that it took in, for reports
  /// A cast, rounding or comparison that is a detail of a recipe, such as the widening of float16
  /// for a long formula. The model did not ask for it, so the passes need not keep it to the bit.
  bool is_incidental = false;
  bool has_trained_weights = false;  ///< as in Request
  int origin = no_origin;  ///< the index, before the passes, of the step that `op` comes from
  int revision = 0;        ///< how often re-binding has changed `op`
};

/// How a tensor that a pass has added follows from other tensors, for re-binding.
struct Derivation {
  using Conversion = Tensor (*)(const Tensor& constant, WeightCache& cache);

  /// Its output has the shape that it infers from inputs of these types. It need not ever run.
  Step step;
  std::vector<TensorInfo> inputs{};
  Conversion conversion = nullptr;  ///< if the output is a constant, made of the only input
};

/// Steps come after those that they read from.
struct Program {
  ProgramTensor& operator[](TensorId id) { return tensors[id]; }
  const ProgramTensor& operator[](TensorId id) const { return tensors[id]; }
  TensorId tensor_count() const { return static_cast<TensorId>(tensors.size()); }

  TensorId add_tensor(const TensorInfo& info);
  TensorId add_constant(const Tensor& tensor);
  Request request_of(const Step& step) const;

  // For the passes. These record what re-binding must know.

  /// The output of a step that has none yet.
  TensorId add_output_of(const Step& step, const TensorInfo& info);
  /// A tensor with the shape of another.
  TensorId add_like(TensorId model, DType type);
  TensorId add_converted(TensorId constant, Derivation::Conversion conversion, WeightCache& cache);
  /// A constant whose elements the pass relies on. Null for any other tensor.
  const Tensor* read_constant(TensorId id) const;
  /// Whether it is a constant that has the property.
  bool is_constant_with(Assumptions::Property property, TensorId id) const;

  bool meets(const Assumptions::Condition& condition) const;

  StableVector<ProgramTensor> tensors;
  std::vector<Step> steps;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  bool feeds_later_segments = false;  ///< so its outputs have readers that it cannot see
  /// Some tensors are stored as float16 although they may leave its range. A run that finds one
  /// that does must be repeated with HalfStorage::wide.
  bool may_overflow = false;
  mutable Assumptions assumptions;
  std::vector<Derivation> derivations;  ///< each after those of its inputs
};

/// Gives a request whose output is set the operator and the fusion of a step.
void set_operator(Request& request, const Step& step);

}  // namespace tilewise
