// A convolution whose taps mostly lie in the padding, as with a dilation near the size of the
// image. Each tap is a pointwise convolution of just the outputs for which it lies inside. Their
// results are summed in scratch, and the tap that covers most takes those sums as its residual.
#include <algorithm>

#include "cpu/conv/algorithm.h"

namespace tilewise::cpu {
namespace {

/// The outputs for which that tap lies inside the input.
Range outputs_of_tap(const Window& window, int64_t tap) {
  return window.strides_inside(window.position(0, tap), window.output);
}

Window window_of_tap(const Window& whole, int64_t tap, Range outputs) {
  return {.input = whole.input,
          .output = outputs.size(),
          .stride = whole.stride,
          .pad_before = -whole.position(outputs.begin, tap),
          .pad_after = whole.pad_after};
}

struct Tap {
  int64_t y;
  int64_t x;
  Range rows;
  Range columns;

  int64_t area() const { return rows.size() * columns.size(); }

  ConvShape narrowed(ConvShape conv) const {
    conv.y = window_of_tap(conv.y, y, rows);
    conv.x = window_of_tap(conv.x, x, columns);
    return conv;
  }
};

/// Those that meet the input. The last is stretched over all the outputs.
std::vector<Tap> taps_of(const ConvShape& conv) {
  std::vector<Tap> taps;
  for (int64_t y = 0; y < conv.y.kernel; ++y) {
    for (int64_t x = 0; x < conv.x.kernel; ++x) {
      const Tap tap{y, x, outputs_of_tap(conv.y, y), outputs_of_tap(conv.x, x)};
      if (tap.area() > 0 || taps.empty()) taps.push_back(tap);
    }
  }
  std::swap(*std::ranges::max_element(taps, {}, &Tap::area), taps.back());
  taps.back().rows = {0, conv.y.output};
  taps.back().columns = {0, conv.x.output};
  std::erase_if(taps, [](const Tap& tap) { return tap.area() == 0; });
  return taps;
}

/// The same algorithms, in the same order, for every tap.
ConvAlgorithms products_for(const Machine& machine, const ConvShape& pointwise) {
  ConvAlgorithms algorithms;
  add_gemm(machine, pointwise, algorithms);
  return algorithms;
}

ConvRoutine configure_tap_by_tap(const Machine& machine, size_t product, const Convolution& conv,
                                 const ConvWeights& weights, WeightCache& cache) {
  const int64_t channels = conv.group_outputs;
  const ImageStrides dense = conv.dense_output();
  const std::vector<Tap> taps = taps_of(conv);
  std::vector<ConvRoutine> products;
  int64_t product_bytes = 0;
  for (const Tap& tap : taps) {
    Convolution part{tap.narrowed(conv), conv.input, dense};
    if (&tap == &taps.back())
      part = {tap.narrowed(conv), conv.input, conv.output, dense, conv.activation};
    const Tensor matrix = weights.tensor.slice(3, tap.y, tap.y + 1).slice(4, tap.x, tap.x + 1);
    products.push_back(
        products_for(machine, part)[product].configure(part, {matrix, weights.scale}, cache));
    product_bytes = std::max(product_bytes, products.back().workspace_bytes);
  }
  WorkspaceLayout workspace;
  workspace.add<std::byte>(product_bytes);
  const Scratch<float> images = workspace.add<float>(conv.pixels() * channels, 2);

  const auto run = [=, &machine](const ConvData& data) {
    float* sums = images.in(data.workspace, 0);
    float* terms = images.in(data.workspace, 1);
    machine.pool.parallel_for(conv.batch * conv.y.output, [&](int64_t row, int /*worker*/) {
      float* target = sums + row * dense.row;
      if (!conv.residual) return void(std::fill_n(target, dense.row, 0.0F));
      const int64_t start = conv.residual->offset(row / conv.y.output, row % conv.y.output, 0);
      machine.kernels.copy_matrix({4, conv.x.output, channels, data.residual + start,
                                   conv.residual->pixel, 1, target, channels, 1});
    });
    for (size_t i = 0; i + 1 < taps.size(); ++i) {
      const auto [y, x, rows, columns] = taps[i];
      const int64_t corner = dense.offset(0, rows.begin, columns.begin);
      products[i].run({.input = data.input, .output = terms + corner, .workspace = data.workspace});
      const int64_t height = rows.size();
      const int64_t run_length = columns.size() * channels;
      machine.pool.parallel_for(conv.batch * height, [&](int64_t row, int /*worker*/) {
        const int64_t start = corner + dense.offset(row / height, row % height, 0);
        machine.kernels.map({.function = MapFunction::add,
                             .rows = 1,
                             .columns = run_length,
                             .operands = {{sums + start}, {terms + start}},
                             .output = sums + start});
      });
    }
    products.back().run({data.input, data.bias, sums, data.output, data.workspace});
  };
  return {run, workspace.bytes()};
}

}  // namespace

void add_tap_by_tap(const Machine& machine, const ConvShape& shape, ConvAlgorithms& algorithms) {
  const auto reaches_far = [](const Window& window) {
    return 4 * std::max(window.pad_before, window.pad_after) >= window.input && window.extent() > 3;
  };
  if (shape.groups > 1 || shape.taps() > 128 || !(reaches_far(shape.y) || reaches_far(shape.x)))
    return;
  if (shape.taps() < 2) return;
  const auto passes_over = [&](int64_t pixels) {
    return 4 * static_cast<double>(pixels * ceil_div(shape.group_outputs, machine.kernels.lanes));
  };
  ConvAlgorithms sums;
  for (const Tap& tap : taps_of(shape)) {
    const ConvShape part = tap.narrowed(shape);
    const ConvAlgorithms products = products_for(machine, part);
    for (size_t i = 0; i < products.size(); ++i) {
      if (i == sums.size()) {
        sums.push_back({ConvAlgorithm::Family::tap_by_tap, products[i].name + "_by_tap",
                        passes_over(shape.pixels()),
                        std::bind_front(configure_tap_by_tap, std::cref(machine), i),
                        products[i].format});
      }
      sums[i].cost += products[i].cost + passes_over(part.pixels()) + cycles_per_pass;
    }
  }
  std::ranges::move(sums, std::back_inserter(algorithms));
}

}  // namespace tilewise::cpu
