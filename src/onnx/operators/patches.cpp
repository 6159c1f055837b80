// Operators on the patches of an image that no convolution stands for: Col2Im and DeformConv.
#include <algorithm>

#include "onnx/operators/formulas.h"
#include "onnx/operators/geometry.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

/// [depth,input]: for each place, the indices of the pairs (tap, window) that cover it. Where there
/// are fewer than `depth`, the rest are the index after the last pair.
Tensor covering_taps(const Window& window) {
  const int64_t pairs = checked_multiply(window.kernel, window.output);
  const int64_t depth = std::min(window.kernel, ceil_div(window.extent(), window.stride));
  require_supported(std::max(pairs, checked_multiply(depth, window.input)) <= longest_range,
                    "its blocks may cover at most {} places along an axis", longest_range);
  Tensor table({DType::i64, {depth, window.input}});
  auto* entries = table.data<int64_t>();
  std::fill_n(entries, depth * window.input, pairs);
  std::vector<int32_t> found(window.input);
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const int64_t place = window.position(pair % window.output, pair / window.output);
    if (window.contains(place)) entries[found[place]++ * window.input + place] = pair;
  }
  return table;
}

/// An axis at a time, each place gathers what covers it and adds that up.
Lowering columns_to_image(NodeReader& node) {
  const Geometry geometry(node);
  const IntegersParameter image_shape = node.parameter("image_shape", 1);
  const IntegersParameter block_shape = node.parameter("block_shape", 2);
  return [=](Tracer& t) {
    const Term x = t.input(0);
    require(x.rank() == 3, "the input must be [N,C * block,blocks], not {}", x.shape());
    const auto stand_in = [&](const Integers& sizes) {
      Dims shape(sizes);
      require(std::ranges::all_of(shape, [](int64_t size) { return size >= 1; }),
              "the sizes {} must be positive", shape);
      shape.insert(0, 1);
      shape.insert(0, 1);
      return x.number(0).expand(shape);
    };
    const Term block = stand_in(block_shape.get(t));
    Windows windows = geometry.sliding(stand_in(image_shape.get(t)), block);
    int64_t taps = block.elements();
    int64_t blocks = 1;
    for (Window& window : windows) {
      window = with_slid_output(window);
      blocks = checked_multiply(blocks, window.output);
    }
    require(blocks >= 1 && x.size(1) % taps == 0 && x.size(2) == blocks,
            "the input must be [N,C * {},{}], not {}", taps, blocks, x.shape());

    Dims shape{x.size(0), x.size(1) / taps};
    const int64_t planes = product(shape, 0, 2);
    Term y = without_half(x);
    for (const Window& window : windows) {
      const int64_t pixels = product(shape, 2, shape.size());
      taps /= window.kernel;
      blocks /= window.output;
      const Term pairs =
          y.reshape({planes, window.kernel, checked_multiply(taps, pixels), window.output, blocks})
              .transpose({0, 2, 1, 3, 4})
              .reshape({planes, taps * pixels, window.kernel * window.output, blocks})
              .then(Pad{{{0, 1}, {0, 0}}});
      y = t.emit(Gather{2}, {pairs, t.constant(covering_taps(window))})
              .then(Reduce{Reduce::Function::sum, {2}});
      shape.push_back(window.input);
    }
    return narrowed_to(x.type(), y.reshape(shape));
  };
}

