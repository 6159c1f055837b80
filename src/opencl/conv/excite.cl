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

  // Several work-items share the parts of each hidden unit, if there are few units.
  global const float* parts = partials + share.image * p.parts * p.hidden;
  for (int i = id; i < p.teams * p.hidden; i += group_size) {
    const int unit = i % p.hidden;
    const int team = i / p.hidden;
    const int count = (p.parts - team + p.teams - 1) / p.teams;
    float sum = load_if(p.of_hidden.has_bias && team == 0, hidden_bias, unit);
    ROLLED for (int first = 0; first < count; first += column_batch) {
      float values[column_batch];
      load_batch(values, parts + i, p.teams * p.hidden, first, count);
      UNROLLED for (int j = 0; j < column_batch; ++j) sum += values[j];
    }
    hidden[i] = sum;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int unit = id; unit < p.hidden; unit += group_size) {
    float sum = 0;
    for (int team = 0; team < p.teams; ++team) sum += hidden[team * p.hidden + unit];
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
