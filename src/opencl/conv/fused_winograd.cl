// F(2 x 2, 3 x 3) in one launch. With few channels, the transformed tiles of the three launches
// take longer to pass through memory than to multiply. Here they stay in local memory.
//
// A work-group has fused_tiles tiles and fused_columns output channels. For each few input
// channels, a work-item transforms one channel of one tile, and then multiplies for one element:
// 8 tiles by 8 output channels. At the end it finishes one output channel of four tiles.
#include "opencl/conv/winograd.clh"
#include "opencl/conv/winograd_guard.clh"

#define POINTS 4
#define ELEMENTS (POINTS * POINTS)
#define ITEMS (fused_tiles * fused_depth)
// Transformed inputs are [element][channel][tile], with a gap that keeps the channels in other
// banks.
#define LINE (fused_tiles + 4)

/// M v Mᵀ, for a matrix of that many rows.
INLINE void transform(const float matrix[][POINTS], int rows, const float* values, float* results) {
  float halfway[ELEMENTS];
  UNROLLED for (int i = 0; i < POINTS * rows; ++i) {
    halfway[i] = dot_row(matrix[i % rows], values + i / rows * POINTS, POINTS, 1);
  }
  UNROLLED for (int i = 0; i < rows * rows; ++i) {
    results[i] = dot_row(matrix[i / rows], halfway + i % rows, POINTS, rows);
  }
}

/// Where the inputs of a tile begin. Tiles past the last repeat it.
INLINE Block inputs_of(const FusedWinogradParameters* p, int tile, int channel) {
  const Point pad = p->conv.only_part.pad;
  const Block block =
      block_of(&p->tiles, (Point){TILE_Y, TILE_X}, min(tile, p->tiles.stored.count - 1), channel);
  return (Block){block.image, channel, {block.corner.y - pad.y, block.corner.x - pad.x}};
}

/// What the test of winograd/guard.h needs of some channels of a tile.
typedef struct {
  float energy;
  float largest;
  float4 peak_energies;  ///< in each output's window
} Evidence;

INLINE void add_evidence(Evidence* evidence, const float* values, float gain) {
  Magnitudes found;
  measure(&found, values);
  const float4 peaks = {found.peaks[0][0], found.peaks[0][1], found.peaks[1][0], found.peaks[1][1]};
  evidence->energy += found.squares * gain;
  evidence->largest = fmax(evidence->largest, fmax(fmax(peaks.x, peaks.y), fmax(peaks.z, peaks.w)));
  evidence->peak_energies = fmax(evidence->peak_energies, peaks * peaks * gain);
}

/// `found` has two quads for each of the tile's work-items.
INLINE bool is_safe_tile(const FusedWinogradParameters* p, int tile, local const float4* found) {
  Evidence all = {0, 0, (float4)0};
  for (int i = 0; i < fused_depth; ++i) {
    all.energy += found[2 * i].x;
    all.largest = fmax(all.largest, found[2 * i].y);
    all.peak_energies = fmax(all.peak_energies, found[2 * i + 1]);
  }
  if (all.energy < p->guard.least_energy) return all.largest == 0;
  const Point corner = block_of(&p->tiles, (Point){TILE_Y, TILE_X}, tile, 0).corner;
  const int4 exists = (corner.y + (int4)(0, 0, 1, 1) < p->conv.only_part.height.value) &
                      (corner.x + (int4)(0, 1, 0, 1) < p->conv.only_part.width.value);
  const float least = all.energy * p->guard.least_share / (ELEMENTS * p->conv.channels.value);
  return all.energy <= p->guard.most_energy && !any(exists & (all.peak_energies <= least));
}

/// For an unsafe tile. `weights` are those of one output channel, as the GEMM has them.
INLINE float4 convolve_directly(Floats input, Strides strides, Point size, Block inputs,
                                int channels, global const float* weights, int stride) {
  float4 total = 0;
  ROLLED for (int tap = 0; tap < 9; ++tap) {
    const int y = tap / 3;
    const int x = tap % 3;
    float4 sums = 0;
    ROLLED for (inputs.channel = 0; inputs.channel < channels; ++inputs.channel) {
      const float4 values = {load_pixel(input, strides, size, inputs, y, x),
                             load_pixel(input, strides, size, inputs, y, x + 1),
                             load_pixel(input, strides, size, inputs, y + 1, x),
                             load_pixel(input, strides, size, inputs, y + 1, x + 1)};
      sums =
          MULTIPLY_ADD(values, (float4)weights[(tap * channels + inputs.channel) * stride], sums);
    }
    total += sums;
  }
  return total;
}

/// One channel of a tile's inputs, and that channel's gain.
typedef struct {
  float values[ELEMENTS];
  float gain;
} Patch;

/// Zeros, past the last channel.
INLINE void load_patch(Patch* patch, const Convolution* conv, Floats input, Block inputs,
                       global const float* gains) {
  const bool exists = inputs.channel < conv->channels.value;
  const Point size = {exists ? conv->size.y : 0, conv->size.x};
  UNROLLED for (int i = 0; i < ELEMENTS; ++i) {
    patch->values[i] = load_pixel(input, conv->input, size, inputs, i / POINTS, i % POINTS);
  }
  patch->gain = exists ? gains[inputs.channel] : 1;
}

