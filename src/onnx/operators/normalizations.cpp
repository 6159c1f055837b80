// The normalisations. Their statistics are never less precise than float32, and a variance is that
// of values from which the mean has been taken, so that nothing large cancels.
#include "onnx/operators/normalizations.h"

#include <algorithm>
#include <cmath>

#include "core/element.h"
#include "core/fail.h"
#include "core/strides.h"
#include "graph/round_numbers.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

using R = Reduce::Function;
using U = Unary::Function;

float read_epsilon(NodeReader& node) { return node.real("epsilon", 1e-5F); }

/// float32 stands in for a type that the library lacks.
DType read_stash_type(NodeReader& node) {
  return find_dtype(node.integer("stash_type", 1)).value_or(DType::f32);
}

/// x in the type of its statistics.
Term stashed(Term x, DType stash_type = DType::f32) {
  require(is_float(x.type()), "it takes floats, not {}", x.type());
  return stash_type == DType::f64 ? without_half(x).cast(stash_type) : without_half(x);
}

Term mean_square(Term x, const Dims& axes) { return reduced(R::mean, x * x, axes); }
Term deviation(Term variance, float epsilon) { return (variance + epsilon).then(U::sqrt); }

void expect_channels(Term x) {
  require(x.rank() >= 2, "the input must be [N,C,...], not {}", x.shape());
}

/// The inputs with the axes after N as channels, for statistics that differ from pixel to pixel.
Terms with_pixels_as_channels(Terms inputs) {
  const Term x = inputs[0];
  const Dims image = sizes_between(1, x.rank(), x);
  const int64_t channels = product(image, 0, image.size());
  inputs[0] = x.reshape({x.size(0), channels});
  for (size_t i = 1; i < inputs.size(); ++i) {
    require(inputs[i].shape() == image, "with spatial=0, input {} must be {}, not {}", i, image,
            inputs[i].shape());
    inputs[i] = inputs[i].reshape({channels});
  }
  return inputs;
}

/// Whether constant variances have exact roots whose reciprocals are not exact, as 41² has. The
/// BatchNorm kernels multiply by the reciprocal. Trained statistics fail this at the first channel.
bool needs_true_division(Term variance, float epsilon) {
  if (!variance.is_constant() || variance.elements() > 1 << 16) return false;
  bool has_inexact_reciprocal = false;
  for (const double value : variance.values<double>()) {
    const float square = static_cast<float>(value) + epsilon;
    const float root = std::sqrt(square);
    if (static_cast<double>(root) * root != square) return false;
    has_inexact_reciprocal |= !is_power_of_two(root);
  }
  return has_inexact_reciprocal;
}

Term batch_normalized(const BatchNorm& op, const Terms& inputs) {
  const Term y = inputs[0].tracer().emit(op, inputs);  // It also checks the shapes.
  if (!needs_true_division(inputs[4], op.epsilon)) return y;
  const Term x = without_half(inputs[0]);
  const auto per_channel = [&](size_t i) {
    return lying_along(inputs[i].cast(x.type()), 1, x.rank());
  };
  const Term standard = (x - per_channel(3)) / deviation(per_channel(4), op.epsilon);
  return (standard * per_channel(1) + per_channel(2)).cast(y.type());
}

/// The inputs with the batch's own mean and variance in place of the running ones.
Terms with_batch_statistics(Terms inputs) {
  const Term x = stashed(inputs[0]);
  const Dims channels{x.size(1)};
  require(inputs[3].shape() == channels && inputs[4].shape() == channels,
          "the mean and the variance must be {}, not {} and {}", channels, inputs[3].shape(),
          inputs[4].shape());
  Dims axes = all_axes(x.rank());
  axes.erase(1);
  const Term mean = reduced(R::mean, x, axes);
  return {inputs[0], inputs[1], inputs[2], mean.reshape(channels),
          mean_square(x - mean, axes).reshape(channels)};
}

/// PyTorch exports a layer that tracks no running statistics in training mode.
bool uses_batch_statistics(NodeReader& node) {
  if (node.opset() >= 14) return node.flag("training_mode");
  return node.has_output(1) && !(node.opset() < 7 && node.flag("is_test"));
}

