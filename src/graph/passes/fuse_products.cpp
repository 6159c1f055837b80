#include <algorithm>
#include <cmath>
#include <utility>

#include "core/element.h"
#include "graph/passes/fuse_quantization.h"
#include "graph/round_numbers.h"
#include "ops/movement.h"
#include "ops/quantized.h"
#include "reference/numbers.h"

namespace tilewise {
namespace {

/// `shape` with sizes of 1, but along that axis.
Dims only_along(int axis, const Dims& shape) {
  Dims result = Dims::filled(shape.size(), 1);
  result[axis] = shape[axis];
  return result;
}

/// `count` elements that go round `values`. Unlike a vector, it counts towards the memory limit.
template <typename T>
Tensor repeated(const std::vector<T>& values, int64_t count) {
  Tensor result({dtype_of<T>(), {count}});
  T* elements = result.data<T>();
  for (int64_t k = 0; k < count; ++k) elements[k] = values[k % std::ssize(values)];
  return result;
}

/// The furthest that an element can be from the zero point.
double furthest_from_zero(const TensorInfo& x) {
  const auto zero = static_cast<double>(x.quantization.value().zero_point);
  return std::max(zero - static_cast<double>(range_of(x.type).lowest),
                  static_cast<double>(range_of(x.type).highest) - zero);
}

/// Cutting a product of more channels than this would make too many steps.
constexpr int64_t deepest_product = 1 << 24;

template <typename Op>
int64_t groups_of(const Op& op) {
  if constexpr (requires { op.groups; }) return op.groups;
  return 1;
}

/// The bytes that a product multiplies, and what the weights have for each output channel.
struct Factors {
  TensorId x;
  TensorId weights;
  std::optional<std::vector<double>> scales{};
  std::optional<std::vector<double>> zero_points{};
};

class ProductFuser {
 public:
  explicit ProductFuser(Rewriter& steps) : steps_(&steps) {}

  void add(const Step& step) {
    const bool is_done = multiply_integers<Conv2d>(step) || multiply_integers<Deconv2d>(step) ||
                         multiply_integers<MatMul>(step) || extend_product(step);
    if (!is_done) steps_->append(step);
  }

 private:
  const TensorInfo& info(TensorId id) const { return steps_->info(id); }

  /// For whatever relies on the depth of a product, or on the number of its channels.
  void pin_sizes_of(const Step& product) const {
    steps_->assumptions().pin_shape(product.inputs[1]);
  }

  int channel_axis_of(const Step& product) const {
    return is_kind_of<MatMul>(product.op) ? info(product.output).rank() - 1 : 1;
  }

  /// How large a bias may be with no risk that a sum wraps around, which floats would not.
  double room_for_bias(const Step& product, bool has_any_zero_points = false) const {
    const TensorInfo& x = info(product.inputs[0]);
    const TensorInfo& weights = info(product.inputs[1]);
    const int64_t depth = is_kind_of<MatMul>(product.op)
                              ? x.shape.back()
                              : weights.elements() / info(product.output).shape[1];
    return INT32_MAX - static_cast<double>(depth) * furthest_from_zero(x) *
                           (has_any_zero_points ? 255 : furthest_from_zero(weights));
  }

  /// A scale or zero point of the weights for each of the output's channels, if it is constant and
  /// differs between those alone.
  std::optional<std::vector<double>> by_channel(const Step& step, TensorId parameter) const {
    const Tensor* given = steps_->constant(parameter);
    if (given == nullptr) return std::nullopt;
    const Dims& shape = info(step.inputs[1]).shape;
    const Tensor compact = without_broadcast(reference::broadcast_view(*given, shape));
    Dims wanted = only_along(is_kind_of<MatMul>(step.op) ? shape.size() - 1 : 0, shape);
    if (const auto* deconv = std::get_if<Deconv2d>(&step.op)) {
      // The groups share the second axis. The first tells them apart if each has one input.
      wanted = only_along(1, shape);
      if (deconv->groups == shape[0]) wanted[0] = shape[0];
    }
    if (broadcast_shapes(compact.shape(), wanted) != wanted) return std::nullopt;
    return reference::read(compact, wanted);
  }

  template <typename T>
  TensorId channel_constant(const Step& step, const std::vector<double>& values) {
    const int64_t channels = info(step.output).shape[channel_axis_of(step)];
    return steps_->add_constant(repeated(std::vector<T>(values.begin(), values.end()), channels));
  }

  /// A vector of the output's channels, shaped to broadcast against the output.
  TensorId along_channels(const Step& step, TensorId vector) {
    const Reshape spread{only_along(channel_axis_of(step), info(step.output).shape)};
    return steps_->try_emit(step, spread, {vector});
  }

  /// Appends a float step on `y`, which the product before it may take in, and gives its output.
  TensorId then(const Step& step, TensorId y, const Operator& next, TensorId operand = absent) {
    Step following{step.name, next, {y}, steps_->add_like(y)};
    if (operand != absent) following.inputs.push_back(operand);
    add(following);
    return following.output;
  }

