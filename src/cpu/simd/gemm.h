// The matrix product under every convolution. One panel of b stays in the cache while tiles of rows
// pass over it; meanwhile those tiles prefetch the next panel, so that weights which come from
// memory arrive during arithmetic.
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/epilogue.h"

#if HWY_ARCH_ARM
#include "cpu/simd/in_order_loop.h"
#endif

namespace tilewise::cpu {
namespace {

// The sums of a tile, a row of the panel and the values of a must all fit in the registers.
#if HWY_ARCH_X86
constexpr int tile_rows = 6;
constexpr int tile_vectors = lanes == 16 ? 4 : 2;
#else
constexpr int tile_rows = 5;
constexpr int tile_vectors = 4;
#endif
constexpr int64_t panel_width = tile_vectors * lanes;

/// The rows of the panel in one turn of the inner loop.
constexpr int turn = 4;
/// Enough for two tiles to fetch a whole panel between them. On Arm it takes four, since a Neoverse
/// N1 has no slot to spare for a second prefetch.
constexpr int prefetches_per_turn = HWY_ARCH_ARM ? 1 : (turn * panel_width / line_floats + 1) / 2;

struct Panel {
  const float* b = nullptr;
  int64_t column = 0;
  int64_t columns = 0;
  const char* prefetch = nullptr;
  int64_t prefetch_step = 0;  ///< in bytes
};

template <int Rows, int Vectors>
struct Tile {
  /// Adds the outer product of column k of a with one row of the panel.
  void add_row(const float* const (&a)[Rows], int64_t k, const float* b) {
    Vector row[Vectors];
    TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) row[v] = Whole::load(b + v * lanes);
    TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      const Vector factor = splat(a[r][k]);
      TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) { accumulate(sums[r][v], factor, row[v]); }
    }
  }

  // A turn of rows, which moves `b` on.
#if HWY_ARCH_X86
  void add_turn(const float* const (&a)[Rows], int64_t k, const float*& b) {
    TILEWISE_UNROLL for (int i = 0; i < turn; ++i) add_row(a, k + i, b + i * Vectors * lanes);
    b += turn * Vectors * lanes;
  }
#else
  // NEON multiplies by a lane of a register, so one load from a serves the whole turn.
  void add_turn(const float* const (&a)[Rows], int64_t bytes, const float*& b) {
    Vector factors[Rows];
    TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      const char* four = reinterpret_cast<const char*>(a[r]) + bytes;
      factors[r] = Whole::load(reinterpret_cast<const float*>(four));
    }
    add_lane<0>(factors, b);
  }

  template <int Lane>
  void add_lane(const Vector (&factors)[Rows], const float*& b) {
    Vector row[Vectors];
    if constexpr (Vectors == 4) {
      const float32x4x4_t loaded = vld1q_f32_x4(b);  // one instruction
      TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) row[v] = Vector(loaded.val[v]);
    } else {
      const float* source = b + Lane * Vectors * lanes;
      TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) row[v] = Whole::load(source + v * lanes);
    }
    TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
        sums[r][v] = hn::MulAdd(row[v], hn::Broadcast<Lane>(factors[r]), sums[r][v]);
      }
    }
    // Only the load of four vectors can move b on at no cost.
    if constexpr (Vectors == 4) step(b, Vectors * lanes);
    if constexpr (Vectors < 4 && Lane + 1 == turn) step(b, turn * Vectors * lanes);
    if constexpr (Lane + 1 < turn) add_lane<Lane + 1>(factors, b);
  }
