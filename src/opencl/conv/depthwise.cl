// Depthwise convolution with a TAPS x TAPS kernel and a stride of STRIDE. A work-item computes ROWS
// x COLUMNS pixels, and reads each input of theirs once. The weights are packed as [tap][channel].
#include "opencl/conv/block.clh"

#define INPUT_ROWS ((ROWS - 1) * STRIDE + TAPS)
#define INPUT_COLUMNS ((COLUMNS - 1) * STRIDE + TAPS)

kernel void depthwise(const DepthwiseParameters p, IN(input), IN(weights), OUT(output),
                      IN(residual), IN(bias) OVERFLOW_FLAG) {
  OPEN_FLOATS(input, 0);
  OPEN(const float, weights);
  OPEN_FLOATS(output, 2);
  OPEN_FLOATS(residual, 3);
  OPEN_FLOATS(bias, 4);
  const Convolution* conv = &p.conv;
  const Part* part = &conv->only_part;

  int index = get_global_id(0);
  if (index >= p.count) return;
  const int channel = take(&index, p.channels);
  const int left = take(&index, p.blocks_across) * COLUMNS;
  const int top = take(&index, p.blocks_down) * ROWS;
  const Block from = {index, channel, {top * STRIDE - part->pad.y, left * STRIDE - part->pad.x}};

  float taps[TAPS * TAPS];
  UNROLLED for (int i = 0; i < TAPS * TAPS; ++i) taps[i] = weights[i * p.channels.value + channel];
  float sums[ROWS * COLUMNS] = {0};
  UNROLLED for (int y = 0; y < INPUT_ROWS; ++y) {
    float line[INPUT_COLUMNS];
    UNROLLED for (int x = 0; x < INPUT_COLUMNS; ++x) {
      line[x] = load_pixel(input, conv->input, conv->size, from, y, x);
    }
    UNROLLED for (int i = 0; i < ROWS * COLUMNS; ++i) {
      const int tap_y = y - i / COLUMNS * STRIDE;
      if (!is_within(tap_y, TAPS)) continue;
      UNROLLED for (int tap_x = 0; tap_x < TAPS; ++tap_x) {
        sums[i] =
            MULTIPLY_ADD(line[i % COLUMNS * STRIDE + tap_x], taps[tap_y * TAPS + tap_x], sums[i]);
      }
    }
  }

  const Point size = {part->height.value, part->width.value};
  const Destination to = {size,           output, conv->output,  residual,
                          conv->residual, bias,   conv->epilogue};
  store_block(sums, ROWS, COLUMNS, (Block){index, channel, {top, left}}, &to);
}
