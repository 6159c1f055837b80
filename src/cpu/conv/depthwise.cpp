#include "cpu/conv/algorithm.h"

namespace tilewise::cpu {
namespace {

ConvRoutine configure(const Machine& machine, const Convolution& conv, const ConvWeights& weights,
                      WeightCache& cache) {
  // Packed as [kh][kw][channels]: the groups take the place of one group's columns.
  TapMatrix matrix = weights.matrix(0);
  matrix.columns = conv.groups;
  matrix.column_stride = weights.tensor.strides()[0];
  const int64_t width = padded_columns(machine.kernels, conv.groups);
  const int64_t floats = packed_size(machine.kernels, matrix);
  const WeightCache::Packed packed = cache.get(
      weights.tensor, weights.scale, "depthwise", floats,
      [&](float* target) { pack_columns(machine.kernels, matrix, 0, conv.groups, width, target); });

  const auto run = [=, &machine](const ConvData& data) {
    machine.pool.parallel_for(conv.batch * conv.y.output, [&](int64_t task, int /*worker*/) {
      const int64_t image = task / conv.y.output;
      const int64_t y = task % conv.y.output;
      const Range taps = conv.y.taps_inside(y);
      const int64_t first_y = taps.size() > 0 ? conv.y.position(y, taps.begin) : 0;
      const int64_t weight_row = conv.x.kernel * width;
      machine.kernels.depthwise({
          .kernel_rows = taps.size(),
          .input = {data.input + conv.input.offset(image, first_y, 0),
                    conv.input.row * conv.y.dilation, conv.input.pixel},
          .input_width = conv.x.input,
          .weights = {packed.get() + taps.begin * weight_row, weight_row, width},
          .kernel_width = conv.x.kernel,
          .stride = conv.x.stride,
          .dilation = conv.x.dilation,
          .pad = conv.x.pad_before,
          .channels = conv.groups,
          .output_width = conv.x.output,
          .output = conv.output.pixels(data.output, image, y, 0),
          .residual = conv.residual.value_or(ImageStrides{}).pixels(data.residual, image, y, 0),
          .bias = data.bias,
          .activation = conv.activation,
      });
    });
  };
  return {run, 0, floats * 4};
}

}  // namespace

void add_depthwise(const Machine& machine, const ConvShape& shape, ConvAlgorithms& algorithms) {
  if (shape.group_inputs != 1 || shape.group_outputs != 1) return;
  const auto vectors = static_cast<double>(ceil_div(shape.groups, machine.kernels.lanes));
  const double cost =
      vectors * static_cast<double>(shape.pixels()) * static_cast<double>(shape.taps() + 2);
  algorithms.push_back({ConvAlgorithm::Family::depthwise, "depthwise", cost,
                        std::bind_front(configure, std::cref(machine))});
}

}  // namespace tilewise::cpu