#endif

  void start(const float* bias, int64_t column, int64_t columns) {
    TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      Vector first = hn::Zero(floats);
      if (bias != nullptr) {
        const bool whole = v + 1 < Vectors || columns == Vectors * lanes;
        const float* source = bias + column + v * lanes;
        first = whole ? Whole::load(source) : Part{columns % lanes}.load(source);
      }
      TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) sums[r][v] = first;
    }
  }

  /// Loads each row from memory. On NEON one load fills two registers, and a move only one.
  void start_from(const Tile<1, Vectors>& row) {
    const Vector* source = row.sums[0];
    TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      optimization_barrier(source);
      TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = source[v];
    }
  }

  /// Calls `body(sum, address, access)` for each sum and its place in those rows. `last` reaches
  /// the last vector of each.
  template <typename Row, typename Access, typename Body>
  void visit(const Row* rows, int64_t offset, Access last, const Body& body) {
    optimization_barrier(rows);
    TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      Row start = rows[r] + offset;
      if (HWY_ARCH_ARM) optimization_barrier(start);  // so that pairs of vectors share an access
      TILEWISE_UNROLL for (int v = 0; v + 1 < Vectors; ++v) {
        body(sums[r][v], start + v * lanes, Whole{});
      }
      body(sums[r][Vectors - 1], start + (Vectors - 1) * lanes, last);
    }
  }

  /// min and max compete with multiply-adds for execution ports, so an infinite bound is skipped.
  template <typename Bound>
  void limit(float value, float none, const Bound& bound) {
    if (value == none) return;
    TILEWISE_UNROLL for (auto& row : sums) {
      TILEWISE_UNROLL for (Vector& sum : row) sum = bound(splat(value), sum);
    }
  }

  template <typename Access>
  void store(const Gemm& gemm, int64_t row, int64_t offset, Access last) {
    if (gemm.addend != nullptr) {
      visit(gemm.addend + row, offset, last,
            [](Vector& sum, const float* addend, auto access) { sum += access.load(addend); });
    }
    limit(gemm.activation.low, -infinity, [](Vector low, Vector x) { return at_least(low, x); });
    limit(gemm.activation.high, infinity, [](Vector high, Vector x) { return at_most(high, x); });
    visit(gemm.c + row, offset, last,
          [](Vector sum, float* c, auto access) { access.store(sum, c); });
  }

  Vector sums[Rows][Vectors];
};

/// Has the rows of a tile of c or of the addend on their way while the tile is computed.
template <int Rows, int Vectors>
HWY_INLINE void prefetch_tile(const float* const* rows, int64_t offset) {
  optimization_barrier(rows);
  TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
    TILEWISE_UNROLL for (int i = 0; i < Vectors * lanes; i += line_floats) {
      prefetch_line(rows[r] + offset + i);
    }
  }
}

/// Computes rows [row, end) against one panel, `Rows` at a time.
template <int Rows, int Vectors, bool InOrder>
TILEWISE_KERNEL void multiply_tiles(const Gemm& gemm, Panel& panel, int64_t row, int64_t end) {
  const int64_t offset = gemm.c_offset + panel.column;
  const int64_t depth = gemm.depth;
  const int64_t prefetch_step = panel.prefetch_step;
  const char* prefetch = panel.prefetch;
#if HWY_ARCH_ARM
  Tile<1, Vectors> bias;
  bias.start(gemm.bias, panel.column, panel.columns);
#endif
  for (; row < end; row += Rows) {
    optimization_barrier(row);
    prefetch_tile<Rows, Vectors>(gemm.c + row, offset);
    if (gemm.addend != nullptr) prefetch_tile<Rows, Vectors>(gemm.addend + row, offset);

    Tile<Rows, Vectors> tile;
#if HWY_ARCH_X86
    tile.start(gemm.bias, panel.column, panel.columns);
#else
    tile.start_from(bias);
#endif
    const float* b = panel.b;
    const float* const* table = gemm.a + row;
    for (int64_t taps = gemm.taps; taps > 0; --taps, step(table, gemm.rows)) {
      const float* a[Rows];
      TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) a[r] = table[r];
      int64_t k = gemm.a_offset;
      const auto prefetch_for_turn = [&] {
        TILEWISE_UNROLL for (int i = 0; i < prefetches_per_turn; ++i) {
          prefetch_line<Cache::second>(prefetch);
          prefetch += prefetch_step;
        }
      };
      const int64_t stop = k + depth / turn * turn;
#if HWY_ARCH_X86
      for (; k != stop; k += turn) {
        prefetch_for_turn();
        tile.add_turn(a, k, b);
      }
      _Pragma("GCC unroll 1") for (; k != gemm.a_offset + depth; ++k) {
        tile.add_row(a, k, b);
        b += Vectors * lanes;
      }
#else
      if constexpr (InOrder) {
        if (k != stop) InOrderLoop<Rows>(a, k, b).add_to(tile.sums, depth / turn);
        b += (stop - k) * panel_width;
      }
      TILEWISE_UNROLL for (const float*& each : a) step(each, stop);
      // The offset into a is in bytes, as NEON's loads take it, and counts up to zero. So one
      // addition serves all the loads and the branch.
      for (int64_t bytes = 4 * (k - stop); !InOrder && bytes != 0; bytes += 4 * turn) {
        optimization_barrier(bytes);
        prefetch_for_turn();
        tile.add_turn(a, bytes, b);
      }
      _Pragma("GCC unroll 1") for (k = 0; k != depth % turn; ++k) {
        tile.add_row(a, k, b);
        b += Vectors * lanes;
      }
#endif
    }

    if (panel.columns == Vectors * lanes) {
      tile.store(gemm, row, offset, Whole{});
    } else {
      tile.store(gemm, row, offset, Part{panel.columns % lanes});
    }
  }
  panel.prefetch = prefetch;
}

