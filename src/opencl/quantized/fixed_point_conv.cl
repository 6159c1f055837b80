// Convolution and deconvolution of int16, with a work-item and a 64-bit sum for each output.
#include "opencl/quantized/rescale.clh"

/// The input along one axis that a tap brings to an output, or -1 if there is none.
INLINE int source_of(FixedPointAxis axis, bool is_transposed, int out, int tap) {
  const int reach = tap * axis.dilation - axis.pad_before;
  int place = is_transposed ? out - reach : out * axis.stride.value + reach;
  if (is_transposed && (place < 0 || take(&place, axis.stride) != 0)) return -1;
  return is_within(place, axis.input) ? place : -1;
}

kernel void fixed_point_conv(const FixedPointConvParameters p, OUT(output), IN(input), IN(weights),
                             IN(bias)) {
  OPEN(short, output);
  OPEN(const short, input);
  OPEN(const short, weights);
  OPEN(const uchar, bias);
  if (get_global_id(0) >= p.elements.count) return;
  const Offsets at = offsets_at(&p.elements, get_global_id(0));
  int group = at.of[2];
  const int member = take(&group, p.group_outputs);
  const int image = at.of[1] + group * p.group_inputs * p.channel_stride;
  const int filter = group * p.group_stride + member * p.output_stride;

  long sum = 0;
  if (p.has_bias) sum = load_integer(bias, at.of[2] * p.bias_stride, p.bias) * (1L << p.bias_shift);
  for (int i = 0; i < p.y.taps; ++i) {
    const int row = source_of(p.y, p.is_transposed, at.of[3], i);
    if (row < 0) continue;
    for (int j = 0; j < p.x.taps; ++j) {
      const int column = source_of(p.x, p.is_transposed, at.of[4], j);
      if (column < 0) continue;
      const int pixel = image + row * p.y.input_stride + column * p.x.input_stride;
      const int tap = filter + i * p.y.weight_stride + j * p.x.weight_stride;
      for (int c = 0; c < p.group_inputs; ++c) {
        sum += input[pixel + c * p.channel_stride] * weights[tap + c * p.input_stride];
      }
    }
  }
  output[at.of[0]] = rescaled(sum, p.rescaling);
}
