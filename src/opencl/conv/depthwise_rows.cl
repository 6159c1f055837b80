// Depthwise convolution with a large kernel on a small image, where a work-item of depthwise.cl
// would wait for one row of loads after another. Here each row of taps has a work-item of its own.
// A work-group computes row_pixels neighbouring pixels of row_channels channels.
#include "opencl/conv/block.clh"

#define INPUT_COLUMNS ((row_pixels - 1) * STRIDE + TAPS)

kernel __attribute__((reqd_work_group_size(row_pixels * row_channels, 1, 1))) void depthwise_rows(
    const DepthwiseRowsParameters p, IN(input), IN(weights), OUT(output), IN(residual),
    IN(bias) OVERFLOW_FLAG) {
  local float row_sums[TAPS * row_pixels * row_channels];
  OPEN_FLOATS(input, 0);
  OPEN(const float, weights);
  OPEN_FLOATS(output, 2);
  OPEN_FLOATS(residual, 3);
  OPEN_FLOATS(bias, 4);
  const Convolution* conv = &p.conv;
  const Part* part = &conv->only_part;

  // A work-item's slice is first its row of taps, and then its pixel.
  const int lane = (uint)get_local_id(0) % row_channels;
  const int slice = (uint)get_local_id(0) / row_channels;
  int image = get_group_id(0);
  const int wanted_channel = take(&image, p.channel_blocks) * row_channels + lane;
  const int channel = min(wanted_channel, p.channels - 1);
  const int left = take(&image, p.blocks_across) * row_pixels;
  const int y = take(&image, part->height);
  const int x = left + slice;
  const bool exists = wanted_channel < p.channels && x < part->width.value;
  const float shift = load_if(conv->epilogue.has_bias, bias, channel);
  const float added = load_if(conv->epilogue.has_residual && exists, residual,
                              offset_of(conv->residual, image, channel, y, x));

  if (slice < TAPS) {
    const Block from = {image, channel, {y * STRIDE - part->pad.y, left * STRIDE - part->pad.x}};
    float taps[TAPS];
    UNROLLED for (int i = 0; i < TAPS; ++i) {
      taps[i] = weights[(slice * TAPS + i) * p.channels + channel];
    }
    float line[INPUT_COLUMNS];
    UNROLLED for (int i = 0; i < INPUT_COLUMNS; ++i) {
      line[i] = load_pixel(input, conv->input, conv->size, from, slice, i);
    }
    UNROLLED for (int pixel = 0; pixel < row_pixels; ++pixel) {
      float sum = 0;
      UNROLLED for (int i = 0; i < TAPS; ++i) {
        sum = MULTIPLY_ADD(line[pixel * STRIDE + i], taps[i], sum);
      }
      row_sums[(slice * row_pixels + pixel) * row_channels + lane] = sum;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  float sum = 0;
  UNROLLED for (int row = 0; row < TAPS; ++row) {
    sum += row_sums[(row * row_pixels + slice) * row_channels + lane];
  }
  const float result = activate(sum + shift + added, conv->epilogue.activation);
  if (exists) store(output, offset_of(conv->output, image, channel, y, x), result);
}