/// Of a work-item's tiles, the first four and the last four are neighbours. So are its columns.
INLINE void multiply(float4 sums[8][2], local const float4* inputs, float4 factors[][2]) {
  UNROLLED for (int channel = 0; channel < fused_depth; ++channel) {
    float tiles[8];
    spread(inputs[channel * LINE / 4], tiles);
    spread(inputs[channel * LINE / 4 + fused_tiles / 8], tiles + 4);
    UNROLLED for (int i = 0; i < 16; ++i) {
      sums[i / 2][i % 2] =
          MULTIPLY_ADD((float4)tiles[i / 2], factors[channel][i % 2], sums[i / 2][i % 2]);
    }
  }
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void fused_winograd(
    const FusedWinogradParameters p, IN(input), IN(filters), OUT(output), IN(residual), IN(bias),
    IN(weights), IN(gains) OVERFLOW_FLAG) {
  local float4 memory[ELEMENTS * fused_depth * LINE / 4];
  local int verdicts[fused_tiles];
  local float* floats = (local float*)memory;
  OPEN_FLOATS(input, 0);
  OPEN(const float, filters);
  OPEN_FLOATS(output, 2);
  OPEN_FLOATS(residual, 3);
  OPEN_FLOATS(bias, 4);
  OPEN(const float, weights);
  OPEN(const float, gains);
  const float input_matrix[POINTS][POINTS] = INPUT_MATRIX;
  const float output_matrix[TILE_X][POINTS] = OUTPUT_MATRIX;
  const Convolution* conv = &p.conv;
  const int channels = conv->channels.value;
  const int stride = conv->weight_stride;
  const uint item = get_local_id(0);
  int group = get_group_id(0);
  const int first_column = take(&group, p.column_tiles) * fused_columns;
  const int first_tile = group * fused_tiles;

  const int element = item / 16;
  const int down = item / 4 % 4;
  const int across = item % 4;
  const int2 columns =
      min(first_column + 4 * across + (int2)(0, fused_columns / 2), (int2)(stride - 4));
  Block inputs = inputs_of(&p, first_tile + item / fused_depth, item % fused_depth);
  Evidence evidence = {0, 0, (float4)0};
  float4 sums[8][2] = {{0}};
  Patch patch;
  load_patch(&patch, conv, input, inputs, gains);
  ROLLED for (int k = 0; k < channels; k += fused_depth) {
    // The filters are on their way during the transform, and the next patch during the products.
    float4 factors[fused_depth][2];
    UNROLLED for (int channel = 0; channel < fused_depth; ++channel) {
      global const float* row = filters + element * p.filter_stride + (k + channel) * stride;
      factors[channel][0] = *(global const float4*)(row + columns.x);
      factors[channel][1] = *(global const float4*)(row + columns.y);
    }
    add_evidence(&evidence, patch.values, patch.gain);
    float values[ELEMENTS];
    transform(input_matrix, POINTS, patch.values, values);
    inputs.channel += fused_depth;
    load_patch(&patch, conv, input, inputs, gains);
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLLED for (int i = 0; i < ELEMENTS; ++i) {
      floats[(i * fused_depth + item % fused_depth) * LINE + item / fused_depth] = values[i];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    multiply(sums, memory + element * (fused_depth * LINE / 4) + down, factors);
  }

  barrier(CLK_LOCAL_MEM_FENCE);
  memory[2 * item] = (float4)(evidence.energy, evidence.largest, 0, 0);
  memory[2 * item + 1] = evidence.peak_energies;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (item < fused_tiles) {
    verdicts[item] = is_safe_tile(&p, first_tile + item, memory + 2 * fused_depth * item);
  }

  // The products pass through local memory eight tiles at a time, as [element][tile][column].
  const Point size = {conv->only_part.height.value, conv->only_part.width.value};
  const Destination to = {size,           output, conv->output,  residual,
                          conv->residual, bias,   conv->epilogue};
  const int column = first_column + item % fused_columns;
  const int place = item / fused_columns;
  UNROLLED for (int turn = 0; turn < 4; ++turn) {
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLLED for (int i = 0; i < 4; ++i) {
      memory[(element * 8 + i / 2 * 4 + down) * (fused_columns / 4) + i % 2 * 4 + across] =
          sums[2 * turn + i / 2][i % 2];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const int own = 2 * turn + place / 4;
    const int in_group = own / 4 * (fused_tiles / 2) + place % 4 * 4 + own % 4;
    const int tile = first_tile + in_group;
    if (tile >= p.tiles.stored.count || column >= conv->columns) continue;
    float results[ELEMENTS];
    UNROLLED for (int i = 0; i < ELEMENTS; ++i) results[i] = floats[i * ITEMS + item];
    transform(output_matrix, TILE_X, results, results);
    if (!verdicts[in_group]) {
      spread(convolve_directly(input, conv->input, conv->size, inputs_of(&p, tile, 0), channels,
                               weights + column, stride),
             results);
    }
    store_block(results, TILE_Y, TILE_X, block_of(&p.tiles, (Point){TILE_Y, TILE_X}, tile, column),
                &to);
  }
}
