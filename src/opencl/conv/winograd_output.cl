// Aᵀ m A for one channel of one tile: POINTS_Y x POINTS_X products give TILE_Y x TILE_X pixels.
// A tile that was convolved directly has partial sums in their place: see winograd_products.cl.
#include "opencl/conv/winograd.clh"

kernel void winograd_output(const WinogradOutputParameters p, IN(products), OUT(output),
                            IN(residual), IN(bias), IN(is_direct) OVERFLOW_FLAG) {
  OPEN_FLOATS(products, 0);
  OPEN_FLOATS(output, 1);
  OPEN_FLOATS(residual, 2);
  OPEN_FLOATS(bias, 3);
  OPEN(const uchar, is_direct);
  const float along_y[TILE_Y][POINTS_Y] = MATRIX_Y;
  const float along_x[TILE_X][POINTS_X] = MATRIX_X;
  int tile = get_global_id(0);
  const int channel = take(&tile, p.tiles.channels);
  if (tile >= p.tiles.stored.count) return;
  const int stored = stored_at(&p.tiles, tile, channel);
  const bool direct = p.is_guarded && is_direct[tile];

  float halfway[POINTS_Y * TILE_X];
  UNROLLED for (int y = 0; y < POINTS_Y; ++y) {
    float line[POINTS_X];
    UNROLLED for (int x = 0; x < POINTS_X; ++x) {
      line[x] = load(products, stored + (y * POINTS_X + x) * p.tiles.element_stride);
    }
    UNROLLED for (int x = 0; x < TILE_X; ++x) {
      halfway[y * TILE_X + x] = dot_row(along_x[x], line, POINTS_X, 1);
    }
  }
  float sums[TILE_Y * TILE_X];
  UNROLLED for (int i = 0; i < TILE_Y * TILE_X; ++i) {
    sums[i] = dot_row(along_y[i / TILE_X], halfway + i % TILE_X, POINTS_Y, TILE_X);
  }
  // This comes last, so that the loads above need not wait for the flag.
  if (direct) {
    UNROLLED for (int i = 0; i < TILE_Y * TILE_X; ++i) sums[i] = 0;
    ROLLED for (int split = 0; split < POINTS_Y * POINTS_X / (TILE_Y * TILE_X); ++split) {
      UNROLLED for (int i = 0; i < TILE_Y * TILE_X; ++i) {
        sums[i] += load(products, stored + (split * TILE_Y * TILE_X + i) * p.tiles.element_stride);
      }
    }
  }

  const Block block = block_of(&p.tiles, (Point){TILE_Y, TILE_X}, tile, channel);
  const Destination to = {p.size, output, p.output, residual, p.residual, bias, p.epilogue};
  store_block(sums, TILE_Y, TILE_X, block, &to);
}