/// Finds the instance of multiply_tiles for tiles of that size.
template <bool InOrder, int Rows = tile_rows, int Vectors = tile_vectors>
HWY_INLINE void multiply_tiles_of(int64_t rows, const Gemm& gemm, Panel& panel, int64_t row,
                                  int64_t end) {
  if constexpr (Vectors > 1) {
    if (panel.columns <= (Vectors - 1) * lanes) {
      return multiply_tiles_of<false, Rows, Vectors - 1>(rows, gemm, panel, row, end);
    }
  }
  // A low tile waits for the latency of its sums, whatever the order.
  if (rows == Rows)
    return multiply_tiles<Rows, Vectors, (InOrder && Rows > 2)>(gemm, panel, row, end);
  if constexpr (Rows > 1)
    multiply_tiles_of<InOrder, Rows - 1, Vectors>(rows, gemm, panel, row, end);
}

/// A lone row waits for b to come from memory, which is quicker if it is read in several places.
constexpr int panels_at_once = 4;

/// Computes the only row against that many whole panels, from `column` on.
TILEWISE_KERNEL void multiply_lone_row(const Gemm& gemm, int64_t column) {
  Tile<1, tile_vectors> tiles[panels_at_once];
  TILEWISE_UNROLL for (int p = 0; p < panels_at_once; ++p) {
    tiles[p].start(gemm.bias, column + p * panel_width, panel_width);
  }
  const float* b = gemm.b + column * gemm.b_rows + gemm.b_first_row * panel_width;
  for (int64_t tap = 0; tap < gemm.taps; ++tap) {
    const float* const a[] = {gemm.a[tap] + gemm.a_offset};
    int64_t k = 0;
#if HWY_ARCH_ARM
    const float* panels[panels_at_once];
    TILEWISE_UNROLL for (int p = 0; p < panels_at_once; ++p) {
      panels[p] = b + p * panel_width * gemm.b_rows;
    }
    for (; k + turn <= gemm.depth; k += turn) {
      TILEWISE_UNROLL for (int p = 0; p < panels_at_once; ++p) {
        tiles[p].add_turn(a, 4 * k, panels[p]);
      }
    }
    b = panels[0];
#endif
    for (; k < gemm.depth; ++k, b += panel_width) {
      TILEWISE_UNROLL for (int p = 0; p < panels_at_once; ++p) {
        tiles[p].add_row(a, k, b + p * panel_width * gemm.b_rows);
      }
    }
  }
  TILEWISE_UNROLL for (int p = 0; p < panels_at_once; ++p) {
    tiles[p].store(gemm, 0, gemm.c_offset + column + p * panel_width, Whole{});
  }
}

/// Short panels would make short streams, so those go in turn as one stream, which is prefetched.
constexpr int64_t longest_streamed_panel = 512;

TILEWISE_KERNEL void stream_lone_row(const Gemm& gemm, int64_t column) {
  constexpr int64_t distance = 1536;
  Tile<1, tile_vectors> tile;
  tile.start(gemm.bias, column, panel_width);
  const float* b = gemm.b + column * gemm.b_rows + gemm.b_first_row * panel_width;
  for (int64_t tap = 0; tap < gemm.taps; ++tap) {
    const float* const a[] = {gemm.a[tap] + gemm.a_offset};
    for (int64_t k = 0; k < gemm.depth; ++k, b += panel_width) {
      TILEWISE_UNROLL for (int i = 0; i < panel_width; i += line_floats) {
        prefetch_line(b + distance + i);
      }
      tile.add_row(a, k, b);
    }
  }
  tile.store(gemm, 0, gemm.c_offset + column, Whole{});
}

HWY_INLINE const float* panel_at(const Gemm& gemm, int64_t column) {
  const int64_t width = smaller(panel_width, (gemm.columns - column + lanes - 1) / lanes * lanes);
  return gemm.b + column * gemm.b_rows + gemm.b_first_row * width;
}

