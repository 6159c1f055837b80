// The implicit matrix product of gemm.cl, on bytes. A work-group of ITEMS computes ROWS x COLUMNS
// outputs, DEPTH at a time, while the next step is on its way into registers.
//
// Each row of the input and each column of the weights is a line of local memory, in chunks of 16
// bytes along the depth. A work-item sums four neighbouring columns in ITEM_ROWS rows.
//
// The bytes are multiplied as they are, and the zero points come off at the end, by
//   sum (x - zx)(w - zw) = sum xw - zw sum x - zx sum w + depth zx zw.
// So pads, and what fills up the depth, are zero points. Whoever fetches a chunk adds it to the sum
// of its line.
#include "opencl/kernels/byte_products.clh"
#include "opencl/quantized/quantized.clh"

#define ACROSS (COLUMNS / 4)
#define DOWN (ITEMS / ACROSS)
#define ITEM_ROWS (ROWS / DOWN)
#define CHUNKS (DEPTH / 16)
#define LINES (ROWS + COLUMNS)
/// A work-item fetches the same chunk of every FETCH_STEP-th line.
#define FETCH_STEP (ITEMS / CHUNKS)
#define INPUT_FETCHES (ROWS / FETCH_STEP)
#define FETCHES (LINES / FETCH_STEP)

INLINE uint add_chunk(uint sum, uint4 a, uint4 b) {
  sum = add_signed_products(sum, a.s0, b.s0);
  sum = add_signed_products(sum, a.s1, b.s1);
  sum = add_signed_products(sum, a.s2, b.s2);
  return add_signed_products(sum, a.s3, b.s3);
}

/// Finds the input at depth k of a pixel's window, if there is any.
INLINE bool find_depth(const Convolution* conv, const Part* part, Pixel pixel, int k, int* offset) {
  int tap = k;
  const int channel = take(&tap, conv->channels);
  return k < part->depth && find_tap(conv, part, pixel, tap, channel, offset);
}