Lowering batch_norm(NodeReader& node) {
  const float momentum = node.real("momentum", 0.9F);
  const bool training = uses_batch_statistics(node);
  const bool spatial = node.flag("spatial", true);
  return [=, op = BatchNorm{read_epsilon(node)}](Tracer& t) -> Lowered {
    const Term x = t.input(0);
    Terms inputs = t.inputs();
    if (x.rank() == 1) inputs[0] = x.unsqueeze(1);
    expect_channels(inputs[0]);
    if (!spatial) inputs = with_pixels_as_channels(inputs);
    if (training) inputs = with_batch_statistics(inputs);
    const auto has_other_type = [&](Term input) { return input.type() != x.type(); };
    if (std::any_of(inputs.begin(), inputs.end(), has_other_type)) {
      inputs[0] = stashed(inputs[0]);
      for (Term& input : inputs) input = input.cast(inputs[0].type());
    }
    const auto running = [&](size_t index) {
      const Term old = t.input(index);
      if (!training) return old;
      const Term fresh = inputs[index].reshape(old.shape());
      return (old.cast(fresh.type()) * momentum + fresh * (1.0 - momentum)).cast(old.type());
    };
    return {batch_normalized(op, inputs).reshape(x.shape()).cast(x.type()), running(3), running(4)};
  };
}

Lowering instance_norm(NodeReader& node) { return apply(InstanceNorm{read_epsilon(node)}); }

/// The channels of x[N,C,...], in groups of neighbours.
struct ChannelGroups {
  int64_t count;
  int64_t channels_in_each;

  /// [N,groups,1,...] -> [N,C,1,...]
  Term repeat(Term per_group) const {
    const int64_t images = per_group.size(0);
    Dims shape = per_group.shape();
    shape[1] = count * channels_in_each;
    return per_group.reshape({images, count, 1})
        .expand({images, count, channels_in_each})
        .reshape(shape);
  }

  /// The mean of each group, as [N,C,1,...]. The channels are reduced first, each by itself: only
  /// their means are reshaped, so x may have any layout.
  Term mean(Term x) const {
    const Term per_channel = reduced(R::mean, x, axes_from(2, x));
    Dims shape = per_channel.shape();
    shape[1] = count;
    const Term grouped = per_channel.reshape({x.size(0), count, channels_in_each});
    return repeat(reduced(R::mean, grouped, {2}).reshape(shape));
  }
};

Lowering group_norm(NodeReader& node) {
  const int64_t count = node.required_integer("num_groups");
  const float epsilon = read_epsilon(node);
  const DType stash_type = read_stash_type(node);
  const bool scales_groups = node.opset() < 21;
  return [=](Tracer& t) {
    const Term x = stashed(t.input(0), stash_type);
    expect_channels(x);
    const int64_t channels = x.size(1);
    require(count >= 1 && channels % count == 0, "{} channels cannot be split into {} groups",
            channels, count);
    const ChannelGroups groups{count, channels / count};
    const auto per_channel = [&](Term given, const char* role) {
      const Dims expected{scales_groups ? count : channels};
      require(given.shape() == expected, "the {} must be {}, not {}", role, expected,
              given.shape());
      const Term values = lying_along(given.cast(x.type()), 1, x.rank());
      return scales_groups ? groups.repeat(values) : values;
    };
    const Term scale = per_channel(t.input(1), "scale");
    const Term shift = per_channel(t.input(2), "bias");
    const Term centred = x - groups.mean(x);
    const Term factor = scale / deviation(groups.mean(centred * centred), epsilon);
    return (centred * factor + shift).cast(t.input(0).type());
  };
}

Lowering layer_norm(NodeReader& node) {
  const LayerNorm op{node.axis(-1), read_epsilon(node)};
  const bool gives_statistics = node.output_count() > 1;
  const DType stash_type = read_stash_type(node);
  return [=](Tracer& t) -> Lowered {
    const Term y = layer_normalized(op, t.input(0), t.input(1), t.optional_input(2));
    if (!gives_statistics) return y;
    const Terms statistics = layer_statistics(op, t.input(0), stash_type);
    return {y, statistics[0], statistics[1]};
  };
}

