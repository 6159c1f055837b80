// The GEMM on bytes for NVIDIA's tensor cores. As in gemm_ring.clh, local memory holds a ring of
// STAGES steps, and each warp multiplies WARP_ROWS x WARP_COLUMNS. The input is not flipped:
// UNSIGNED_INPUT says how to read it. ADDS_RESIDUAL says whether there is a Residual.
#include "opencl/kernels/ptx.clh"
#include "opencl/quantized/byte_tile.clh"

#define ITEM_ROWS (WARP_ROWS / 8)
#define ITEM_QUADS (WARP_COLUMNS / 16)
#define STAGE (LINES * DEPTH)  // in bytes

/// The order of the lines in which each work-item's columns are neighbours in the output.
INLINE uint column_of_line(uint line) {
  const uint square = line % WARP_COLUMNS / 16;
  return line / WARP_COLUMNS * WARP_COLUMNS + line % 8 / 2 * (4 * ITEM_QUADS) + 4 * square +
         line % 16 / 8 * 2 + line % 2;
}

/// What a work-item fetches from.
typedef struct {
  global const uchar* input;
  global const uchar* weights;
  int width;
  Pixel pixels[INPUT_FETCHES];
  int column_starts[WEIGHT_FETCHES];
} Source;

INLINE void gather_input(uint target, const Product* product, const Part* part, const Source* from,
                         int k, bool has_words) {
  ROLLED for (int first = 0; first < 16; first += 4) {
    uint words[INPUT_FETCHES];
    UNROLLED for (int i = 0; i < INPUT_FETCHES; ++i) {
      words[i] = fetch_word(product, part, from->input, from->pixels[i], k + first, has_words);
    }
    UNROLLED for (int i = 0; i < INPUT_FETCHES; ++i) {
      store_word(target + 16 * ITEMS * i + first, words[i]);
    }
  }
}

/// Starts on the step that begins at that depth.
INLINE void fetch(uint stage, const Product* product, const Part* part, const Source* from,
                  int depth) {
  const uint item = get_local_id(0);
  const uint target = stage + spot_of(item / CHUNKS, item % CHUNKS, CHUNKS);
  const int k = depth + item % CHUNKS * 16;
  UNROLLED for (int i = 0; i < WEIGHT_FETCHES; ++i) {
    start_copy(target + 16 * ITEMS * (INPUT_FETCHES + i),
               from->weights + (from->column_starts[i] + k), true);
  }
  if (from->width == 16) {
    UNROLLED for (int i = 0; i < INPUT_FETCHES; ++i) {
      int at;
      const bool exists = find_depth(&product->conv, part, from->pixels[i], k, &at);
      start_copy_or_fill(target + 16 * ITEMS * i, from->input + at, exists,
                         pad_word(product->input));
    }
  } else if (from->width == 4) {
    gather_input(target, product, part, from, k, true);
  } else {
    gather_input(target, product, part, from, k, false);
  }
}

/// `top` and `left` are the warp's first lines.
INLINE void multiply(uint4 sums[ITEM_ROWS][ITEM_QUADS], uint stage, uint top, uint left) {
  const uint lane = get_local_id(0) % 32;
  UNROLLED for (int turn = 0; turn < DEPTH / 32; ++turn) {
    const uint square = stage + spot_of(lane % 16, 2 * turn + lane / 16, CHUNKS);
    Fragment inputs[ITEM_ROWS / 2];
    UNROLLED for (int i = 0; i < ITEM_ROWS / 2; ++i) {
      inputs[i] = load_fragment(square + (top + 16 * i) * DEPTH);
    }
    UNROLLED for (int j = 0; j < ITEM_QUADS; ++j) {
      const Fragment weights = load_fragment(square + (ROWS + left + 16 * j) * DEPTH);
      UNROLLED for (int i = 0; i < ITEM_ROWS; i += 2) {
        add_byte_square(&sums[i][j], &sums[i + 1][j], inputs[i / 2], UNSIGNED_INPUT, weights);
      }
    }
  }
}

/// Of the line's bytes in one step, with `flip` applied.
INLINE uint sum_of_line(uint stage, uint line, uint flip) {
  uint sum = 0;
  UNROLLED for (int chunk = 0; chunk < CHUNKS; ++chunk) {
    sum = add_bytes(sum, as_uint4(load_local_quad(stage + spot_of(line, chunk, CHUNKS))) ^ flip);
  }
  return sum;
}

/// What the work-items share for the store. It takes the place of the ring.
typedef struct {
  uint4 biases[COLUMNS / 4];
  float4 factors[COLUMNS / 4];
  uint row_terms[ROWS];
  int pixels[ROWS];
} Ends;

