#include "graph/passes/passes.h"

#include "graph/passes/rewriter.h"

namespace tilewise {

void optimize(Program& program, const Backend& backend, WeightCache& cache, HalfStorage storage) {
  fuse_quantization(program, backend);
  remove_dead_steps(program);
  fold_dequantize(program, cache);
  const TensorId first_widened = program.tensor_count();
  widen_halves(program, backend, cache);
  remove_dead_steps(program);
  const Sensitivities sensitivities = sensitivities_of(program);
  fold_pad(program, backend);
  remove_dead_steps(program);
  for (const auto pass :
       {recognize_layer_norm, recognize_activations, fold_affine, fuse_epilogue}) {
    pass(program, backend, sensitivities);
    remove_dead_steps(program);
  }
  if (storage == HalfStorage::narrow) store_halves(program, backend, cache, first_widened);
  fuse_chains(program, backend);
  remove_dead_steps(program);
  for (Step& step : program.steps) {
    if (is(OperatorKind::product, step.op))
      step.has_trained_weights = looks_trained(program, step.inputs[1]);
  }
}

}  // namespace tilewise
