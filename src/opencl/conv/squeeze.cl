// The first half of squeeze-and-excite. The mean and the first product are both linear, so each
// work-group takes its own part of the mean through the product. The weights are [channel][hidden].
#include "opencl/conv/squeeze_excite.clh"

kernel void squeeze(const SqueezeExciteParameters p, IN(input), IN(weights),
                    OUT(partials) OVERFLOW_FLAG) {
  local float4 sums[max_group_size];
  OPEN_FLOATS(input, 0);
  OPEN(const float, weights);
  OPEN(float, partials);
  const Share share = my_share(&p);
  const int id = get_local_id(0);
  const int group_size = get_local_size(0);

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
  sums[id] = sum * divide(1, p.pixels);
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int left = group_size / 2; left >= p.block_quads.value; left /= 2) {
    if (id < left) sums[id] += sums[id + left];
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  local const float* means = (local const float*)sums;
  for (int unit = id; unit < p.hidden; unit += group_size) {
    global const float* column = weights + share.first_channel * p.hidden + unit;
    partials[get_group_id(0) * p.hidden + unit] =
        dot_product(column, p.hidden, means, share.channels);
  }
}
