#include "cpu/conv/depthwise.h"

#include "core/element.h"
#include "core/loop_nest.h"
#include "core/strides.h"

namespace tilewise::cpu {
namespace {

/// In the order in which the kernel reads them, with zeros up to a whole vector of channels.
void pack(const ConvWeights& weights, int64_t lanes, DType type, float* target) {
  const Dims& shape = weights.tensor.shape();
  const auto* source = static_cast<const std::byte*>(weights.tensor.raw_data());
  const int64_t channel_weights = shape[2] * shape[3] * shape[4];
  std::memset(target, 0, round_up(shape[0] * shape[1], lanes) * channel_weights * size_of(type));
  for_each_index(shape, [&](const Dims& index) {
    const int64_t channel = index[0] * shape[1] + index[1];
    const int64_t tap = (index[3] * shape[2] + index[2]) * shape[4] + index[4];
    const auto weight = load<float>(source + 4 * offset_of(index, weights.tensor.strides()));
    const float scaled = weights.scale.empty() ? weight : weight * weights.scale[channel];
    float* place =
        advanced(target, (channel / lanes * channel_weights + tap) * lanes + channel % lanes, type);
    type == DType::f16 ? store(place, to_half(scaled)) : store(place, scaled);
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
      const auto input = [&](int64_t row) {
        return conv.input.line(data.input, conv.types.a, image, row).data;
      };
      const ImageStrides residual = conv.residual.value_or(ImageStrides{});
      rows.run({.y = y,
                .input = input,
                .bias = data.bias,
                .residual = residual.line(data.residual, conv.types.addend, image, y),
                .output = conv.output.line(data.output, conv.types.c, image, y)},
               data.workspace, worker);
    });
  };
  return {run, workspace.bytes()};
}

}  // namespace

bool has_f16_depthwise(const Machine& machine, const ConvShape& conv) {
  return machine.precision == Precision::f16 && machine.f16_kernels != nullptr &&
         conv.group_inputs == 1 && conv.group_outputs == 1 && conv.taps() <= most_f16_terms;
}

DepthwiseRows::DepthwiseRows(const Machine& machine, const Convolution& conv,
                             const ConvWeights& weights, WeightCache& cache,
                             WorkspaceLayout& workspace)
    : weight_type_(has_halves(conv.types) ? DType::f16 : DType::f32),
      lanes_(has_halves(conv.types) ? f16_lanes : machine.kernels.lanes),
      kernel_(has_halves(conv.types) ? machine.f16_kernels->depthwise : machine.kernels.depthwise),
      conv_(conv),
      padded_channels_(round_up(conv.groups * conv.group_outputs, lanes_)),
      packed_(cache.get(weights.tensor, weights.scale,
                        has_halves(conv.types) ? "f16 depthwise" : "depthwise", packed_bytes() / 4,
                        [&](float* target) { pack(weights, lanes_, weight_type_, target); })),
      input_rows_(workspace.add<const float*>(conv.y.kernel, machine.threads())) {}

void DepthwiseRows::run(const Row& row, std::byte* workspace, int worker) const {
  const Range taps = conv_.y.taps_inside(row.y);
  const float** input_rows = input_rows_.in(workspace, worker);
  for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
    input_rows[tap] = row.input(conv_.y.position(row.y, tap));
  }
  const int64_t row_weights = conv_.group_inputs * conv_.x.kernel;
  kernel_({
      .group_width = conv_.group_inputs,
      .kernel_rows = taps.size(),
      .input_rows = input_rows + taps.begin,
      .input_pixel_stride = conv_.input.pixel,
      .input_width = conv_.x.input,
      .weights = advanced(packed_.get(), taps.begin * row_weights * lanes_, weight_type_),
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
      .types = conv_.types,
  });
}

void add_depthwise(const Machine& machine, const ConvShape& shape, ConvAlgorithms& algorithms) {
  const int64_t group_width = shape.group_inputs;
  const bool is_f16 = has_halves(shape.types);
  if (is_f16 && !has_f16_depthwise(machine, shape)) return;
  const int64_t lanes = is_f16 ? f16_lanes : machine.kernels.lanes;
  if (shape.group_outputs != group_width || lanes % group_width != 0) return;
  if (group_width > 1 && shape.groups == 1) return;
  // A group's input costs a shuffle for every few multiply-adds.
  const double per_tap =
      group_width == 1 ? 1 : 1.4 * static_cast<double>(group_width) / machine.processor.issue_rate;
  const auto vectors = static_cast<double>(ceil_div(shape.groups * group_width, lanes));
  const double cost = vectors * static_cast<double>(shape.pixels()) *
                      (static_cast<double>(shape.taps()) * per_tap + 2);
  const char* name = is_f16 ? "f16_depthwise" : group_width == 1 ? "depthwise" : "narrow_groups";
  algorithms.push_back({ConvAlgorithm::Family::depthwise, name, cost,
                        std::bind_front(configure_depthwise, std::cref(machine))});
}

}  // namespace tilewise::cpu
