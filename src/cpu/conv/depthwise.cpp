#include "cpu/conv/depthwise.h"

#include "core/element.h"
#include "core/loop_nest.h"
#include "core/strides.h"

namespace tilewise::cpu {
namespace {

/// In the order in which the kernel reads them, with zeros up to a whole vector of channels.
void pack(const ConvWeights& weights, int64_t lanes, float* target) {
  const Dims& shape = weights.tensor.shape();
  const auto* source = static_cast<const std::byte*>(weights.tensor.raw_data());
  const int64_t channel_weights = shape[2] * shape[3] * shape[4];
  std::fill_n(target, round_up(shape[0] * shape[1], lanes) * channel_weights, 0.0F);
  for_each_index(shape, [&](const Dims& index) {
    const int64_t channel = index[0] * shape[1] + index[1];
    const int64_t tap = (index[3] * shape[2] + index[2]) * shape[4] + index[4];
    const auto weight = load<float>(source + 4 * offset_of(index, weights.tensor.strides()));
    target[(channel / lanes * channel_weights + tap) * lanes + channel % lanes] =
        weights.scale.empty() ? weight : weight * weights.scale[channel];
  });
}

ConvRoutine configure_depthwise(const Machine& machine, const Convolution& conv,
                                const ConvWeights& weights, WeightCache& cache) {
  WorkspaceLayout workspace;
  const DepthwiseRows rows(machine, conv, weights, cache, workspace);
  const auto run = [=, &machine](const ConvData& data) {
    machine.pool.parallel_for(conv.batch * conv.y.output, [&](int64_t task, int worker) {
      const int64_t image = task / conv.y.output;
      const int64_t y = task % conv.y.output;
      const auto input = [&](int64_t row) { return data.input + conv.input.offset(image, row, 0); };
      rows.run(
          {.y = y,
           .input = input,
           .bias = data.bias,
           .residual = conv.residual.value_or(ImageStrides{}).pixels(data.residual, image, y, 0),
           .output = conv.output.pixels(data.output, image, y, 0)},
          data.workspace, worker);
    });
  };
  return {run, workspace.bytes()};
}

}  // namespace

DepthwiseRows::DepthwiseRows(const Machine& machine, const Convolution& conv,
                             const ConvWeights& weights, WeightCache& cache,
                             WorkspaceLayout& workspace)
    : kernels_(&machine.kernels),
      conv_(conv),
      padded_channels_(round_up(conv.groups * conv.group_outputs, machine.kernels.lanes)),
      packed_(cache.get(weights.tensor, weights.scale, "depthwise", packed_bytes() / 4,
                        [&](float* target) { pack(weights, kernels_->lanes, target); })),
      input_rows_(workspace.add<const float*>(conv.y.kernel, machine.threads())) {}

void DepthwiseRows::run(const Row& row, std::byte* workspace, int worker) const {
  const Range taps = conv_.y.taps_inside(row.y);
  const float** input_rows = input_rows_.in(workspace, worker);
  for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
    input_rows[tap] = row.input(conv_.y.position(row.y, tap));
  }
  const int64_t row_weights = conv_.group_inputs * conv_.x.kernel;
  kernels_->depthwise({
      .group_width = conv_.group_inputs,
      .kernel_rows = taps.size(),
      .input_rows = input_rows + taps.begin,
      .input_pixel_stride = conv_.input.pixel,
      .input_width = conv_.x.input,
      .weights = packed_.get() + taps.begin * row_weights * kernels_->lanes,
      .channel_weights = conv_.y.kernel * row_weights,
      .kernel_width = conv_.x.kernel,
      .stride = conv_.x.stride,
      .dilation = conv_.x.dilation,
      .pad = conv_.x.pad_before,
      .channels = conv_.groups * conv_.group_outputs,
      .output_width = conv_.x.output,
      .output = row.output,
      .residual = row.residual,
      .bias = row.bias,
      .activation = conv_.activation,
  });
}

void add_depthwise(const Machine& machine, const ConvShape& shape, ConvAlgorithms& algorithms) {
  const int64_t group_width = shape.group_inputs;
  const int64_t lanes = machine.kernels.lanes;
  if (shape.group_outputs != group_width || lanes % group_width != 0) return;
  if (group_width > 1 && shape.groups == 1) return;
  // A group's input costs a shuffle for every few multiply-adds.
  const double per_tap =
      group_width == 1 ? 1 : 1.4 * static_cast<double>(group_width) / machine.processor.issue_rate;
  const auto vectors = static_cast<double>(ceil_div(shape.groups * group_width, lanes));
  const double cost = vectors * static_cast<double>(shape.pixels()) *
                      (static_cast<double>(shape.taps()) * per_tap + 2);
  algorithms.push_back({ConvAlgorithm::Family::depthwise,
                        group_width == 1 ? "depthwise" : "narrow_groups", cost,
                        std::bind_front(configure_depthwise, std::cref(machine))});
}

}  // namespace tilewise::cpu
