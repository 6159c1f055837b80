// The first half of squeeze-and-excite: the mean and the first product, in parts. The weights are
// [channel][hidden].
#include "opencl/conv/squeeze_excite.clh"

kernel void squeeze(const SqueezeExciteParameters p, IN(input), IN(weights),
                    OUT(partials) OVERFLOW_FLAG) {
  local float4 sums[max_group_size];
  OPEN_FLOATS(input, 0);
  OPEN(const float, weights);
  OPEN(float, partials);
  const Share share = my_share(&p);

  float4 sum = 0;
  for (int pixel = share.first_pixel; pixel < share.end_pixel;
       pixel += per_item * share.pixel_step) {
    float4 values[per_item];
    load_pixels(values, &p, input, share, pixel);
    float4 few = 0;
    UNROLLED for (int i = 0; i < per_item; ++i) {
      few += pixel + i * share.pixel_step < share.end_pixel ? values[i] : 0;
    }
    sum += few;
  }
  store_partial_products(sum * divide(1, p.pixels), p.block_quads.value, share.channels,
                         weights + share.first_channel * p.hidden, p.hidden, partials, sums);
}
