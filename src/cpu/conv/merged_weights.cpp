#include "cpu/conv/merged_weights.h"

#include "core/copy_elements.h"
#include "core/strides.h"

namespace tilewise::cpu {

MergedWeights::MergedWeights(const Tensor& view, std::span<const float> scale,
                             const ConvShape& shape, WeightCache& cache) {
  const WeightCache::Packed copy =
      cache.get(view, {}, "merged", view.info().elements(), [&](float* target) {
        copy_elements(view.info(), view.raw_data(), dense(view.info()), target);
      });
  tensor_ = Tensor::borrow(
      {.shape = {1, shape.group_outputs, shape.group_inputs, shape.y.kernel, shape.x.kernel}},
      copy.get(), copy);
  while (!scale.empty() && std::ssize(scale_) < shape.group_outputs)
    scale_.insert(scale_.end(), scale.begin(), scale.end());
}

ConvRoutine MergedWeights::kept_by(ConvRoutine routine) const {
  routine.run = [run = std::move(routine.run), kept = tensor_](const ConvData& data) { run(data); };
  return routine;
}

}  // namespace tilewise::cpu
