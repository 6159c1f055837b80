// The second half of squeeze-and-excite. Each work-group adds up its image's partial products,
// works out the gates of its own channels, and scales its pixels. The weights are
// [hidden][channel].
#include "opencl/conv/squeeze_excite.clh"

kernel void excite(const SqueezeExciteParameters p, IN(input), OUT(output), IN(hidden_bias),
                   IN(gate_bias), IN(weights), IN(partials) OVERFLOW_FLAG) {
  local float hidden[most_hidden_units];
  local float gates[4 * most_block_quads];
  OPEN_FLOATS(input, 0);
  OPEN_FLOATS(output, 1);
  OPEN_FLOATS(hidden_bias, 2);
  OPEN_FLOATS(gate_bias, 3);
  OPEN(const float, weights);
  OPEN(const float, partials);
  const Share share = my_share(&p);
  const int id = get_local_id(0);
  const int group_size = get_local_size(0);

  const int parts = p.blocks.value * p.slices.value;
  for (int unit = id; unit < p.hidden; unit += group_size) {
    global const float* column = partials + share.image * parts * p.hidden + unit;
    float sum = load_if(p.of_hidden.has_bias, hidden_bias, unit);
    ROLLED for (int first = 0; first < parts; first += column_batch) {
      float values[column_batch];
      load_batch(values, column, p.hidden, first, parts);
      UNROLLED for (int i = 0; i < column_batch; ++i) sum += values[i];
    }
    hidden[unit] = activate(sum, p.of_hidden.activation);
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  for (int i = id; i < share.channels; i += group_size) {
    const int channel = share.first_channel + i;
    const float bias = load_if(p.of_gates.has_bias, gate_bias, channel);
    const float sum = dot_product(weights + channel, p.channels, hidden, p.hidden);
    gates[i] = activate(sum + bias, p.of_gates.activation);
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  if (share.channel >= p.channels) return;
  const float4 gate = vload4(0, gates + (share.channel - share.first_channel));
  for (int first = share.first_pixel; first < share.end_pixel;
       first += per_item * share.pixel_step) {
    float4 values[per_item];
    load_pixels(values, &p, input, share, first);
    UNROLLED for (int i = 0; i < per_item; ++i) {
      const int pixel = first + i * share.pixel_step;
      if (pixel >= share.end_pixel) break;
      const int offset = offset_in(&p, p.output, share, pixel);
      if (begins_vector(output, 4)) {
        store_quad(output, offset, gate * values[i]);
      } else {
        store_unaligned_quad(output, offset, gate * values[i]);
      }
    }
  }
}
