// Pooling over one to three spatial axes, and its reverse.
#include <algorithm>

#include "core/fail.h"
#include "core/strides.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/geometry.h"
#include "onnx/operators/operators.h"
#include "ops/quantized.h"

namespace tilewise::onnx {
namespace {

Pool2d with_windows(Pool2d op, const Plane& plane) {
  op.kernel = plane.kernel;
  op.stride = plane.stride;
  op.dilation = plane.dilation;
  op.pads = plane.pads;
  return op;
}

/// A window that overhangs the padded input by less than a stride still gives one output, in both
/// modes, as in ONNX Runtime. It loses the taps that lie beyond.
void trim_overhang(Window& window) {
  const auto [least, most] = std::minmax({window.input, window.kernel, window.stride,
                                          window.dilation, window.pad_before, window.pad_after});
  if (least < 0 || most > INT32_MAX || window.dilation == 0) return;
  const int64_t padded = window.pad_before + window.input + window.pad_after;
  const int64_t overhang = window.extent() - padded;
  if (window.input == 0 || overhang <= 0 || overhang >= window.stride) return;
  window.kernel = ceil_div(padded, window.dilation);
  window.stride = std::max(window.stride, window.dilation);
}

/// The attributes that all the poolings have.
class Pooling {
 public:
  explicit Pooling(NodeReader& node)
      : geometry_(node),
        // With auto_pad, the output size is the same in both modes.
        ceil_mode_(node.flag("ceil_mode") && !geometry_.has_auto_pad()) {
    geometry_.expect_kernel();
  }

  bool ceil_mode() const { return ceil_mode_; }

  /// With their output sizes.
  Windows windows(Term x) const {
    Windows windows = geometry_.sliding(x);
    for (Window& window : windows) {
      if (!ceil_mode_) trim_overhang(window);
      const Pool2d op = with_windows({.ceil_mode = ceil_mode_}, Plane({window}));
      window = window_of(op, {1, 1, 1, window.input}).x;
    }
    return windows;
  }

