#include <algorithm>
#include <cmath>

#include "graph/passes/passes.h"
#include "graph/passes/rewriter.h"
#include "ops/traits.h"
#include "reference/numbers.h"

namespace tilewise {
namespace {

/// x * scale + shift, with a number of each for each channel.
struct Affine {
  std::vector<double> scale;
  std::vector<double> shift;
};

/// Empty, unless it is a constant.
std::vector<double> values_of(const Program& program, TensorId id) {
  const Tensor* constant = program.read_constant(id);
  return constant != nullptr ? reference::read(*constant) : std::vector<double>{};
}

std::optional<Affine> of_batch_norm(const Program& program, const Step& step, const BatchNorm& op) {
  Affine affine{values_of(program, step.inputs[1]), values_of(program, step.inputs[2])};
  const std::vector<double> mean = values_of(program, step.inputs[3]);
  const std::vector<double> variance = values_of(program, step.inputs[4]);
  if (affine.scale.empty() || affine.shift.empty() || mean.empty() || variance.empty()) return {};
  for (size_t c = 0; c < mean.size(); ++c) {
    affine.scale[c] /= std::sqrt(variance[c] + op.epsilon);
    affine.shift[c] -= mean[c] * affine.scale[c];
  }
  return affine;
}

/// `operand` is the input that is not the constant.
std::optional<Affine> of_binary(const Program& program, const Step& step, const Binary& op,
                                size_t operand, int axis) {
  const Dims& shape = program[step.inputs[operand]].info.shape;
  const std::optional<Tensor>& constant = program[step.inputs[1 - operand]].constant;
  Dims per_channel = Dims::filled(shape.size(), 1);
  per_channel[axis] = shape[axis];
  if (!constant || program[step.output].info.shape != shape ||
      broadcast_shapes(constant->shape(), per_channel) != per_channel) {
    return std::nullopt;
  }
  std::vector<double> values =
      reference::read(*program.read_constant(step.inputs[1 - operand]), per_channel);
  if (op.function == Binary::Function::add) return Affine{std::vector(values.size(), 1.0), values};
  if (op.function == Binary::Function::divide && operand == 0) {
    for (double& value : values) value = 1 / value;
  } else if (op.function != Binary::Function::multiply) {
    return std::nullopt;
  }
  return Affine{values, std::vector(values.size(), 0.0)};
}

std::optional<Affine> affine_of(const Program& program, const Step& step, size_t operand,
                                int axis) {
  if (const auto* binary = std::get_if<Binary>(&step.op)) {
    return of_binary(program, step, *binary, operand, axis);
  }
  if (operand != 0 || axis != 1) return std::nullopt;
  return of_batch_norm(program, step, std::get<BatchNorm>(step.op));
}

/// Whether folding `step` leaves all that could be observed of its result as it is.
bool may_fold(const Program& program, const Step& producer, const Step& step, Sensitivity result) {
  const TensorId weights = producer.inputs[1];
  const bool has_round_weights = program[weights].constant && !looks_trained(program, weights);
  if (has_round_weights && is_binary(step.op, Binary::Function::divide)) return false;
  if (result == Sensitivity::none) return true;
  if (!may_reorder_sums(program, producer, result)) return false;
  if (is_any<BatchNorm>(step.op)) return result == Sensitivity::exact;
  return is_binary(step.op, Binary::Function::add) && producer.inputs.size() == 2;
}

/// Whether the weights times these scales stay far from both ends of float32's range. Some channels
/// of a trained BatchNorm are dead, and their scales tiny: only a sensitive result needs those.
bool is_moderate(const std::vector<float>& scales, Sensitivity result) {
  const auto is_huge = [](float scale) { return !(std::abs(scale) <= 0x1p24F); };
  const auto is_tiny = [](float scale) { return scale != 0 && std::abs(scale) < 0x1p-24F; };
  const auto tiny = std::count_if(scales.begin(), scales.end(), is_tiny);
  return std::none_of(scales.begin(), scales.end(), is_huge) &&
         tiny < (result == Sensitivity::none ? std::ssize(scales) : 1);
}

/// Whether the step multiplies by one number a product that has neither constant weights nor a
/// bias. That is so for the scores of attention, whose channels are as many as the tokens.
bool only_scales(const Program& program, const Step& producer, const Step& step, size_t operand) {
  return is_any<Binary>(step.op) && !is_binary(step.op, Binary::Function::add) &&
         program[step.inputs[1 - operand]].info.elements() == 1 && producer.inputs.size() == 2 &&
         !program[producer.inputs[1]].constant;
}

/// The result is right for any number of channels.
bool fold_factor_into(Step& producer, double factor, Sensitivity result) {
  const std::vector<float>& before = producer.fusion.channel_scale;
  std::vector scale{static_cast<float>((before.empty() ? 1 : before[0]) * factor)};
  if (!is_moderate(scale, result)) return false;
  producer.fusion.channel_scale = std::move(scale);
  return true;
}

/// The weights stay as they are: the scale is applied when they are packed.
bool fold_into(Program& program, Step& producer, const Affine& affine, Sensitivity result) {
  program.assumptions.pin_shape(producer.inputs[1]);
  const size_t channels = affine.scale.size();
  std::vector<double> bias(channels);
  if (producer.inputs.size() > 2) bias = values_of(program, producer.inputs[2]);
  if (bias.empty()) return false;

  std::vector<float> scale = producer.fusion.channel_scale;
  std::vector<float> shift(channels);
  scale.resize(channels, scale.empty() ? 1 : scale[0]);
  for (size_t c = 0; c < channels; ++c) {
    scale[c] = static_cast<float>(scale[c] * affine.scale[c]);
    shift[c] = static_cast<float>(bias[c] * affine.scale[c] + affine.shift[c]);
    if (!std::isfinite(shift[c])) return false;
    // Each term of the sums would be rounded at its size. Models add such numbers to round once.
    constexpr double largest_shift = 4096;
    if (std::abs(affine.shift[c]) > largest_shift) return false;
  }
  if (!is_moderate(scale, result)) return false;
  if (std::count(scale.begin(), scale.end(), 1.0F) == std::ssize(scale)) scale.clear();
  producer.fusion.channel_scale = std::move(scale);
  producer.inputs.resize(2);
  producer.inputs.push_back(program.add_constant(Tensor::from({std::ssize(shift)}, shift)));
  return true;
}

}  // namespace

void fold_affine(Program& program, const Backend& backend, const Sensitivities& sensitivities) {
  Rewriter rewriter(program, backend);
  for (Step& step : program.steps) {
    const bool candidate =
        std::holds_alternative<BatchNorm>(step.op) || std::holds_alternative<Binary>(step.op);
    for (size_t operand = 0; candidate && operand < 2; ++operand) {
      Step* producer = rewriter.fusable_producer(step.inputs[operand]);
      if (producer == nullptr) continue;
      const std::optional<int> axis = channel_axis(program, *producer);
      const Sensitivity result = sensitivities[step.output];
      if (!axis || !may_fold(program, *producer, step, result)) continue;
      const std::optional<Affine> affine = affine_of(program, step, operand, *axis);
      if (!affine) continue;
      const bool is_folded = only_scales(program, *producer, step, operand)
                                 ? fold_factor_into(*producer, affine->scale[0], result)
                                 : fold_into(program, *producer, *affine, result);
      if (!is_folded) continue;
      rewriter.merge(*producer, step);
      break;
    }
  }
}

}  // namespace tilewise