/// A work-item's outputs: ITEM_QUADS neighbouring quads, in every eighth row.
typedef struct {
  local const Ends* ends;
  global uchar* output;
  global const uchar* residual;
  int row;         ///< in the tile
  int quad_index;  ///< likewise
  int rows;        ///< that exist, from the tile's first on
  int column;      ///< in the output
} Target;

INLINE int4 results_at(const Target* to, Store store, uint4 sums, int i, int j) {
  const Scaling scaling = {to->ends->biases[to->quad_index + j],
                           to->ends->factors[to->quad_index + j]};
  return elements_of_sums(sums - to->ends->row_terms[to->row + 8 * i], scaling, store);
}

// The next three give the bits of elements_of() and add_residual(), for bytes. They keep to floats
// and byte shuffles, since integer instructions run at half the rate and would set the time.

/// WHOLE, plus the steps rounded to whole ones that the store can hold.
INLINE float4 whole_steps(float4 steps, Store store) {
  return fmax(fmin(steps, store.high), store.low) + WHOLE;
}

INLINE uint word_of_steps(float4 whole, Store store) {
  const uint4 bits = as_uint4(whole + (float)store.zero);
  return pick_bytes(pick_bytes(bits.s0, bits.s1, 0x40), pick_bytes(bits.s2, bits.s3, 0x40), 0x5410);
}

INLINE float4 centred_floats(uint word, Bytes bytes) {
  const uint offset = word ^ bytes.flip ^ 0x80808080;
  const uint whole = as_uint(WHOLE);
  const uint4 bits = {pick_bytes(offset, whole, 0x7650), pick_bytes(offset, whole, 0x7651),
                      pick_bytes(offset, whole, 0x7652), pick_bytes(offset, whole, 0x7653)};
  return as_float4(bits) - (WHOLE + 128 + bytes.zero);
}

INLINE uint word_at(const Target* to, const QuantizedGemmParameters* p, uint4 sums, uint added,
                    int i, int j) {
  const int quad_index = to->quad_index + j;
  const uint4 biased = sums - to->ends->row_terms[to->row + 8 * i] + to->ends->biases[quad_index];
  const float4 product = whole_steps(
      convert_float4(as_int4(biased)) * to->ends->factors[quad_index], p->product.store);
  if (!ADDS_RESIDUAL) return word_of_steps(product, p->product.store);
  const Residual* residual = &p->residual;
  const float4 steps = (product - WHOLE) * residual->product_factor +
                       centred_floats(added, residual->bytes) * residual->factor;
  return word_of_steps(whole_steps(steps, residual->store), residual->store);
}

/// For bytes, whose channels are words or vectors of that width.
INLINE void store_words(uint4 sums[ITEM_ROWS][ITEM_QUADS], const QuantizedGemmParameters* p,
                        const Target* to, int width) {
  const Product* product = &p->product;
  uint added[ITEM_ROWS][ITEM_QUADS];
  UNROLLED for (int i = 0; i < (ADDS_RESIDUAL ? ITEM_ROWS : 0); ++i) {
    global const uint* first =
        (global const uint*)(to->residual + to->ends->pixels[to->row + 8 * i] + to->column);
    UNROLLED for (int j = 0; j < ITEM_QUADS; ++j) {
      added[i][j] = to->column + 4 * j < product->conv.columns ? first[j] : 0;
    }
  }
  UNROLLED for (int i = 0; i < ITEM_ROWS; ++i) {
    uint words[4];
    UNROLLED for (int j = 0; j < ITEM_QUADS; ++j) {
      words[j] = word_at(to, p, sums[i][j], ADDS_RESIDUAL ? added[i][j] : 0, i, j);
    }
    if (to->row + 8 * i >= to->rows) break;
    global uint* first =
        (global uint*)(to->output + to->ends->pixels[to->row + 8 * i] + to->column);
    if (ITEM_QUADS == 4 && width == 16) {
      *(global uint4*)first = (uint4)(words[0], words[1], words[2], words[3]);
    } else if (ITEM_QUADS == 2 && width == 16) {
      *(global uint2*)first = (uint2)(words[0], words[1]);
    } else {
      UNROLLED for (int j = 0; j < ITEM_QUADS; ++j) {
        if (to->column + 4 * j < product->conv.columns) first[j] = words[j];
      }
    }
  }
}