template <bool InOrder>
void multiply_panels(const Gemm& gemm) {
  const FloatMode mode(Denormals::flush);
  // Tiles differ by one row at most, since a low tile cannot hide the latency of its sums.
  const auto rows = static_cast<uint32_t>(gemm.rows);
  const uint32_t tiles = (rows + tile_rows - 1) / tile_rows;
  const uint32_t height = (rows + tiles - 1) / tiles;
  const int64_t tall_rows = gemm.rows - int64_t{height * tiles - rows} * (height - 1);

  Panel panel{.prefetch = reinterpret_cast<const char*>(gemm.b)};
  if (gemm.next_b != nullptr && tiles > 1) {
    constexpr uint32_t bytes_per_prefetch = turn * panel_width * 4 / prefetches_per_turn;
    panel.prefetch_step = (bytes_per_prefetch + tiles - 1) / tiles;
  } else if (gemm.ahead != nullptr) {
    const int64_t panels = (gemm.columns + panel_width - 1) / panel_width;
    const int64_t prefetches =
        panels * tiles * gemm.taps * (gemm.depth / turn) * prefetches_per_turn;
    panel.prefetch = reinterpret_cast<const char*>(gemm.ahead);
    panel.prefetch_step = smaller(4 * line_floats, 4 * gemm.ahead_count / (prefetches + 1) + 1);
  }

  int64_t column = 0;
  // Narrower vectors have too few sums in a panel to hide the latency of a multiply-add.
  const bool streams =
      rows == 1 && lanes == 16 && gemm.b_rows <= longest_streamed_panel && gemm.next_b != nullptr;
  for (; streams && column + panel_width <= gemm.columns; column += panel_width) {
    stream_lone_row(gemm, column);
  }
  constexpr int64_t lone_width = panels_at_once * panel_width;
  for (; rows == 1 && column + lone_width <= gemm.columns; column += lone_width) {
    multiply_lone_row(gemm, column);
  }
  for (; column < gemm.columns; column += panel_width) {
    const int64_t next_column = column + panel_width;
    panel.b = panel_at(gemm, column);
    panel.column = column;
    panel.columns = smaller(panel_width, gemm.columns - column);
    if (gemm.next_b != nullptr) {
      const float* next = next_column < gemm.columns ? panel_at(gemm, next_column) : gemm.next_b;
      panel.prefetch = reinterpret_cast<const char*>(next);
    }
    multiply_tiles_of<InOrder>(height, gemm, panel, 0, tall_rows);
    if (tall_rows < gemm.rows)
      multiply_tiles_of<InOrder>(height - 1, gemm, panel, tall_rows, gemm.rows);
  }
}

/// The same sums, a row of a panel at a time, with the denormals of the bias and the addend kept.
void multiply_keeping_denormals(const Gemm& gemm) {
  Gemm bare = gemm;
  bare.addend = nullptr;
  bare.activation = {};
  float addend[panel_width];  // a copy, since the product may overwrite it
  const FloatMode mode;
  for (int64_t column = 0; column < gemm.columns; column += panel_width) {
    Panel panel{panel_at(gemm, column), column, smaller(panel_width, gemm.columns - column)};
    const int64_t offset = gemm.c_offset + column;
    for (int64_t row = 0; row < gemm.rows; ++row) {
      if (gemm.addend != nullptr) {
        __builtin_memcpy(addend, gemm.addend[row] + offset, panel.columns * sizeof(float));
      }
      FloatMode::set(Denormals::flush);
      multiply_tiles_of<false, 1>(1, bare, panel, row, row + 1);
      FloatMode::set(Denormals::keep);
      finish_sums(
          {gemm.c[row] + offset, panel.columns, gemm.bias != nullptr ? gemm.bias + column : nullptr,
           gemm.addend != nullptr ? addend : nullptr},
          gemm.activation);
    }
  }
}

/// A test for denormals within a tile would spill its sums. So the addend is searched apart: before
/// the product if that overwrites it, and otherwise afterwards, when it is in the cache.
template <bool InOrder = false>
void multiply_matrices(const Gemm& gemm) {
  const bool is_in_place = gemm.addend == gemm.c;
  bool has_tiny = has_denormal(gemm.bias, gemm.columns) || (is_in_place && has_tiny_addend(gemm));
  if (!has_tiny) {
    multiply_panels<InOrder>(gemm);
    has_tiny = gemm.addend != nullptr && !is_in_place && has_tiny_addend(gemm);
  }
  if (has_tiny) multiply_keeping_denormals(gemm);
  apply_function(gemm);
}

void finish_rows(const Gemm& gemm) { apply_function(gemm); }

TILEWISE_KERNEL int64_t multiply_add_burst(int64_t rounds, float* sink) {
  constexpr int chains = tile_rows * tile_vectors;
  const Vector factor = splat(*sink);
  Vector sums[chains];
  TILEWISE_UNROLL for (int i = 0; i < chains; ++i) sums[i] = splat(static_cast<float>(i));
  for (int64_t round = 0; round < rounds; ++round) {
    TILEWISE_UNROLL for (Vector& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
  TILEWISE_UNROLL for (int i = 1; i < chains; ++i) sums[0] += sums[i];
  *sink = hn::GetLane(sums[0]);
  return rounds * chains * lanes;
}

}  // namespace
}  // namespace tilewise::cpu