/// The chunk from depth k on, with its bytes not yet flipped. `pad` is a word of zero points.
INLINE uint4 fetch_window(const Convolution* conv, const Part* part, global const uchar* input,
                          Pixel pixel, int k, int width, uint pad) {
  uint4 chunk = pad;
  int at;
  if (width == 16) {
    if (find_depth(conv, part, pixel, k, &at)) chunk = *(global const uint4*)(input + at);
    return chunk;
  }
  ROLLED for (int first = k; first < k + 16; first += 4) {
    uchar4 word = as_uchar4(pad);
    if (width == 4) {
      if (find_depth(conv, part, pixel, first, &at)) word = *(global const uchar4*)(input + at);
    } else {
      UNROLLED for (int i = 0; i < 4; ++i) {
        if (find_depth(conv, part, pixel, first + i, &at)) word.s0 = input[at];
        word = word.s1230;
      }
    }
    chunk = (uint4)(chunk.s123, as_uint(word));
  }
  return chunk;
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void quantized_gemm(
    const QuantizedGemmParameters p, IN(input), IN(weights), OUT(output), IN(bias), IN(scales),
    IN(parts)) {
  local uint4 lines[LINES][CHUNKS + 1];  // the spare chunk puts neighbours into different banks
  local uint line_sums[LINES];
  OPEN(const uchar, input);
  OPEN(const uchar, weights);
  OPEN(uchar, output);
  OPEN(const uint, bias);
  OPEN(const float, scales);
  OPEN(const Part, parts);
  const Product* product = &p.product;
  const Convolution* conv = &product->conv;
  const uint item = get_local_id(0);
  if (item < LINES) line_sums[item] = 0;

  int group = get_group_id(0);
  const int first_column = take(&group, p.column_tiles) * COLUMNS;
  const int part_index = take(&group, conv->parts);
  const int first_row = take(&group, p.row_tiles) * ROWS;
  const Offsets batch = offsets_at(&p.batches, group);
  const Part part = conv->parts.value > 1 ? parts[part_index] : conv->only_part;
  const int rows = conv->images * part.height.value * part.width.value;

  // Rows and columns past the last repeat it. The columns are dealt out to the lines such that
  // neighbouring work-items multiply neighbouring lines.
  const int first_line = item / CHUNKS;
  const int chunk = item % CHUNKS;
  Pixel pixels[INPUT_FETCHES];
  UNROLLED for (int i = 0; i < INPUT_FETCHES; ++i) {
    // Member by member: Mesa 25.0 loses a whole struct that is stored into a private array.
    const int row = min(first_row + first_line + i * FETCH_STEP, rows - 1);
    const Pixel pixel = pixel_at(conv, &part, row);
    pixels[i].image = pixel.image;
    pixels[i].corner.y = pixel.corner.y;
    pixels[i].corner.x = pixel.corner.x;
    pixels[i].target = pixel.target;
  }
  int column_starts[FETCHES - INPUT_FETCHES];
  UNROLLED for (int i = 0; i < FETCHES - INPUT_FETCHES; ++i) {
    const int line = first_line + i * FETCH_STEP;
    const int column = min(first_column + line % ACROSS * 4 + line / ACROSS, conv->columns - 1);
    column_starts[i] = batch.of[of_weights] + column * conv->weight_stride + part.first_depth;
  }
  global const uchar* source = input + batch.of[of_input];
  const int width = vector_width(source, conv->input, conv->channels.value);
  const uint pad = as_uint((char4)((char)product->input.zero)) ^ product->input.flip;

  const int down = item / ACROSS;
  const int across = item % ACROSS;
  uint4 fetched[FETCHES];
  uint fetched_sums[FETCHES] = {0};
  uint sums[ITEM_ROWS][4] = {{0}};
  const int depth = (part.depth + DEPTH - 1) / DEPTH * DEPTH;
  // Each turn fetches the step at k, and multiplies the one before.
  for (int k = 0; k <= depth; k += DEPTH) {
    if (k < depth) {
      UNROLLED for (int i = 0; i < FETCHES; ++i) {
        const int first = k + chunk * 16;
        fetched[i] =
            i < INPUT_FETCHES
                ? fetch_window(conv, &part, source, pixels[i], first, width, pad)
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
      if (k < depth) {
        const uint4 bytes = i < INPUT_FETCHES ? fetched[i] ^ product->input.flip : fetched[i];
        lines[line][chunk] = bytes;
        fetched_sums[i] = add_chunk(fetched_sums[i], bytes, (uint4)0x01010101);
      } else {
        atomic_add(&line_sums[line], fetched_sums[i]);
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  const int column = first_column + across * 4;
  if (column >= conv->columns) return;
  const Type type = product->store.type;
  global uchar* target = output + (long)batch.of[of_output] * type.bytes;
  const Channels channels = channels_from(column, conv->columns, target, conv->output);
  Scaling scaling = scaling_of(product, bias, scales, batch.of[of_bias] + column, channels.count);
  local const uint* of_columns = line_sums + ROWS + across;
  const uint4 weight_sums =
      (uint4)(of_columns[0], of_columns[ACROSS], of_columns[2 * ACROSS], of_columns[3 * ACROSS]);
  const uint weight_zero = product->weight_zero;
  scaling.bias -= (uint)product->input.zero * (weight_sums - depth * weight_zero);
  UNROLLED for (int i = 0; i < ITEM_ROWS; ++i) {
    const int row = down + i * DOWN;
    if (first_row + row >= rows) break;
    const uint4 totals =
        (uint4)(sums[i][0], sums[i][1], sums[i][2], sums[i][3]) - weight_zero * line_sums[row];
    store_channels(elements_of_sums(totals, scaling, product->store), target,
                   pixel_at(conv, &part, first_row + row).target + column * channels.stride,
                   channels, type);
  }
}
