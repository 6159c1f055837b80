// Quantised and fixed-point arithmetic. The sums are those of the float operators on doubles, which
// hold them exactly.
#include "ops/quantized.h"

#include <algorithm>
#include <cmath>

#include "ops/fixed_point.h"
#include "ops/window.h"
#include "reference/numbers.h"
#include "reference/operators.h"

namespace tilewise::reference {
namespace {

/// An integer less its zero point.
double centred_at(const Tensor& x, const Dims& index) {
  return number_at(x, index) - x.info().quantization->zero_point;
}

/// The operator on all of those, as float64.
template <typename Op>
Tensor on_centred(const Op& op, Tensors inputs, const Dims& shape) {
  std::vector<Tensor> operands;
  for (const Tensor& input : inputs) {
    write_each(operands.emplace_back(TensorInfo{DType::f64, input.shape()}), {},
               [&](const Dims& index) { return centred_at(input, index); });
  }
  Tensor result({DType::f64, shape});
  compute(op, operands, result);
  return result;
}

template <typename Steps>
void store_each(const Tensor& output, const Unary& activation, const Steps& steps_at) {
  const Store store = store_of(output.info(), activation);
  write_each(output, {}, [&](const Dims& index) -> double {
    const float steps = steps_at(index);
    if (store.type == DType::f32) return std::clamp(steps, store.low, store.high);
    return std::nearbyint(std::fmax(std::fmin(steps, store.high), store.low)) +
           static_cast<float>(store.zero);
  });
}

template <typename Op>
void compute_product(Op op, Tensors inputs, const Tensor& output, int channel_axis) {
  const Unary activation = std::exchange(op.activation, {});
  const int axis = normalize_axis(channel_axis, output.info().rank());
  const Tensor products = on_centred(op, inputs.first(2), output.shape());
  const auto sum_at = [&](const Dims& index) -> int64_t {
    const int64_t bias = inputs.size() > 2 ? number_at<int64_t>(inputs[2], {index[axis]}) : 0;
    const int64_t sum = static_cast<int64_t>(number_at(products, index)) + bias;
    return static_cast<int32_t>(sum);  // which wraps around
  };
  if (output.type() == DType::i32) return write_each(output, {}, sum_at);

  const float factor = product_factor(inputs[0].info(), inputs[1].info(), output.info());
  store_each(output, activation, [&](const Dims& index) {
    const double scale = inputs.size() > 3 ? number_at(inputs[3], {index[axis]}) : 1;
    return static_cast<float>(sum_at(index)) * (factor * static_cast<float>(scale));
  });
}

int64_t rescaled(int64_t value, const Rescaling& by) {
  using enum ScaledMultiply::Rounding;
  __extension__ using Wide = __int128;
  const Wide numerator = Wide{value} * by.multiplier;
  const Wide denominator = Wide{by.divisor} << by.shift;
  const Wide twice_rest = 2 * (numerator % denominator);
  Wide result = numerator / denominator;
  if (by.rounding != toward_zero) {
    const bool is_odd = result % 2 != 0;
    if (twice_rest > denominator ||
        (twice_rest == denominator && (by.rounding == half_up || is_odd)))
      ++result;
    if (twice_rest < -denominator ||
        (twice_rest == -denominator && by.rounding == half_even && is_odd))
      --result;
  }
  return static_cast<int64_t>(by.saturates ? std::clamp<Wide>(result, by.low, by.high) : result);
}

template <typename Op>
void compute_convolution(const Quantized<Op>& op, Tensors inputs, const Tensor& output) {
  if (!has_fixed_point_sums(inputs[0].info())) return compute_product(op.op, inputs, output, 1);
  const FixedPointConvolution conv(op, infos_of(inputs), output.info());
  Op plain = op.op;
  plain.activation = {};
  const Tensor sums = on_centred(plain, inputs.first(2), output.shape());
  const std::vector<int64_t> bias = read_or_zeros<int64_t>(inputs, 2, output.shape()[1]);
  write_each(output, {}, [&](const Dims& index) {
    const auto sum = static_cast<int64_t>(number_at(sums, index));
    return rescaled(sum + (bias[index[1]] << conv.bias_shift), conv.rescaling);
  });
}

}  // namespace

void compute(const ScaledMultiply& op, Tensors inputs, const Tensor& output) {
  const Rescaling by = rescaling_of(op, inputs[0].info(), inputs[1].info(), output.info());
  const Tensor a = broadcast_view(inputs[0], output.shape());
  const Tensor b = broadcast_view(inputs[1], output.shape());
  write_each(output, {}, [&](const Dims& index) {
    return rescaled(number_at<int64_t>(a, index) * number_at<int64_t>(b, index), by);
  });
}

void compute(const Quantize& op, Tensors inputs, const Tensor& output) {
  store_each(output, {}, [&](const Dims& index) {
    const auto x = static_cast<float>(number_at(inputs[0], index));
    return std::isnan(x) ? 0 : x / op.quantization.scale;
  });
}

void compute(const Dequantize& /*op*/, Tensors inputs, const Tensor& output) {
  const Tensor scales =
      broadcast_view(inputs.size() > 1 ? inputs[1] : Tensor::from<float>({}, {1}), output.shape());
  const float scale = inputs[0].info().quantization->scale;
  const Tensor zero_points =
      broadcast_view(inputs.size() > 2 ? inputs[2] : Tensor::from<int8_t>({}, {0}), output.shape());
  store_each(output, {}, [&](const Dims& index) {
    return static_cast<float>(centred_at(inputs[0], index) -
                              number_at<int64_t>(zero_points, index)) *
           (scale * static_cast<float>(number_at(scales, index)));
  });
}

void compute(const Lookup& /*op*/, Tensors inputs, const Tensor& output) {
  const std::vector<int64_t> table = read<int64_t>(inputs[1]);
  const int64_t lowest = range_of(inputs[0].type()).lowest;
  write_each(output, {}, [&](const Dims& index) {
    return table[number_at<int64_t>(inputs[0], index) - lowest];
  });
}

void compute(const Quantized<Conv2d>& op, Tensors inputs, const Tensor& output) {
  compute_convolution(op, inputs, output);
}

void compute(const Quantized<Deconv2d>& op, Tensors inputs, const Tensor& output) {
  compute_convolution(op, inputs, output);
}

void compute(const Quantized<MatMul>& op, Tensors inputs, const Tensor& output) {
  compute_product(op.op, inputs, output, -1);
}

void compute(const Quantized<Binary>& op, Tensors inputs, const Tensor& output) {
  const BinaryFactors by = factors_of(op.op, inputs[0].info(), inputs[1].info(), output.info());
  const Tensor left = broadcast_view(inputs[0], output.shape());
  const Tensor right = broadcast_view(inputs[1], output.shape());
  store_each(output, op.op.activation, [&](const Dims& index) {
    const double a = centred_at(left, index);
    const double b = centred_at(right, index);
    if (by.multiplies) return static_cast<float>(a * b) * by.of_a;
    return static_cast<float>(a) * by.of_a + static_cast<float>(b) * by.of_b;
  });
}

void compute(const Quantized<Pool2d>& op, Tensors inputs, const Tensor& output) {
  const TensorInfo& x = inputs[0].info();
  const Window2d window = window_of(op.op, x.shape);
  const Tensor results = on_centred(op.op, inputs, output.shape());
  const auto lowest = static_cast<double>(range_of(x.type).lowest - x.quantization->zero_point);
  store_each(output, {}, [&](const Dims& index) {
    const double result = number_at(results, index);
    if (op.op.function == Pool2d::Function::max)
      return static_cast<float>(std::max(result, lowest)) * pool_factor(x, output.info(), 1);
    const int64_t count = window.y.tap_count(index[2], op.op.count_pads) *
                          window.x.tap_count(index[3], op.op.count_pads);
    const double sum = count > 0 ? std::nearbyint(result * static_cast<double>(count)) : 0;
    return static_cast<float>(sum) * pool_factor(x, output.info(), count);
  });
}

}  // namespace tilewise::reference