/// For any type and strides. Its loop stays rolled, so it works on a copy that need not be in
/// registers.
INLINE void store_singly(uint4 sums[ITEM_ROWS][ITEM_QUADS], const QuantizedGemmParameters* p,
                         const Target* to) {
  const Product* product = &p->product;
  const Convolution* conv = &product->conv;
  uint4 copy[ITEM_ROWS * ITEM_QUADS];
  UNROLLED for (int n = 0; n < ITEM_ROWS * ITEM_QUADS; ++n) {
    copy[n] = sums[n / ITEM_QUADS][n % ITEM_QUADS];
  }
  ROLLED for (uint n = 0; n < ITEM_ROWS * ITEM_QUADS; ++n) {
    const int i = n / ITEM_QUADS;
    const int j = n % ITEM_QUADS;
    const int column = to->column + 4 * j;
    if (to->row + 8 * i >= to->rows || column >= conv->columns) continue;
    const Channels channels = channels_from(column, conv->columns, to->output, conv->output);
    store_elements(results_at(to, product->store, copy[n], i, j), p, to->output, to->residual,
                   to->ends->pixels[to->row + 8 * i] + column * channels.stride, channels);
  }
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void quantized_tensor_gemm(
    const QuantizedGemmParameters p, IN(input), IN(weights), OUT(output), IN(bias), IN(scales),
    IN(parts), IN(residual)) {
  local uint4 memory[STAGES * STAGE / 16] __attribute__((aligned(128)));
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

  Source from = {input + tile.batch.of[of_input], weights};
  from.width = vector_width(from.input, conv->input, conv->channels.value);
  find_pixels(from.pixels, conv, &tile);
  UNROLLED for (int i = 0; i < WEIGHT_FETCHES; ++i) {
    from.column_starts[i] =
        start_of_column(conv, &tile, column_of_line(item / CHUNKS + i * FETCH_STEP));
  }

  // Each of the first work-items looks after one row and one column.
  const int my_column = column_of_line(item % COLUMNS);
  const int channel =
      tile.batch.of[of_bias] + min(tile.first_column + my_column, conv->columns - 1);
  const Scaling scaling = scaling_of(product, bias, scales, channel, 1);
  const uint input_zero = product->input.zero + 128 * UNSIGNED_INPUT;
  const uint weight_zero = product->weight_zero;
  uint row_sum = 128 * UNSIGNED_INPUT * (uint)tile.depth;
  uint column_sum = 0;
  const int my_row = min(tile.first_row + (int)(item % ROWS), tile.rows - 1);
  const int my_pixel = pixel_at(conv, &tile.part, my_row).target;
  if (ADDS_RESIDUAL) {
    prefetch_line(residual + tile.batch.of[of_output] + my_pixel +
                  tile.first_column * conv->output.channel);
  }

  const uint top = item / 32 / (COLUMNS / WARP_COLUMNS) * WARP_ROWS;
  const uint left = item / 32 % (COLUMNS / WARP_COLUMNS) * WARP_COLUMNS;
  const uint ring = local_address(memory);
  uint4 sums[ITEM_ROWS][ITEM_QUADS] = {{0}};
  uint vacant = ring;
  ROLLED for (int k = (1 - STAGES) * DEPTH; k < tile.depth; k += DEPTH) {
    const uint stage = vacant + STAGE < ring + STAGES * STAGE ? vacant + STAGE : ring;
    if (k >= 0) {
      AWAIT_COPIES_BUT(STAGES - 2);
    }
    const int ahead = k + (STAGES - 1) * DEPTH;
    if (ahead < tile.depth) fetch(vacant, product, &tile.part, &from, ahead);
    close_copies();
    vacant = stage;
    if (k < 0) continue;
    multiply(sums, stage, top, left);
    if (input_zero != 0 && item < COLUMNS) column_sum += sum_of_line(stage, ROWS + item, 0);
    if (weight_zero != 0 && item < ROWS) row_sum += sum_of_line(stage, item, product->input.flip);
  }

  barrier(CLK_LOCAL_MEM_FENCE);
  local Ends* ends = (local Ends*)memory;
  if (item < COLUMNS) {
    ((local uint*)ends->biases)[my_column] =
        scaling.bias.s0 - input_zero * (column_sum - tile.depth * weight_zero);
    ((local float*)ends->factors)[my_column] = scaling.factors.s0;
  }
  if (item < ROWS) {
    ends->row_terms[item] = weight_zero * row_sum;
    ends->pixels[item] = my_pixel;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  const int quad_index = left / 4 + item % 4 * ITEM_QUADS;
  const Target to = {.ends = ends,
                     .output = output + (long)tile.batch.of[of_output] * product->store.type.bytes,
                     .residual = residual + tile.batch.of[of_output],
                     .row = top + item % 32 / 4,
                     .quad_index = quad_index,
                     .rows = tile.rows - tile.first_row,
                     .column = tile.first_column + 4 * quad_index};
  if (to.column >= conv->columns) return;
  const int width = vector_width(to.output, conv->output, conv->columns);
  if (product->store.type.bytes == 1 && width >= 4 &&
      (!ADDS_RESIDUAL || is_aligned(to.residual, 4))) {
    store_words(sums, &p, &to, width);
  } else {
    store_singly(sums, &p, &to);
  }
}
