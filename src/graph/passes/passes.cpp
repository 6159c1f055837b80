#include "graph/passes/passes.h"

#include "backend/trained_weights.h"
#include "graph/passes/rewriter.h"

namespace tilewise {
namespace {

/// A table that a recipe has computed, such as a DFT's, only looks trained.
void mark_trained_weights(Program& program, TensorId first_added) {
  for (Step& step : program.steps) {
    if (!multiplies_by_weights(step.op)) continue;
    const TensorId weights = step.inputs[1];
    const bool is_from_model = weights >= first_added || program[weights].whole != nullptr;
    step.has_trained_weights = is_from_model && looks_trained(program, weights);
  }
}

}  // namespace

void optimize(Program& program, const Backend& backend, WeightCache& cache, HalfStorage storage) {
  const TensorId first_added = program.tensor_count();
  fuse_quantization(program, backend);
  remove_dead_steps(program);
  keep_weights_narrow(program, backend);
  remove_dead_steps(program);
  fold_widening(program, cache);
  remove_dead_steps(program);
  recognize_attention(program, backend);
  lift_lines(program, backend);
  remove_dead_steps(program);
  sink_transposes(program, backend);
  remove_dead_steps(program);
  const bool has_bfloat16 = std::ranges::any_of(program.steps, [&](const Step& step) {
    return step.output != absent && program[step.output].info.type == DType::bf16;
  });
  TensorId first_widened = program.tensor_count();
  widen_halves(program, backend, cache);
  if (has_bfloat16) first_widened = program.tensor_count();  // float16 lacks its range
  remove_dead_steps(program);
  const Sensitivities sensitivities = sensitivities_of(program);
  fold_pad(program, backend);
  remove_dead_steps(program);
  for (const auto pass : {recognize_layer_norm, recognize_activations, recognize_rotary,
                          fold_affine, fuse_epilogue}) {
    pass(program, backend, sensitivities);
    remove_dead_steps(program);
  }
  fuse_gates(program, backend);
  remove_dead_steps(program);
  mark_trained_weights(program, first_added);
  if (storage == HalfStorage::narrow) store_halves(program, backend, cache, first_widened);
  fuse_chains(program, backend);
  remove_dead_steps(program);
}

}  // namespace tilewise