  /// Whether scales of that factor are the same all along the depth, and so can follow the sums.
  bool can_scale_afterwards(const Step& step, const Dequantized& factor, size_t side) const {
    if (factor.zero_points != absent) return false;
    if (factor.scales == absent) return true;
    const TensorInfo& scales = info(factor.scales);
    if (scales.elements() == 1) return true;
    const int depth_axis = scales.rank() - 1 - static_cast<int>(side);
    return is_kind_of<MatMul>(step.op) && (depth_axis < 0 || scales.shape[depth_axis] == 1);
  }

  /// Its bias and activation follow as steps, which may then be taken in again.
  template <typename Op>
  bool multiply_integers(const Step& step) {
    const auto* op = std::get_if<Op>(&step.op);
    if (op == nullptr) return false;
    const std::optional<Dequantized> x = dequantized_from(*steps_, step.inputs[0]);
    const std::optional<Dequantized> weights = dequantized_from(*steps_, step.inputs[1]);
    if (!x || !weights || !can_scale_afterwards(step, *x, 0)) return false;
    const bool fits_at_any_size =
        std::is_same_v<Op, MatMul> && info(x->values).shape.back() <= longest_short_axis;
    if (!fits_at_any_size || weights->scales != absent || step.inputs.size() > 2)
      pin_sizes_of(step);
    steps_->assumptions().pin_operator(step.origin);
    Factors factors{x->values, weights->values};
    if (weights->scales != absent) factors.scales = by_channel(step, weights->scales);
    if (weights->zero_points != absent) {
      factors.zero_points = by_channel(step, weights->zero_points);
      if (!factors.zero_points) return false;
    }
    if (!factors.scales && !can_scale_afterwards(step, *weights, 1)) return false;

    Op plain = *op;
    plain.activation = {};
    TensorId y = product_in_parts(step, plain, factors);
    if (y == absent) return false;
    for (const TensorId scales : {x->scales, factors.scales ? absent : weights->scales}) {
      if (scales != absent) y = then(step, y, Binary{Binary::Function::multiply}, scales);
    }
    if (step.inputs.size() > 2) y = then(step, y, Binary{}, along_channels(step, step.inputs[2]));
    if (!is_identity(op->activation)) y = then(step, y, op->activation);
    steps_->rename(step.output, y);
    return true;
  }

  /// The product as floats, or `absent`. If its sums might not fit in 32 bits, it is cut in two
  /// along the depth.
  template <typename Op>
  TensorId product_in_parts(const Step& step, const Op& op, const Factors& factors) {
    const Step whole{step.name, op, {factors.x, factors.weights}, step.output};
    if (room_for_bias(whole, factors.zero_points.has_value()) >= 0)
      return factors.zero_points ? centred_product(step, op, factors)
                                 : scaled_product(step, op, factors);
    if (groups_of(op) > 1) return absent;
    const int x_axis = std::is_same_v<Op, MatMul> ? info(factors.x).rank() - 1 : 1;
    const int weights_axis = std::is_same_v<Op, MatMul>   ? info(factors.weights).rank() - 2
                             : std::is_same_v<Op, Conv2d> ? 1
                                                          : 0;
    const int64_t depth = info(factors.x).shape[x_axis];
    if (depth < 2 || depth > deepest_product) return absent;
    const auto part = [&](int64_t start, int64_t stop) {
      Factors cut = factors;
      cut.x = steps_->try_emit(step, Slice{x_axis, start, stop}, {factors.x});
      cut.weights = steps_->try_emit(step, Slice{weights_axis, start, stop}, {factors.weights});
      return product_in_parts(step, op, cut);
    };
    const TensorId first = part(0, depth / 2);
    const TensorId second = first == absent ? absent : part(depth / 2, depth);
    return second == absent ? absent : then(step, first, Binary{}, second);
  }

  template <typename Op>
  TensorId scaled_product(const Step& step, const Op& op, const Factors& factors) {
    TensorIds inputs{factors.x, factors.weights};
    if (factors.scales) {
      inputs.push_back(channel_constant<int32_t>(step, {0}));
      inputs.push_back(channel_constant<float>(step, *factors.scales));
    }
    return steps_->try_emit(step, Quantized<Op>{op, DType::f32}, inputs);
  }

