#include "opencl/conv/convolution.h"

#include "opencl/conv/weights.h"

namespace tilewise::opencl {
namespace {

/// `weights` is [groups, outputs, inputs, kh, kw].
Part part_of(const Phase& y, const Phase& x, const View& weights) {
  const TensorInfo& w = weights.info;
  return {
      y,
      x,
      weights.offset,
      {{w.shape[3], {w.strides[3]}}, {w.shape[4], {w.strides[4]}}, {w.shape[2], {w.strides[2]}}}};
}

/// All but its parts. `weights` is as above.
Convolution of_images(const Request& request, const TensorInfo& weights) {
  const TensorInfo& output = request.output();
  Convolution conv{.images = output.shape[0],
                   .channels = weights.shape[2],
                   .columns = weights.shape[1],
                   .output_size = {output.shape[2], output.shape[3]},
                   .weight_column_stride = weights.strides[1],
                   .input_strides = image_strides(request.input(0)),
                   .output_strides = image_strides(output)};
  if (request.fusion.residual) conv.residual_strides = image_strides(request.inputs.back().info);
  conv.batches = {{weights.shape[0],
                   {conv.channels * conv.input_strides.channel, weights.strides[0],
                    conv.columns * conv.output_strides.channel,
                    conv.columns * conv.residual_strides.channel, conv.columns}}};
  return conv;
}

std::optional<Convolution> describe(const Conv2d& op, const Request& request) {
  const Dims& w = request.input(1).shape;
  const auto [y, x] = window_of(op, request.input(0).shape, w);
  const TensorInfo grouped =
      reshaped(request.input(1), {op.groups, w[0] / op.groups, w[1], w[2], w[3]}).value();
  Convolution conv = of_images(request, grouped);
  conv.parts = {part_of({y}, {x}, {grouped})};
  return conv;
}

std::optional<Convolution> describe(const Deconv2d& op, const Request& request) {
  const TensorInfo& weights = request.input(1);
  const Window2d window = window_of(op, request.input(0).shape, weights.shape);
  if (!has_few_phases(window)) return std::nullopt;
  Convolution conv = of_images(request, phase_weights(op, weights, {}, {}).info);
  for (int64_t row = 0; row < phase_count(window.y); ++row) {
    const Phase y = phase_of(window.y, row);
    for (int64_t column = 0; column < phase_count(window.x); ++column) {
      const Phase x = phase_of(window.x, column);
      conv.parts.push_back(part_of(y, x, phase_weights(op, weights, y, x)));
    }
  }
  return conv;
}

/// Leading axes along which `b` stays the same are more rows, which makes for fuller tiles.
std::optional<Convolution> describe(const MatMul& /*op*/, const Request& request) {
  const TensorInfo& output = request.output();
  const int last = output.rank() - 1;
  const auto strides_of = [&](const TensorInfo& matrices) {
    Dims shape = output.shape;
    std::copy(matrices.shape.end() - 2, matrices.shape.end(), shape.end() - 2);
    return broadcast_to(matrices, shape).strides;
  };
  const Dims a = strides_of(request.input(0));
  const Dims b = strides_of(request.input(1));
  const Dims added =
      request.fusion.residual ? request.inputs.back().info.strides : Dims::filled(output.rank(), 0);

  Convolution conv{.channels = request.input(0).shape.back(),
                   .columns = output.shape.back(),
                   .weight_column_stride = b[last]};
  Loops rows;
  for (int axis = 0; axis < last; ++axis) {
    const int64_t weight_step = axis == last - 1 ? 0 : b[axis];
    const Loop loop{output.shape[axis], {a[axis], weight_step, output.strides[axis], added[axis]}};
    (weight_step == 0 ? rows : conv.batches).push_back(loop);
  }
  // Three loops of rows pass for images, rows and columns of pixels. Any others join the batch.
  rows = merged(rows);
  while (rows.size() < 3) rows.insert(rows.begin(), Loop{});
  conv.batches.insert(conv.batches.end(), rows.begin(), rows.end() - 3);
  rows.erase(rows.begin(), rows.end() - 3);
  const auto as_image = [&](int tensor, int64_t channel) {
    return abi::Strides{narrow(rows[0].strides[tensor]), narrow(channel),
                        narrow(rows[1].strides[tensor]), narrow(rows[2].strides[tensor])};
  };
  conv.images = rows[0].size;
  conv.output_size = {rows[1].size, rows[2].size};
  conv.parts = {pointwise(rows[1].size, rows[2].size)};
  conv.parts[0].weight_rows = {{conv.channels, {b[last - 1]}}};
  conv.input_strides = as_image(abi::of_input, a[last]);
  conv.output_strides = as_image(abi::of_output, output.strides[last]);
  conv.residual_strides = as_image(abi::of_residual, added[last]);
  return conv;
}

bool has_vectors(const Convolution& conv, const abi::Strides& strides, int64_t channels,
                 Size2d size, int width) {
  const auto is_whole = [&](int64_t count, int step) { return count == 1 || step % width == 0; };
  return strides.channel == 1 && channels % width == 0 && is_whole(conv.images, strides.image) &&
         is_whole(size.height, strides.row) && is_whole(size.width, strides.pixel);
}

abi::Part part_argument(const Part& part, int64_t depth, int64_t first_depth) {
  const Window& y = part.y.window;
  const Window& x = part.x.window;
  return {.height = divisor(y.output),
          .width = divisor(x.output),
          .kernel_width = divisor(x.kernel),
          .depth = narrow(depth),
          .first_depth = narrow(first_depth),
          .pad = point(y.pad_before, x.pad_before),
          .first_output = point(part.y.first_output, part.x.first_output)};
}

}  // namespace

bool input_has_vectors(const Convolution& conv, int width) {
  const Size2d size{conv.parts[0].y.window.input, conv.parts[0].x.window.input};
  return has_vectors(conv, conv.input_strides, conv.channels, size, width);
}

bool output_has_quads(const Convolution& conv) {
  const auto has_quads = [&](const abi::Strides& strides) {
    return has_vectors(conv, strides, conv.columns, conv.output_size, 4);
  };
  return has_quads(conv.output_strides) && (!conv.residual || has_quads(conv.residual_strides));
}

bool is_in_channel_quads(const TensorInfo& image) {
  const auto loop = [&](int axis) { return Loop{image.shape[axis], {image.strides[axis]}}; };
  return is_kernel_float(image.type) && has_quads({loop(0), loop(2), loop(3)}, loop(1), 0);
}

Part pointwise(int64_t height, int64_t width) {
  return {{{.input = height, .output = height}}, {{.input = width, .output = width}}};
}

std::optional<Convolution> convolution_of(const Gpu& gpu, const Request& request) {
  const auto of_operator = [&](const auto& op) -> std::optional<Convolution> {
    if constexpr (requires { describe(op, request); }) {
      std::optional<Convolution> conv = describe(op, request);
      if (conv) conv->activation = op.activation;
      return conv;
    }
    return std::nullopt;
  };
  std::optional<Convolution> conv = std::visit(of_operator, request.op);
  if (!conv) return std::nullopt;
  conv->has_constant_weights = request.inputs[1].constant.has_value();
  if (!can_pack(gpu, *conv, gemm_weight_elements(*conv))) return std::nullopt;
  for (const Part& part : conv->parts) {
    if (!can_index({part.y.window, part.x.window})) return std::nullopt;
  }
  conv->input_type = request.input(0).type;
  conv->output_type = request.output().type;
  // Shallow sums, such as those of coordinates, need all their digits and have little to gain.
  constexpr int64_t least_split_depth = 32;
  conv->allows_split_products = gpu.split_products && request.has_trained_weights &&
                                conv->has_constant_weights && conv->factor_type() == DType::f32 &&
                                conv->depth_of(conv->parts[0]) >= least_split_depth;
  // A sum that overflowed on its way could not be told from an infinite input, and reported.
  conv->allows_half_sums = gpu.may_sum_halves && gpu.limits.half_arithmetic != 0 &&
                           request.has_trained_weights && !request.reports_overflow &&
                           conv->input_type == DType::f16 && conv->output_type == DType::f16;
  conv->residual.type = conv->output_type;  // so that one program serves with and without it
  if (request.operand_count() > 2) conv->bias = Slot::input(2);
  if (request.fusion.residual) conv->residual = Slot::input(request.inputs.size() - 1);
  return conv;
}

ConvArguments arguments_of(const Launches& launches, const Convolution& conv, int64_t weight_stride,
                           int64_t depth_step) {
  std::vector<abi::Part> parts;
  int64_t first_depth = 0;
  for (const Part& part : conv.parts) {
    parts.push_back(part_argument(part, conv.depth_of(part), first_depth));
    first_depth += round_up(conv.depth_of(part), depth_step);
  }
  const Phase& y = conv.parts[0].y;
  const Phase& x = conv.parts[0].x;
  return {{.images = narrow(conv.images),
           .channels = divisor(conv.channels),
           .columns = narrow(conv.columns),
           .weight_stride = narrow(weight_stride),
           .size = point(y.window.input, x.window.input),
           .stride = point(y.window.stride, x.window.stride),
           .dilation = point(y.window.dilation, x.window.dilation),
           .output_step = point(y.output_step, x.output_step),
           .input = conv.input_strides,
           .output = conv.output_strides,
           .residual = conv.residual_strides,
           .parts = divisor(std::ssize(parts)),
           .only_part = parts[0],
           .epilogue = conv.epilogue()},
          parts.size() > 1 ? launches.table(parts) : Slot{}};
}

}  // namespace tilewise::opencl
