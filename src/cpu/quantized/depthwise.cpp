// Quantised depthwise convolution, on the kernel for floats. Its sums are short, so floats hold
// them exactly. Each row of the input is converted once, into a ring that has as many as the kernel
// spans.
#include "cpu/conv/depthwise.h"

#include <utility>

#include "core/element.h"
#include "core/loop_nest.h"
#include "cpu/quantized/convolution.h"
#include "cpu/quantized/formats.h"

namespace tilewise::cpu {
namespace {

/// So many products of two numbers up to 255 come to less than 2^24.
constexpr int64_t most_exact_products = 258;
/// The ring would be most of the image.
constexpr int64_t longest_ring = 64;

Tensor centred_weights(const Tensor& weights, WeightCache& cache) {
  const auto convert = [&](float* target) {
    const ByteFormat format = byte_format(weights.info());
    const auto* source = static_cast<const uint8_t*>(weights.raw_data());
    for_each_index(weights.shape(), [&](const Dims& index) {
      const int32_t value = source[offset_of(index, weights.strides())] ^ format.flip;
      *target++ = static_cast<float>(value - format.zero);
    });
  };
  const std::string format = formatted("less {}", weights.info().quantization->zero_point);
  const WeightCache::Packed floats =
      cache.get(weights, {}, format, weights.info().elements(), convert);
  return Tensor::borrow({.shape = weights.shape()}, floats.get(), floats);
}

}  // namespace

std::optional<double> integer_depthwise_cost(const Machine& machine, const ConvShape& shape) {
  ConvAlgorithms algorithms;
  add_depthwise(machine, shape, algorithms);
  if (algorithms.empty() || shape.taps() * shape.group_inputs > most_exact_products ||
      shape.y.extent() > longest_ring) {
    return std::nullopt;
  }
  const int64_t vectors = ceil_div(shape.groups * shape.group_outputs, machine.kernels.lanes);
  return algorithms[0].cost + 6 * static_cast<double>(shape.pixels() * vectors);
}

Routine configure_integer_depthwise(const Machine& machine, const IntegerConvolution& conv,
                                    const Request& request, WeightCache& cache) {
  const int64_t channels = conv.groups * conv.group_outputs;
  const int64_t width = round_up(channels, machine.kernels.lanes);
  const int64_t ring_rows = std::max<int64_t>(conv.y.extent(), 1);
  const int64_t row_floats = conv.x.input * width;
  Convolution in_floats{conv};
  in_floats.input.pixel = width;

  WorkspaceLayout workspace;
  const Tensor weights = centred_weights(view_of(*request.inputs[1].constant, conv.weights), cache);
  const DepthwiseRows rows(machine, in_floats, {weights, {}}, cache, workspace);
  const auto offsets = workspace.add<int32_t>(width);
  const auto factors = workspace.add<float>(width);
  const auto rings =
      workspace.add<float>(checked_multiply(ring_rows, row_floats), machine.threads());
  const auto sums = workspace.add<float>(conv.x.output * width, machine.threads());
  const ChannelFormat format(request, conv.activation);
  const ByteFormat input_format = byte_format(request.input(0));
  // A band converts a few rows that its neighbour does too, so there are no more than are needed.
  const int64_t bands = std::min(ceil_div(machine.threads(), conv.batch), conv.y.output);

  const auto run = [=, &machine](const Call& call) {
    const IntegerKernels& kernels = machine.integer_kernels;
    format.fill(call, 0, channels, offsets.in(call.workspace), factors.in(call.workspace));
    machine.pool.parallel_for(conv.batch * bands, [&](int64_t task, int worker) {
      const int64_t image = task / bands;
      std::array<int64_t, longest_ring> held{};  // the row of the input in each place of the ring
      held.fill(-1);
      const auto converted = [&](int64_t y) -> const float* {
        float* row = rings.in(call.workspace, worker) + y % ring_rows * row_floats;
        if (std::exchange(held[y % ring_rows], y) != y) {
          kernels.centre({conv.x.input, channels, conv.input.pixels(call.inputs[0], image, y, 0),
                          input_format, row});
        }
        return row;
      };
      float* row_sums = sums.in(call.workspace, worker);
      const int64_t end = (task % bands + 1) * conv.y.output / bands;
      for (int64_t y = task % bands * conv.y.output / bands; y < end; ++y) {
        rows.run({.y = y, .input = converted, .output = {row_sums, 0, width}}, call.workspace,
                 worker);
        kernels.store({conv.x.output,
                       channels,
                       row_sums,
                       {offsets.in(call.workspace), factors.in(call.workspace), format.store()},
                       conv.output.pixels(call.outputs[0] + conv.output_start, image, y, 0)});
      }
    });
  };
  // The cache keeps the centred weights beside their packed form.
  return {run, workspace.bytes()};
}

}  // namespace tilewise::cpu