  /// With a zero point z for each channel:  Σ x (w - z) = Σ x w - z Σ x,  all in int32. Without
  /// groups, the channels share one Σ x.
  template <typename Op>
  TensorId centred_product(const Step& step, const Op& op, const Factors& factors) {
    const auto emit = [&](const Operator& next, const TensorIds& inputs) {
      const bool is_possible = std::find(inputs.begin(), inputs.end(), absent) == inputs.end();
      return is_possible ? steps_->try_emit(step, next, inputs) : absent;
    };
    Dims shape = info(factors.weights).shape;
    if (groups_of(op) == 1)
      shape[std::is_same_v<Op, MatMul> ? shape.size() - 1 : std::is_same_v<Op, Conv2d> ? 0 : 1] = 1;
    const Tensor ones({DType::i8, shape, {}, Quantization{}});
    std::fill_n(ones.data<int8_t>(), ones.info().elements(), 1);

    const Quantized<Op> to_sums{op, DType::i32};
    const TensorId zero_points =
        along_channels(step, channel_constant<int32_t>(step, factors.zero_points.value()));
    const TensorId totals = emit(to_sums, {factors.x, steps_->add_constant(ones)});
    const TensorId excess = emit(Binary{Binary::Function::multiply}, {totals, zero_points});
    const TensorId sums = emit(Binary{Binary::Function::subtract},
                               {emit(to_sums, {factors.x, factors.weights}), excess});

    std::vector<double> scales = factors.scales.value();
    for (double& scale : scales)
      scale *= product_factor(info(factors.x), info(factors.weights), {});
    return emit(Binary{Binary::Function::multiply},
                {emit(Cast{DType::f32}, {sums}),
                 along_channels(step, channel_constant<float>(step, scales))});
  }

  /// Takes into a product a Cast of its sums, or an Add or Mul by a number for each channel.
  bool extend_product(const Step& step) {
    const auto* binary = std::get_if<Binary>(&step.op);
    const bool is_cast = std::holds_alternative<Cast>(step.op);
    if (info(step.output).type != DType::f32 || !(is_cast || binary != nullptr)) return false;
    for (size_t side = 0; side < step.inputs.size(); ++side) {
      std::optional<Step> product = open_product(*steps_, step.inputs[side]);
      if (!product || info(product->output).shape != info(step.output).shape) continue;
      if (is_cast ? !take_cast(*product) : !take_binary(*product, *binary, step.inputs[1 - side]))
        continue;
      product->output = step.output;
      steps_->append(*product);
      return true;
    }
    return false;
  }

  bool take_cast(Step& product) const {
    const bool gives_sums =
        std::exchange(*parts_of_product(product.op).value().type, DType::f32) == DType::i32;
    return gives_sums && product_factor(info(product.inputs[0]), info(product.inputs[1]), {}) == 1;
  }

  bool take_binary(Step& product, const Binary& op, TensorId other) {
    const Dims per_channel = only_along(channel_axis_of(product), info(product.output).shape);
    if (!is_identity(op.activation) ||
        broadcast_shapes(info(other).shape, per_channel) != per_channel)
      return false;
    pin_sizes_of(product);
    TensorIds& inputs = product.inputs;
    if (op.function == Binary::Function::multiply && inputs.size() < 4) {
      // Any other factor would be rounded with the scales, and not with the sums.
      if (!is_power_of_two(product_factor(info(inputs[0]), info(inputs[1]), {}))) return false;
      const int64_t channels = per_channel[channel_axis_of(product)];
      if (inputs.size() < 3) inputs.push_back(channel_constant<int32_t>(product, {0}));
      const TensorId spread = steps_->try_emit(product, Expand{per_channel}, {other});
      inputs.push_back(steps_->try_emit(product, Reshape{{channels}}, {spread}));
      return true;
    }
    const Tensor* addends = steps_->constant(other);
    if (op.function != Binary::Function::add || addends == nullptr) return false;
    const std::optional<Tensor> bias = bias_with(product, reference::read(*addends, per_channel));
    if (!bias) return false;
    inputs.resize(std::max<size_t>(inputs.size(), 3));
    inputs[2] = steps_->add_constant(*bias);
    return true;
  }

  /// The product's int32 bias with float `addends`, if those are whole numbers of its steps.
  std::optional<Tensor> bias_with(const Step& product, const std::vector<double>& addends) const {
    std::vector<double> parameters[]{std::vector(addends.size(), 0.0),
                                     std::vector(addends.size(), 1.0)};
    for (size_t i = 2; i < product.inputs.size(); ++i) {
      if (steps_->constant(product.inputs[i]) == nullptr) return std::nullopt;
      parameters[i - 2] = reference::read(*steps_->constant(product.inputs[i]));
    }
    const auto& [bias, scales] = parameters;
    const double factor = product_factor(info(product.inputs[0]), info(product.inputs[1]), {});
    const double room = room_for_bias(product);
    std::vector<int32_t> sums;
    for (size_t k = 0; k < addends.size(); ++k) {
      const double added = addends[k] / (factor * scales[k]);
      const double sum = bias[k] + added;
      // A dequantised int32 has been through a few roundings to float32.
      const bool is_whole = std::abs(added - std::round(added)) <= 3e-7 * std::abs(added);
      if (!is_whole || std::abs(sum) > room) return std::nullopt;
      sums.push_back(static_cast<int32_t>(std::round(sum)));
    }
    return Tensor::from({std::ssize(sums)}, sums);
  }

  Rewriter* steps_;
};

}  // namespace

void fuse_products(Rewriter& steps) {
  ProductFuser fuser(steps);
  steps.rebuild([&](const Step& step) { fuser.add(step); });
}

}  // namespace tilewise
