#include "ops/block_quantized.h"

#include <algorithm>
#include <cmath>

#include "reference/numbers.h"
#include "reference/operators.h"

namespace tilewise::reference {
namespace {

/// The inputs of a DequantizeBlocks.
class QuantizedBlocks {
 public:
  QuantizedBlocks(const DequantizeBlocks& op, Tensors inputs)
      : op_(op), inputs_(inputs), axis_(normalize_axis(op.axis, inputs[0].info().rank())) {}

  int axis() const { return axis_; }
  float scale(const Dims& index) const { return element(inputs_[1], block_of(index)); }
  /// The code less its zero point.
  float steps(const Dims& index) const {
    return element(inputs_[0], index) - element(inputs_[2], block_of(index));
  }

 private:
  Dims block_of(Dims index) const {
    index[axis_] /= op_.block_size;
    return index;
  }

  float element(const Tensor& tensor, Dims index) const {
    if (tensor.shape().empty()) return static_cast<float>(number_at(tensor, {}));
    if (is_float(tensor.type())) return static_cast<float>(number_at(tensor, index));
    const int64_t last = index.back();
    index[index.size() - 1] /= 8 / op_.bits;
    return static_cast<float>(code_in(load<uint8_t>(address_of(tensor, index)), op_.bits, last,
                                      tensor.type() == DType::i8));
  }

  DequantizeBlocks op_;
  Tensors inputs_;
  int axis_;
};

/// Turns the values into their steps from the zero point, and gives the size of a step.
float quantize_dynamically(std::vector<double>& values) {
  if (std::ranges::any_of(values, [](double value) { return !std::isfinite(value); })) return NAN;
  if (values.empty()) return 1;
  const auto [low, high] = std::ranges::minmax(values);
  const auto [scale, zero] =
      dynamic_quantization(static_cast<float>(low), static_cast<float>(high));
  for (double& value : values) {
    const float steps = scale > 0 ? std::nearbyint(static_cast<float>(value) / scale) : 0;
    value = std::clamp<double>(steps, -zero, 255 - zero);
  }
  return scale;
}

}  // namespace

void compute(const DequantizeBlocks& op, Tensors inputs, const Tensor& output) {
  const QuantizedBlocks blocks(op, inputs);
  write_each(output, {}, [&](const Dims& index) -> double {
    return blocks.steps(index) * blocks.scale(index);
  });
}

void compute(const BlockMatMul& op, Tensors inputs, const Tensor& output) {
  const QuantizedBlocks weights(op.weights, inputs.subspan(1, 3));
  const int64_t depth = inputs[0].shape().back();
  const int64_t columns = output.shape().back();
  std::vector<double> a = read(inputs[0]);
  const bool is_dynamic = op.input == BlockMatMul::Input::dynamic;
  const float a_scale = is_dynamic ? quantize_dynamically(a) : 1;
  const std::vector<double> bias = read_or_zeros(inputs, 4, columns);
  std::vector<double> results = room_for(output.info().elements());
  results.resize(output.info().elements());
  std::vector<double> column(depth);
  for (int64_t n = 0; n < columns; ++n) {
    const auto index = [&](int64_t k) { return weights.axis() == 0 ? Dims{k, n} : Dims{n, k}; };
    for (int64_t k = 0; k < depth; ++k)
      column[k] = double{weights.steps(index(k))} * (is_dynamic ? 1 : weights.scale(index(k)));
    for (int64_t row = 0; row < std::ssize(results) / columns; ++row) {
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += a[row * depth + k] * column[k];
      // As ONNX spells it out, in float32.
      if (is_dynamic && depth > 0)
        sum = static_cast<float>(sum) * (a_scale * weights.scale(index(0)));
      results[row * columns + n] = sum + bias[n];
    }
  }
  write(results, output, op.activation);
}

}  // namespace tilewise::reference
