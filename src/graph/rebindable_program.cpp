#include "graph/rebindable_program.h"

#include "graph/passes/rewriter.h"
#include "ops/infer.h"

namespace tilewise {
namespace {

/// Whether recipes work out its parameters from sizes.
bool is_resizable(const Operator& op) {
  return is_any<Reshape, Slice, Expand, Fill, Pad, Resize, Conv2d, Deconv2d, Pool2d, TopIndices,
                NonMaxSuppression, NonZeroIndices, Attention>(op);
}

/// `traced`, with the activation that a pass has given `optimized`.
Operator with_activation_of(const Operator& optimized, Operator traced) {
  if (Unary* activation = activation_of(traced)) *activation = last_function(optimized);
  return traced;
}

std::vector<bool> tensors_in_use(const Program& program) {
  std::vector<bool> is_used(program.tensors.size());
  const auto use = [&](const Step& step) {
    for (const TensorId input : step.inputs) is_used[input] = true;
    is_used[step.output] = true;
  };
  for (const Step& step : program.steps) use(step);
  for (const Derivation& derivation : program.derivations) use(derivation.step);
  for (const Assumptions::Condition& condition : program.assumptions.conditions()) {
    for (const TensorId id : condition.tensors) is_used[id] = true;
  }
  for (const TensorId input : program.inputs) is_used[input] = true;
  for (const TensorId output : program.outputs) is_used[output] = true;
  return is_used;
}

}  // namespace

RebindableProgram::RebindableProgram(const Segment& segment, const Constants& constants,
                                     std::span<const Tensor> inputs, const Backend& backend,
                                     WeightCache& cache, HalfStorage storage)
    : trace_(segment, constants, inputs), optimized_(trace_.program()) {
  remove_dead_steps(optimized_);
  std::vector<bool> was_live(trace_.program().steps.size());
  for (const Step& step : optimized_.steps) was_live[step.origin] = true;

  optimize(optimized_, backend, cache, storage);
  optimized_.assumptions.pin_tensors_beyond(backend.largest_ordinary_tensor());
  pin_lost_operators(was_live);
  is_used_ = tensors_in_use(optimized_);
  for (TensorId id = 0; id < optimized_.tensor_count(); ++id) {
    if (!is_used_[id]) optimized_[id].constant.reset();
  }
}

/// An operator can change only if the passes have left it as it was, or it was dead already.
void RebindableProgram::pin_lost_operators(const std::vector<bool>& was_live) {
  const std::vector<Step>& traced = trace_.program().steps;
  std::vector<bool> is_lost = was_live;
  for (const int origin : optimized_.assumptions.released_operators()) is_lost[origin] = false;
  for (int index = 0; index < std::ssize(optimized_.steps); ++index) {
    const Step& step = optimized_.steps[index];
    if (step.origin == no_origin) continue;
    const Operator& original = traced[step.origin].op;
    if (is_resizable(original) && with_activation_of(step.op, original) == step.op) {
      is_lost[step.origin] = false;
      resizable_.push_back(index);
    } else {
      optimized_.assumptions.pin_operator(step.origin);
    }
  }
  for (int origin = 0; origin < std::ssize(traced); ++origin) {
    if (is_lost[origin]) optimized_.assumptions.pin_operator(origin);
  }
}

int64_t RebindableProgram::bytes() const {
  const auto of_program = [](const Program& program) {
    return program.tensors.size() * sizeof(ProgramTensor) + program.steps.capacity() * sizeof(Step);
  };
  return static_cast<int64_t>(of_program(trace_.program()) + of_program(optimized_));
}

bool RebindableProgram::rebind(std::span<const Tensor> inputs, WeightCache& cache) {
  try {
    trace_.retrace(inputs, optimized_.assumptions);
    copy_changes();
    for (const Derivation& derivation : optimized_.derivations) redo(derivation, cache);
  } catch (const Diverged&) {
    return false;
  }
  for (const Assumptions::Condition& condition : optimized_.assumptions.conditions()) {
    if (!optimized_.meets(condition)) return false;
  }
  trace_.writer().forget_changes();
  return true;
}

void RebindableProgram::copy_changes() {
  const Program& traced = trace_.program();
  refolded_bytes_ = 0;
  const std::span changed = trace_.writer().changed_tensors();
  for (const TensorId id : changed) {
    if (is_used_[id]) prefetch_description(optimized_[id]);
  }
  for (const TensorId id : changed) {
    if (!is_used_[id]) continue;
    ProgramTensor& tensor = optimized_[id];
    if (tensor.constant) {
      tensor = traced[id];
      if (tensor.whole == nullptr)
        refolded_bytes_ += static_cast<int64_t>(bytes_spanned(tensor.info).size);
    } else {
      tensor.info.shape = traced[id].info.shape;
      tensor.info.strides = traced[id].info.strides;
    }
  }
  for (const int index : resizable_) {
    Step& step = optimized_.steps[index];
    const Step& original = traced.steps[step.origin];
    if (step.revision == original.revision) continue;
    step.op = with_activation_of(step.op, original.op);
    step.revision = original.revision;
  }
}

void RebindableProgram::redo(const Derivation& derivation, WeightCache& cache) {
  const Step& step = derivation.step;
  ProgramTensor& output = optimized_[step.output];
  const Assumptions& assumptions = optimized_.assumptions;
  if (derivation.conversion != nullptr) {
    const TensorId source = step.inputs[0];
    const bool is_traced = source < trace_.program().tensor_count();
    if (is_traced && !trace_.writer().has_changed(source)) return;
    const Tensor converted = derivation.conversion(optimized_[source].constant.value(), cache);
    if (converted.raw_data() == output.constant.value().raw_data() &&
        converted.info() == output.info) {
      return;
    }
    if (!assumptions.allow_change(step.output, output, converted.info(), &converted))
      throw Diverged{};
    output = {converted.info(), converted};
    return;
  }
  SmallVector<TensorInfo, 4> inputs(derivation.inputs.begin(), derivation.inputs.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i].shape = optimized_[step.inputs[i]].info.shape;
    inputs[i] = dense(inputs[i]);
  }
  const Operator& op = step.origin == no_origin ? step.op : trace_.program().steps[step.origin].op;
  TensorInfo info = output.info;
  info.shape = inferred_output(op, inputs).shape;
  if (info.shape == output.info.shape) return;
  info = dense(info);
  if (!assumptions.allow_change(step.output, output, info, nullptr)) throw Diverged{};
  output.info = info;
}

}  // namespace tilewise