/// The result has the type of the scale.
Lowering rms_norm(NodeReader& node) {
  const LayerNorm op{node.axis(-1), read_epsilon(node), true};
  const bool gives_factor = node.has_output(1);
  const DType stash_type = read_stash_type(node);
  return [=](Tracer& t) -> Lowered {
    const Term x = t.input(0);
    const Term scale = t.input(1);
    const auto normalized = [&] {
      if (x.type() == scale.type() && stash_type != DType::f64)
        return layer_normalized(op, x, scale, std::nullopt);
      const Term wide = stashed(x, stash_type);
      return layer_normalized(op, wide, scale.cast(wide.type()), std::nullopt).cast(scale.type());
    };
    const Term y = normalized();
    return {y, gives_factor ? layer_statistics(op, x, stash_type)[1] : y};
  };
}

Lowering mean_variance_norm(NodeReader& node) {
  const Dims given(node.find<Integers>("axes").value_or(Integers{0, 2, 3}));
  const float epsilon = node.real("epsilon", 1e-9F);
  return [=](Tracer& t) {
    const Term x = stashed(t.input(0));
    const Dims axes = given.empty() ? all_axes(x.rank()) : given;
    const Term centred = x - reduced(R::mean, x, axes);
    const Term divisor = mean_square(centred, axes).then(U::sqrt) + epsilon;
    return (centred / divisor).cast(t.input(0).type());
  };
}

Lowering lp_norm(NodeReader& node) {
  const int axis = node.axis(-1);
  const int64_t p = node.integer("p", 2);
  require(p == 1 || p == 2, "p must be 1 or 2, not {}", p);
  return [=](Tracer& t) {
    const Term x = stashed(t.input(0));
    const Term sum = reduced(R::sum, p == 1 ? x.then(U::abs) : x * x, {axis});
    const Term norm = p == 1 ? sum : sum.then(U::sqrt);
    // Where the norm is zero, so is the result.
    const Term divisor =
        where(t.emit_incidental(Binary{Binary::Function::equal}, {norm, x.number(0)}),
              x.number(HUGE_VAL), norm);
    return (x / divisor).cast(t.input(0).type());
  };
}

Lowering local_response_norm(NodeReader& node) {
  const LocalResponseNorm op{node.required_integer("size"), node.real("alpha", 1e-4F),
                             node.real("beta", 0.75F), node.real("bias", 1)};
  require(op.size >= 1, "the size must be at least 1, not {}", op.size);
  return [=](Tracer& t) {
    const Term x = t.input(0);
    expect_channels(x);
    if (x.elements() == 0) return x;
    if (x.rank() == 4) return x.then(op);
    return x.reshape({x.size(0), x.size(1), 1, -1}).then(op).reshape(x.shape());
  };
}

}  // namespace

Term layer_normalized(const LayerNorm& op, Term x, Term scale, std::optional<Term> shift) {
  Tracer& t = x.tracer();
  const Dims row = sizes_between(x.axis(op.axis), x.rank(), x);
  if (scale.shape() == row && !shift) return t.emit(op, {x, scale});
  if (scale.shape() == row && shift->shape() == row) return t.emit(op, {x, scale, *shift});
  expect_to_fit(scale, "scale", x);
  if (shift) expect_to_fit(*shift, "bias", x);
  const Term scaled = t.emit(op, {x, x.number(1).expand(row)}) * scale;
  return shift ? scaled + *shift : scaled;
}

Terms layer_statistics(const LayerNorm& op, Term x, DType stash_type) {
  const Term wide = stashed(x, stash_type);
  const Dims axes = axes_from(x.axis(op.axis), x);
  const Term mean = reduced(R::mean, wide, axes);
  const Term variance = mean_square(op.rms ? wide : wide - mean, axes);
  const Term factor = deviation(variance, op.epsilon).then(U::reciprocal);
  return {(op.rms ? mean.number(0).expand(mean.shape()) : mean).cast(stash_type),
          factor.cast(stash_type)};
}

OperatorTable normalization_operators() {
  static constexpr OperatorRow rows[] = {
      {"BatchNormalization", 5, 5, batch_norm, 3},
      {"GroupNormalization", 3, 3, group_norm},
      {"InstanceNormalization", 3, 3, instance_norm},
      {"LRN", 1, 1, local_response_norm},
      {"LayerNormalization", 2, 3, layer_norm, 3},
      {"LpNormalization", 1, 1, lp_norm},
      {"MeanVarianceNormalization", 1, 1, mean_variance_norm},
      {"RMSNormalization", 2, 2, rms_norm},
      // ONNX Runtime has this one in the default domain.
      {"SimplifiedLayerNormalization", 2, 2, rms_norm, 2},
  };
  return rows;
}

}  // namespace tilewise::onnx