 private:
  Geometry geometry_;
  bool ceil_mode_;
};

/// Pools images [N,C,H,W].
using PoolImages = FunctionRef<Term(Term images, const Plane& plane)>;

bool is_identity(const Window& window) {
  return window.kernel == 1 && window.stride == 1 && window.pad_before + window.pad_after == 0;
}

/// Volumes are pooled along the depth, which is the cheaper pass, and then across each depth.
Term pool_by(PoolImages pool_images, Term x, const Windows& windows) {
  const Plane across(windows);
  if (windows.size() == 1) return pool_images(x.unsqueeze(2), across).select(2, 0);
  if (windows.size() == 2) return pool_images(x, across);
  const int64_t batch = x.size(0);
  const int64_t channels = x.size(1);
  const Window& depth = windows[0];
  Term y = x.reshape({batch, channels, depth.input, product(x.shape(), 3, 5)});
  if (!is_identity(depth)) y = pool_images(y, Plane({depth, Window{}}));
  const Dims slices{checked_multiply(depth.output, batch), channels, x.size(3), x.size(4)};
  const Term images = pool_images(y.transpose({2, 0, 1, 3}).reshape(slices), across);
  return images.reshape({depth.output, batch, channels, images.size(2), images.size(3)})
      .transpose({1, 2, 0, 3, 4});
}

Term pool(const Pool2d& op, Term x, const Windows& windows) {
  // PyTorch exports this for an adaptive pooling that keeps the size.
  if (windows.size() == 2 && std::ranges::all_of(windows, is_identity)) return x;
  const auto pool_images = [&](Term images, const Plane& plane) {
    const Pool2d placed = with_windows(op, plane);
    return images.then(is_byte(x.type()) ? Operator(Quantized{placed, x.type()}) : placed);
  };
  return pool_by(pool_images, x, windows);
}

/// The kernel for bytes has the channels across its vectors, so a few go faster as floats.
Term byte_maxima(const Pool2d& op, Term x, const Windows& windows) {
  if (x.size(1) <= 4) return pool(op, x.cast(DType::f32), windows).cast(x.type());
  return pool(op, x.then(Reinterpret{Quantization{}}), windows).then(Reinterpret{});
}

/// A depthwise convolution with ones. An average times its count would not give whole sums back.
Term window_sums(Term x, Windows windows) {
  for (Window& window : windows) {
    const int64_t end = window.position(window.output - 1) + window.extent();
    window.pad_after = std::max<int64_t>(end - window.input, 0);
  }
  const auto sum_images = [](Term images, const Plane& plane) {
    const int64_t channels = images.size(1);
    if (channels == 0) return images.then(with_windows({}, plane));  // A convolution needs a group.
    const Term ones =
        images.number(1).expand({channels, 1, plane.kernel.height, plane.kernel.width});
    const Conv2d op{plane.stride, plane.pads, plane.dilation, channels};
    return images.tracer().emit(op, {images, ones});
  };
  return pool_by(sum_images, x, windows);
}

/// The sums are divided once. A mean of the means of each depth would round on the way.
Term volume_averages(Term x, const Windows& windows, bool count_pads) {
  require(is_float(x.type()), "it takes floats, not {}", x.type());
  const Term sums = window_sums(without_half(x), windows);
  Term counts = sums.number(1);
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Window& window = windows[axis - 2];
    const Tensor taps({DType::i64, {window.output}});
    for (int64_t out = 0; out < window.output; ++out)
      taps.data<int64_t>()[out] = std::max<int64_t>(window.tap_count(out, count_pads), 1);
    counts = counts * lying_along(x.tracer().constant(taps).cast(sums.type()), axis, x.rank());
  }
  return (sums / counts).cast(x.type());
}

/// [output,taps]: the places that each window covers. A window that the pads cut short repeats its
/// last place, and one that lies wholly in them has the nearest.
Tensor covered_places(const Window& window) {
  const int64_t taps = std::clamp<int64_t>(window.input, 1, window.kernel);
  Tensor places({DType::i64, {window.output, taps}});
  auto* next = places.data<int64_t>();
  for (int64_t out = 0; out < window.output; ++out) {
    const Range inside = window.taps_inside(out);
    for (int64_t tap = inside.begin; tap < inside.begin + taps; ++tap) {
      const int64_t place = window.position(out, std::min(tap, inside.end - 1));
      *next++ = std::max<int64_t>(std::min(place, window.input - 1), 0);
    }
  }
  return places;
}

/// Where in x each window has its first maximum. It is found an axis at a time, from the last.
Term indices_of_maxima(Term x, const Windows& windows, bool column_major) {
  Tracer& t = x.tracer();
  const Dims shape = x.shape();
  const int rank = shape.size();
  const auto times = [](Term a, int64_t factor) {
    return factor == 1 ? a : a * static_cast<double>(factor);
  };
  std::optional<Term> indices;
  for (int axis = rank - 1; axis >= 2; --axis) {
    const Window& window = windows[axis - 2];
    const Term covered = t.constant(covered_places(window));
    const Term taps =
        t.emit(Gather{axis}, {x, covered}).then(TopIndices{axis + 1}).select(axis + 1, 0);
    const Term places =
        lying_along(covered.select(1, 0), axis, rank) + times(taps, window.dilation);
    const Term offsets =
        times(places, column_major ? product(shape, 2, axis) : product(shape, axis + 1, rank));
    indices = indices ? offsets + t.emit(GatherElements{axis}, {*indices, places}) : offsets;
    x = t.emit(GatherElements{axis}, {x, places});
  }
  Dims planes = Dims::filled(rank, 1);
  planes[0] = shape[0];
  planes[1] = shape[1];
  return *indices + times(t.indices(product(shape, 0, 2)).reshape(planes), product(shape, 2, rank));
}

Lowering max_pool(NodeReader& node) {
  const Pooling pooling(node);
  const bool column_major = node.flag("storage_order");
  const bool has_indices = node.output_count() > 1;
  return [=](Tracer& t) {
    const Term x = t.input(0);
    const Windows windows = pooling.windows(x);
    const Pool2d op{.function = Pool2d::Function::max, .ceil_mode = pooling.ceil_mode()};
    Lowered outputs(is_byte(x.type()) ? byte_maxima(op, x, windows) : pool(op, x, windows));
    if (has_indices) outputs.push_back(indices_of_maxima(x, windows, column_major));
    return outputs;
  };
}

Lowering average_pool(NodeReader& node) {
  const Pooling pooling(node);
  const Pool2d op{.function = Pool2d::Function::average,
                  .ceil_mode = pooling.ceil_mode(),
                  .count_pads = node.flag("count_include_pad")};
  return [=](Tracer& t) {
    const Term x = t.input(0);
    const Windows windows = pooling.windows(x);
    const bool takes_two_stages = windows.size() == 3 && !is_identity(windows[0]);
    return takes_two_stages ? volume_averages(x, windows, op.count_pads) : pool(op, x, windows);
  };
}

Lowering lp_pool(NodeReader& node) {
  const Pooling pooling(node);
  const double p = read_norm_order(node);
  return [=](Tracer& t) {
    const auto norms = [&](Term x) {
      const Windows windows = pooling.windows(x);
      if (p == 2) return window_sums(x * x, windows).then(Unary::Function::sqrt);
      return raised(window_sums(raised(x.then(Unary::Function::abs), p), windows), 1 / p);
    };
    return norms(without_half(t.input(0))).cast(t.input(0).type());
  };
}

Lowering max_unpool(NodeReader& node) {
  const Geometry geometry(node);
  geometry.expect_kernel();
  const IntegersParameter output_shape = node.parameter("output_shape", 2);
  return [=](Tracer& t) {
    const Term x = t.input(0);
    const Term indices = t.input(1);
    require(indices.shape() == x.shape(), "the indices are {}, but the input is {}",
            indices.shape(), x.shape());
    const Windows windows = geometry.spreading(x, std::nullopt, {}, {});
    Dims shape{x.size(0), x.size(1)};
    if (const std::optional<Integers> given = output_shape.find(t)) {
      require(std::ssize(*given) == x.rank(), "\"output_shape\" must have {} values, not {}",
              x.rank(), given->size());
      shape = Dims(*given);
    } else {
      for (const Window& window : windows) shape.push_back(with_spread_output(window, 0).output);
    }
    const Term zeros = x.number(0).expand({TensorInfo{.shape = shape}.elements()});
    const Dims flat{x.elements()};
    return t.emit(ScatterElements{}, {zeros, indices.reshape(flat), x.reshape(flat)})
        .reshape(shape);
  };
}

}  // namespace

OperatorTable pooling_operators() {
  static constexpr OperatorRow rows[] = {
      {"AveragePool", 1, 1, average_pool},
      {"LpPool", 1, 1, lp_pool},
      {"MaxPool", 1, 1, max_pool, 2},
      {"MaxUnpool", 2, 3, max_unpool},
  };
  return rows;
}

}  // namespace tilewise::onnx
