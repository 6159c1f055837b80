// Any convolution, with one work-item for each output. It suits groups too narrow to fill a tile of
// the GEMM, and needs no local memory. The weights are packed as [depth][all output channels].
#include "opencl/conv/convolution_parameters.h"
#include "opencl/kernels/activation.clh"

/// The sum over the channels of one pixel, whose weights are a column of the packed matrix.
INLINE float dot_channels(const DirectParameters* p, Floats pixel, global const float* weights) {
  const int channels = p->conv.channels.value;
  const int step = p->conv.weight_stride;
  float sum = 0;
  if (p->input_has_quads && begins_vector(pixel, 4)) {
#pragma unroll 4
    for (int c = 0; c < channels; c += 4, weights += 4 * step) {
      const float4 four = load_quad(pixel, c);
      sum = MULTIPLY_ADD(four.s0, weights[0 * step], sum);
      sum = MULTIPLY_ADD(four.s1, weights[1 * step], sum);
      sum = MULTIPLY_ADD(four.s2, weights[2 * step], sum);
      sum = MULTIPLY_ADD(four.s3, weights[3 * step], sum);
    }
    return sum;
  }
  ROLLED for (int c = 0; c < channels; ++c) {
    sum = MULTIPLY_ADD(load(pixel, c * p->conv.input.channel), weights[c * step], sum);
  }
  return sum;
}

kernel void direct(const DirectParameters p, IN(input), IN(weights), OUT(output), IN(residual),
                   IN(bias), IN(parts) OVERFLOW_FLAG) {
  OPEN_FLOATS(input, 0);
  OPEN(const float, weights);
  OPEN_FLOATS(output, 2);
  OPEN_FLOATS(residual, 3);
  OPEN_FLOATS(bias, 4);
  OPEN(const Part, parts);
  const Convolution* conv = &p.conv;

  int group = get_group_id(0);
  const int part_index = take(&group, conv->parts);
  Part part = conv->only_part;
  if (conv->parts.value > 1) part = parts[part_index];
  int image = group * get_local_size(0) + get_local_id(0);
  const int column = take(&image, p.all_columns);
  const int x = take(&image, part.width);
  const int y = take(&image, part.height);
  if (image >= conv->images) return;

  const int channels = conv->channels.value;
  const int first_channel = quotient(column, p.group_columns) * channels;
  const int taps = quotient(part.depth, conv->channels);
  float sum = 0;
  for (int tap = 0; tap < taps; ++tap) {
    int tap_y = tap;
    const int tap_x = take(&tap_y, part.kernel_width);
    const int from_y = y * conv->stride.y - part.pad.y + tap_y * conv->dilation.y;
    const int from_x = x * conv->stride.x - part.pad.x + tap_x * conv->dilation.x;
    if (!is_within(from_y, conv->size.y) || !is_within(from_x, conv->size.x)) continue;
    const Floats pixel =
        advanced(input, offset_of(conv->input, image, first_channel, from_y, from_x));
    global const float* line = weights + (part.first_depth + tap * channels) * conv->weight_stride;
    sum += dot_channels(&p, pixel, line + column);
  }

  const int to_y = y * conv->output_step.y + part.first_output.y;
  const int to_x = x * conv->output_step.x + part.first_output.x;
  if (conv->epilogue.has_bias) sum += load(bias, column);
  if (conv->epilogue.has_residual) {
    sum += load(residual, offset_of(conv->residual, image, column, to_y, to_x));
  }
  store(output, offset_of(conv->output, image, column, to_y, to_x),
        activate(sum, conv->epilogue.activation));
}
