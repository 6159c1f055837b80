// From an image to a network's input, with a work-item for each pixel: see ops/vision.h. Each table
// has the entries of the rows, and then those of the columns.
#include "opencl/vision/image.clh"

/// Red, green and blue: see ops/frame.h.
INLINE float4 decoded(const YuvFrame* yuv, int luma, global const uchar* chroma, int y, int x) {
  const int pair = (y >> yuv->row_shift) * yuv->row_stride + x / 2 * yuv->pair_stride;
  const int u = chroma[pair + yuv->u] - 128;
  const int v = chroma[pair + yuv->v] - 128;
  const int grey = yuv->luma * max(luma - yuv->black, 0) + (1 << (yuv_fractional_bits - 1));
  const int4 tints =
      (int4)(yuv->red_v * v, yuv->green_u * u + yuv->green_v * v, yuv->blue_u * u, 0);
  return convert_float4(convert_uchar4_sat((grey + tints) >> (int)yuv_fractional_bits));
}

/// The channels of a pixel, and then finite numbers.
INLINE float4 channels_at(const PreprocessParameters* p, global const uchar* input,
                          global const uchar* chroma, int y, int x) {
  global const uchar* pixel = input + offset_in(&p->input, y, x, 0);
  if (p->is_yuv) return decoded(&p->yuv, pixel[0], chroma, y, x);
  const int channels = p->input.channels.value;
  const int next = p->input.channel_stride;
  return convert_float4((int4)((int)pixel[0], channels > 1 ? pixel[next] : 0,
                               channels > 2 ? pixel[2 * next] : 0,
                               channels > 3 ? pixel[3 * next] : 0));
}

kernel void preprocess(const PreprocessParameters p, OUT(output), IN(input), IN(chroma), IN(firsts),
                       IN(weights)) {
  OPEN(float, output);
  OPEN(const uchar, input);
  OPEN(const uchar, chroma);
  OPEN(const int, firsts);
  OPEN(const float, weights);
  int y = get_global_id(0);
  const int x = take(&y, p.output.width);
  if (y >= p.output.height) return;
  const int top = firsts[y];
  const int left = firsts[p.output.height + x];
  global const float* down = weights + y * p.taps.y;
  global const float* across = weights + p.output.height * p.taps.y + x * p.taps.x;

  float4 sum = 0;
  for (int i = 0; i < p.taps.y; ++i) {
    float4 line = 0;
    for (int j = 0; j < p.taps.x; ++j) {
      line = fma((float4)across[j], channels_at(&p, input, chroma, top + i, left + j), line);
    }
    sum = fma((float4)down[i], line, sum);
  }
  float4 mixed = vload4(0, p.shift);
  UNROLLED for (int c = 0; c < 4; ++c) {
    // Mesa 22 reads zeros if these are indexed one by one.
    mixed = fma(vload4(c, p.mix), (float4)clamp(sum.s0, 0.0f, 255.0f), mixed);
    sum = sum.s1230;
  }
  UNROLLED for (int k = 0; k < 4; ++k) {
    if (k < p.output.channels.value) output[offset_in(&p.output, y, x, k)] = mixed.s0;
    mixed = mixed.s1230;
  }
}
