// The implicit matrix product of gemm.cl, on bytes, for any device. While a step is multiplied, the
// next is on its way into registers. A work-item sums four neighbouring columns in ITEM_ROWS rows.
// Whoever fetches a chunk adds it to the sum of its line.
#include "opencl/quantized/byte_tile.clh"

#define ACROSS (COLUMNS / 4)
#define DOWN (ITEMS / ACROSS)
#define ITEM_ROWS (ROWS / DOWN)
#define FETCHES (LINES / FETCH_STEP)

/// The chunk from depth k on, with its bytes not yet flipped.
INLINE uint4 fetch_window(const Product* product, const Part* part, global const uchar* input,
                          Pixel pixel, int k, int width) {
  uint4 chunk = pad_word(product->input);
  if (width == 16) {
    int at;
    if (find_depth(&product->conv, part, pixel, k, &at)) chunk = *(global const uint4*)(input + at);
    return chunk;
  }
  ROLLED for (int first = k; first < k + 16; first += 4) {
    chunk = (uint4)(chunk.s123, fetch_word(product, part, input, pixel, first, width == 4));
  }
  return chunk;
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void quantized_gemm(
    const QuantizedGemmParameters p, IN(input), IN(weights), OUT(output), IN(bias), IN(scales),
    IN(parts), IN(residual)) {
  local uint4 lines[LINES][CHUNKS + 1];  // the spare chunk puts neighbours into different banks
  local uint line_sums[LINES];
  OPEN(const uchar, input);
  OPEN(const uchar, weights);
  OPEN(uchar, output);
  OPEN(const uint, bias);
  OPEN(const float, scales);
  OPEN(const Part, parts);
  OPEN(const uchar, residual);
  const Product* product = &p.product;
  const Convolution* conv = &product->conv;
  const ByteTile tile = my_tile(&p, parts);
  const uint item = get_local_id(0);
  for (uint line = item; line < LINES; line += ITEMS) line_sums[line] = 0;

  // The columns are dealt out to the lines such that neighbouring work-items multiply neighbouring
  // lines.
  const int first_line = item / CHUNKS;
  const int chunk = item % CHUNKS;
  Pixel pixels[INPUT_FETCHES];
  find_pixels(pixels, conv, &tile);
  int column_starts[WEIGHT_FETCHES];
  UNROLLED for (int i = 0; i < WEIGHT_FETCHES; ++i) {
    const int line = first_line + i * FETCH_STEP;
    column_starts[i] = start_of_column(conv, &tile, line % ACROSS * 4 + line / ACROSS);
  }
  global const uchar* source = input + tile.batch.of[of_input];
  const int width = vector_width(source, conv->input, conv->channels.value);

  const int down = item / ACROSS;
  const int across = item % ACROSS;
  uint4 fetched[FETCHES];
  uint fetched_sums[FETCHES] = {0};
  uint sums[ITEM_ROWS][4] = {{0}};
  // Each turn fetches the step at k, and multiplies the one before.
  for (int k = 0; k <= tile.depth; k += DEPTH) {
    if (k < tile.depth) {
      UNROLLED for (int i = 0; i < FETCHES; ++i) {
        const int first = k + chunk * 16;
        fetched[i] =
            i < INPUT_FETCHES
                ? fetch_window(product, &tile.part, source, pixels[i], first, width)
                : *(global const uint4*)(weights + column_starts[i - INPUT_FETCHES] + first);
      }
    }
    for (int c = 0; k > 0 && c < CHUNKS; ++c) {
      UNROLLED for (int i = 0; i < ITEM_ROWS; ++i) {
        const uint4 a = lines[down + i * DOWN][c];
        UNROLLED for (int j = 0; j < 4; ++j) {
          sums[i][j] = add_chunk(sums[i][j], a, lines[ROWS + across + j * ACROSS][c]);
        }
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLLED for (int i = 0; i < FETCHES; ++i) {
      const int line = first_line + i * FETCH_STEP;
      if (k < tile.depth) {
        const uint4 bytes = i < INPUT_FETCHES ? fetched[i] ^ product->input.flip : fetched[i];
        lines[line][chunk] = bytes;
        fetched_sums[i] = add_bytes(fetched_sums[i], bytes);
      } else {
        atomic_add(&line_sums[line], fetched_sums[i]);
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  const int column = tile.first_column + across * 4;
  if (column >= conv->columns) return;
  const Type type = product->store.type;
  global uchar* target = output + (long)tile.batch.of[of_output] * type.bytes;
  const Channels channels = channels_from(column, conv->columns, target, conv->output);
  Scaling scaling =
      scaling_of(product, bias, scales, tile.batch.of[of_bias] + column, channels.count);
  local const uint* of_columns = line_sums + ROWS + across;
  const uint4 weight_sums =
      (uint4)(of_columns[0], of_columns[ACROSS], of_columns[2 * ACROSS], of_columns[3 * ACROSS]);
  const uint weight_zero = product->weight_zero;
  scaling.bias -= (uint)product->input.zero * (weight_sums - tile.depth * weight_zero);
  UNROLLED for (int i = 0; i < ITEM_ROWS; ++i) {
    const int row = down + i * DOWN;
    if (tile.first_row + row >= tile.rows) break;
    const uint4 totals =
        (uint4)(sums[i][0], sums[i][1], sums[i][2], sums[i][3]) - weight_zero * line_sums[row];
    const int pixel = pixel_at(conv, &tile.part, tile.first_row + row).target;
    store_elements(elements_of_sums(totals, scaling, product->store), &p, target,
                   residual + tile.batch.of[of_output], pixel + column * channels.stride, channels);
  }
}