/// [images,taps * outputs[0],outputs[1],...,axes]: where each tap of each window samples, in the
/// coordinates of GridSample. The offsets are [images,taps,axes,outputs...].
Term deformed_grid(Term offsets, const Windows& windows) {
  Tracer& t = offsets.tracer();
  const int axes = static_cast<int>(windows.size());
  const int64_t taps = offsets.size(1);
  const auto steps = [&](int64_t count, int64_t step) {
    return counted(t, count) * static_cast<double>(step);
  };
  Dims kernel;
  for (const Window& window : windows) kernel.push_back(window.kernel);
  Terms coordinates;
  for (int axis = axes - 1; axis >= 0; --axis) {
    const Window& window = windows[axis];
    const Term of_taps =
        lying_along(steps(window.kernel, window.dilation), axis, axes).expand(kernel);
    const Term of_windows =
        steps(window.output, window.stride) - static_cast<double>(window.pad_before);
    const Term regular =
        lying_along(of_taps, 0, axes + 1) + lying_along(of_windows, axis + 1, axes + 1);
    const auto size = static_cast<double>(window.input);
    const Term from_centre = regular.cast(offsets.type()) - (size - 1) / 2;
    coordinates.push_back(((offsets.select(2, axis) + from_centre) / (size / 2)).unsqueeze(-1));
  }
  const Term grid = concat(coordinates, axes + 2);
  Dims shape = grid.shape();
  shape.erase(1);
  shape[1] = checked_multiply(shape[1], taps);
  return grid.reshape(shape);
}

/// GridSample unfolds the image, and a matrix product does the rest.
Lowering deformable_convolution(NodeReader& node) {
  const Geometry geometry(node);
  const int64_t groups = node.integer("group", 1);
  const int64_t offset_groups = node.integer("offset_group", 1);
  require(groups >= 1 && offset_groups >= 1, "group and offset_group must be at least 1");
  return [=](Tracer& t) {
    const DType type = t.input(0).type();
    require(is_float(type), "it takes floats, not {}", type);
    const Term x = without_half(t.input(0));
    const Term weights = without_half(t.input(1));
    Windows windows = geometry.sliding(x, weights);
    const int64_t axes = std::ssize(windows);
    require_supported(axes <= 3, "only 1 to 3 spatial axes are supported, not {}", axes);
    const int64_t batch = x.size(0);
    const int64_t channels = x.size(1);
    const int64_t filters = weights.size(0);
    require(checked_multiply(weights.size(1), groups) == channels && filters % groups == 0 &&
                channels % offset_groups == 0,
            "the input {} and the weights {} do not suit {} groups and {} offset groups", x.shape(),
            weights.shape(), groups, offset_groups);
    for (Window& window : windows) window = with_slid_output(window);
    const auto with_outputs = [&](Dims leading) {
      for (const Window& window : windows) leading.push_back(window.output);
      return leading;
    };
    const int64_t taps = product(weights.shape(), 2, weights.rank());
    const auto for_each_tap = [&](size_t input, const char* name, int64_t count) {
      const Dims shape =
          with_outputs({batch, checked_multiply(offset_groups, checked_multiply(taps, count))});
      require(t.input(input).shape() == shape, "the {} must be {}, not {}", name, shape,
              t.input(input).shape());
      return without_half(t.input(input));
    };

    Dims images = x.shape();
    images[0] = checked_multiply(batch, offset_groups);
    images[1] = channels / offset_groups;
    const Term offsets =
        for_each_tap(2, "offsets", axes).reshape(with_outputs({images[0], taps, axes}));
    const int64_t pixels = product(offsets.shape(), 3, offsets.rank());
    Term columns = t.emit(GridSample{}, {x.reshape(images), deformed_grid(offsets, windows)})
                       .reshape({images[0], images[1], taps, pixels});
    if (t.has_input(4))
      columns = columns * for_each_tap(4, "mask", 1).reshape({images[0], 1, taps, pixels});
    const int64_t depth = product(weights.shape(), 1, weights.rank());
    Term y = matmul(weights.reshape({groups, filters / groups, depth}),
                    columns.reshape({batch, groups, depth, pixels}))
                 .reshape(with_outputs({batch, filters}));
    if (const std::optional<Term> bias = t.optional_input(3)) {
      require(bias->shape() == Dims{filters}, "the bias must be [{}], not {}", filters,
              bias->shape());
      y = y + lying_along(without_half(*bias), 1, y.rank());
    }
    return narrowed_to(type, y);
  };
}

}  // namespace

OperatorTable patch_operators() {
  static constexpr OperatorRow rows[] = {
      {"Col2Im", 3, 3, columns_to_image},
      {"DeformConv", 3, 5, deformable_convolution},
  };
  return rows;
}

}  // namespace tilewise::onnx
