// The product in float16. A sum is held in float16 for one *segment* of up to most_f16_terms terms,
// and is then added to a total in float32. An output whose segment overflows is computed again, all
// in float32.
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/float16/vector.h"
#include "cpu/simd/half/chunk_cursor.h"
#include "cpu/simd/half/store.h"

namespace tilewise::cpu {
namespace {

constexpr int half_tile_rows = 5;
constexpr int half_tile_vectors = chunk_side / f16_lanes;
/// A chunk of b is row after row.
constexpr int64_t chunk_halves = chunk_side * chunk_side;

/// Fetches the next panel in the course of this one.
struct PanelPrefetch {
  const char* address = nullptr;
  int64_t step = 0;  ///< for each vector of the depth
};

struct HalfPanel {
  HalfPanel(const Gemm& gemm, int64_t first_column)
      : b(reinterpret_cast<const Half*>(gemm.b) + first_column * gemm.b_rows),
        column(first_column),
        columns(smaller(chunk_side, gemm.columns - column)),
        stays_narrow(gemm.types.c == DType::f16 && columns % f16_lanes == 0 &&
                     (gemm.addend == nullptr || gemm.types.addend == DType::f16) &&
                     !has_function(gemm.activation)),
        is_bare(gemm.types.c == DType::f32 && columns % f16_lanes == 0 && gemm.bias == nullptr &&
                gemm.addend == nullptr && gemm.activation.low == -infinity &&
                gemm.activation.high == infinity && !has_function(gemm.activation)),
        has_low(gemm.activation.low != -infinity),
        has_high(gemm.activation.high != infinity),
        low(splat_bound(gemm.activation.low)),
        high(splat_bound(gemm.activation.high)) {
    const bool has_bias = stays_narrow && gemm.bias != nullptr;
    LineAccess(chunk_side)
        .store(has_bias ? LineAccess(columns).load(gemm.bias + column) : zero_line(), bias);
  }

  const Half* b;
  int64_t column;
  int64_t columns;
  /// Whether the bias, the addend and the clamp are applied in float16 registers. Otherwise the
  /// totals go to store_rows().
  bool stays_narrow;
  bool is_bare;  ///< the totals are the outputs, as in a Winograd convolution
  bool has_low;
  bool has_high;
  Halves low;
  Halves high;
  /// If it stays narrow. It is added last, or it would swallow terms that are small beside it.
  Half bias[chunk_side];
  PanelPrefetch prefetch;
};

/// The way through the staged planes of a, in halves. It is small enough to stay in registers.
struct ChunkOrder {
  explicit ChunkOrder(const Gemm& gemm)
      : planes(reinterpret_cast<const Half*>(gemm.staged->planes)),
        plane_step(2 * gemm.staged->plane_words),
        depth(gemm.taps > 0 ? gemm.depth : 0),
        taps(gemm.taps > 0 ? gemm.taps : 1),
        columns(gemm.staged->shifts.columns),
        column_step(gemm.staged->shifts.column_step * chunk_side),
        row_end_step(gemm.staged->shifts.row_step * chunk_side - columns * column_step),
        segment_terms(gemm.staged->f16_terms) {}

  const Half* planes;
  int64_t plane_step;
  int64_t depth;
  int64_t taps;     ///< a product with no taps counts as one tap of no depth
  int64_t columns;  ///< the taps along x
  int64_t column_step;
  int64_t row_end_step;  ///< from past the last tap in a row of the kernel to the next row
  int64_t segment_terms;
};

template <int Rows, int Vectors>
struct HalfTile {
  /// Calls `body(sum, row, column)` for each vector.
  template <typename Body>
  void visit(const Body& body) {
    TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) body(sums[r][v], r, v * f16_lanes);
    }
  }

  /// Sums the products of the rows from `row` on, in the order of ChunkCursor. It calls
  /// `end_segment()` after each segment but the last, and then starts new sums.
  template <typename EndSegment>
  void sum(const ChunkOrder& order, const Half* b, int64_t row, PanelPrefetch& prefetch,
           const EndSegment& end_segment) {
    const Half* plane = order.planes + row * chunk_side;
    const Half* a = plane;
    int64_t depth_left = order.depth;
    int64_t tap = 0;
    int64_t x = 0;
    // Moves on from the end of a chunk of that depth, and tells whether there is another.
    const auto advance = [&](int64_t depth) {
      if (HWY_LIKELY(order.taps == 1)) {
        a += order.plane_step - chunk_side;
        return (depth_left -= chunk_side) > 0;
      }
      b += (chunk_side - depth) * chunk_side;
      if (++tap == order.taps) {
        tap = x = 0;
        a = plane += order.plane_step;
        return (depth_left -= chunk_side) > 0;
      }
      a += order.column_step - depth;
      if (++x == order.columns) {
        x = 0;
        a += order.row_end_step;
      }
      return true;
    };

    for (int64_t depth = smaller(chunk_side, depth_left);; end_segment()) {
      int64_t room = order.segment_terms - depth;
      int64_t terms = depth - start(a, b, depth, prefetch);
      do {
        add_terms(a, b, terms, prefetch);
        if (!advance(depth)) return;
        terms = depth = smaller(chunk_side, depth_left);
        room -= depth;
      } while (room >= 0);
    }
  }

  // These move a and b on.

  /// Starts the sums with their first vector of terms, if there are that many. It returns the
  /// number that it took.
  int64_t start(const Half*& a, const Half*& b, int64_t terms, PanelPrefetch& prefetch) {
    if (HWY_UNLIKELY(terms < f16_lanes)) {
      visit([](Halves& sum, int, int) { sum = splat_half(0); });
      return 0;
    }
    add_vector</*Starts=*/true>(a, b, prefetch);
    return f16_lanes;
  }

  void add_terms(const Half*& a, const Half*& b, int64_t terms, PanelPrefetch& prefetch) {
    for (terms -= f16_lanes; terms >= 0; terms -= f16_lanes) {
      add_vector</*Starts=*/false>(a, b, prefetch);
      optimization_barrier(terms);
    }
    _Pragma("GCC unroll 1") for (terms += f16_lanes; terms != 0; --terms, ++a) {
      Halves factors[Rows];
      TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
        factors[r] = {vreinterpretq_f16_u16(vld1q_dup_u16(&a[r * chunk_side].bits))};
      }
      add_lanes<0, 1>(factors, b);
    }
  }

  template <bool Starts>
  void add_vector(const Half*& a, const Half*& b, PanelPrefetch& prefetch) {
    prefetch_line<Cache::second>(prefetch.address);
    prefetch.address += prefetch.step;
    Halves factors[Rows];
    // The first row is last, so that its load can move a on.
    TILEWISE_UNROLL for (int r = Rows - 1; r >= 0; --r) {
      factors[r] = load_as_halves(a + r * chunk_side);
    }
    step(a, f16_lanes);
    add_lanes<0, f16_lanes, Starts>(factors, b);
  }

  /// Adds the outer products of those lanes of the factors with the next rows of b.
  template <int Lane, int End, bool Starts = false>
  void add_lanes(const Halves (&factors)[Rows], const Half*& b) {
    Halves row[Vectors];
    if constexpr (Vectors == 4) {
      const uint16x8x4_t loaded = vld1q_u16_x4(&b->bits);  // one instruction
      TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v)
          row[v] = {vreinterpretq_f16_u16(loaded.val[v])};
    } else {
      const Half* source = b + Lane * chunk_side;
      TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
        row[v] = load_as_halves(source + v * f16_lanes);
      }
    }
    // Only the load of four vectors can move b on at no cost.
    if constexpr (Vectors == 4) step(b, chunk_side);
    if constexpr (Vectors < 4 && Lane + 1 == End) step(b, End * chunk_side);
    TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
        if constexpr (Starts) {
          sums[r][v] = multiply_lane<Lane>(factors[r], row[v]);
        } else {
          accumulate_lane<Lane>(sums[r][v], factors[r], row[v]);
        }
      }
    }
    if constexpr (Lane + 1 < End) add_lanes<Lane + 1, End>(factors, b);
  }

  static Octet added_to(const float* total, Halves sum) {
    const Octet before = load_octet(total);
    const Octet part = widened(sum.raw);
    return {before.low + part.low, before.high + part.high};
  }

  /// `totals` is [Rows][chunk_side].
  void move_to(float* totals, bool has_totals) {
    optimization_barrier(totals);  // or they would be held in registers, and the sums would spill
    if (has_totals) {
      visit([&](Halves sum, int r, int column) {
        float* total = totals + r * chunk_side + column;
        store_octet(added_to(total, sum), total);
      });
    } else {
      visit([&](Halves sum, int r, int column) {
        store_octet(widened(sum.raw), totals + r * chunk_side + column);
      });
    }
  }

  void take_in(const float* totals) {
    optimization_barrier(totals);
    visit([&](Halves& sum, int r, int column) {
      sum.raw = nearest_halves(added_to(totals + r * chunk_side + column, sum));
    });
  }

  void store_totals(const Gemm& gemm, const HalfPanel& panel, int64_t row, const float* totals) {
    optimization_barrier(totals);
    float* c[Rows];
    TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) c[r] =
        gemm.c[row + r] + gemm.c_offset + panel.column;
    visit([&](Halves sum, int r, int column) {
      store_octet(added_to(totals + r * chunk_side + column, sum), c[r] + column);
    });
  }

  void store(const Gemm& gemm, const HalfPanel& panel, int64_t row) {
    const int64_t offset = gemm.c_offset + panel.column;
    visit([&](Halves& sum, int, int column) { sum = sum + load_as_halves(panel.bias + column); });
    if (gemm.addend != nullptr) {
      visit([&](Halves& sum, int r, int column) {
        const Half* addend = reinterpret_cast<const Half*>(gemm.addend[row + r]) + offset;
        sum = sum + load_as_halves(addend + column);
      });
    }
    if (panel.has_low) visit([&](Halves& sum, int, int) { sum = at_least(panel.low, sum); });
    if (panel.has_high) visit([&](Halves& sum, int, int) { sum = at_most(panel.high, sum); });
    float* const* rows = gemm.c + row;
    optimization_barrier(rows);
    TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      Half* c = reinterpret_cast<Half*>(rows[r]) + offset;
      optimization_barrier(c);  // so that pairs of vectors share a store
      TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) store_halves(sums[r][v], c + v * f16_lanes);
    }
  }

  Halves sums[Rows][Vectors];
};

/// Computes rows [row, end) against one panel, `Rows` at a time.
template <int Rows, int Vectors>
TILEWISE_KERNEL void multiply_half_tiles(const Gemm& gemm, HalfPanel& panel, int64_t row,
                                         int64_t end) {
  alignas(64) float totals[Rows * chunk_side];
  const ChunkOrder order(gemm);
  PanelPrefetch prefetch = panel.prefetch;
  for (; row < end; row += Rows) {
    optimization_barrier(row);
    HalfTile<Rows, Vectors> tile;
    bool has_totals = false;
    tile.sum(order, panel.b, row, prefetch, [&] {
      tile.move_to(totals, has_totals);
      has_totals = true;
    });
    if (panel.stays_narrow) {
      if (has_totals) tile.take_in(totals);
      tile.store(gemm, panel, row);
    } else if (panel.is_bare && has_totals) {
      tile.store_totals(gemm, panel, row, totals);
    } else {
      tile.move_to(totals, has_totals);
      store_rows_for<Half>(gemm.types)(gemm, {totals, row, Rows, panel.column, panel.columns});
    }
  }
  panel.prefetch = prefetch;
}

/// Finds the instance of multiply_half_tiles for tiles of that size.
template <int Rows = half_tile_rows, int Vectors = half_tile_vectors>
HWY_INLINE void multiply_half_tiles_of(int64_t rows, const Gemm& gemm, HalfPanel& panel,
                                       int64_t row, int64_t end) {
  if constexpr (Vectors > 1) {
    if (panel.columns <= (Vectors - 1) * f16_lanes)
      return multiply_half_tiles_of<Rows, Vectors - 1>(rows, gemm, panel, row, end);
  }
  if (rows == Rows) return multiply_half_tiles<Rows, Vectors>(gemm, panel, row, end);
  if constexpr (Rows > 1) multiply_half_tiles_of<Rows - 1, Vectors>(rows, gemm, panel, row, end);
}

/// The sums of one row and one panel, with no step in float16.
HWY_INLINE Line sums_in_floats(const Gemm& gemm, const HalfPanel& panel, int64_t row) {
  Line sums = zero_line();
  const Half* b = panel.b;
  for (ChunkCursor<> chunk(gemm, row); !chunk.is_done(); chunk.advance(), b += chunk_halves) {
    float a[chunk_side];
    const LineAccess whole(chunk_side);
    whole.store(whole.load(reinterpret_cast<const Half*>(chunk.line())), a);
    for (int64_t k = 0; k < chunk.depth(); ++k) {
      const Line weights = whole.load(b + k * chunk_side);
      TILEWISE_UNROLL for (int v = 0; v < line_vectors; ++v) {
        accumulate(sums.vectors[v], splat(a[k]), weights.vectors[v]);
      }
    }
  }
  return sums;
}

/// Replaces those outputs of a row that were not finite before the addend and the clamp. The others
/// are left alone, or their bits would depend on how the rows are cut into blocks.
TILEWISE_KERNEL void repair_row(const Gemm& gemm, HalfPanel& panel, int64_t row) {
  float totals[chunk_side]{};
  HalfTile<1, half_tile_vectors> tile;
  tile.sum(ChunkOrder(gemm), panel.b, row, panel.prefetch, [&] { tile.move_to(totals, true); });
  tile.move_to(totals, true);
  if (panel.stays_narrow) {
    for (int64_t i = 0; i < chunk_side; i += f16_lanes) {
      const Halves biased = load_as_halves(totals + i) + load_as_halves(panel.bias + i);
      store_octet(widened(biased.raw), totals + i);
    }
  }
  float sums[chunk_side]{};
  bool has_sums = false;
  for (int64_t i = 0; i < panel.columns; ++i) {
    if (__builtin_isfinite(totals[i])) continue;
    if (!has_sums) LineAccess(chunk_side).store(sums_in_floats(gemm, panel, row), sums);
    has_sums = true;
    float sum[chunk_side]{sums[i]};
    store_rows_for<Half>(gemm.types)(gemm, {sum, row, 1, panel.column + i, 1});
  }
}

void multiply_halves(const Gemm& gemm) {
  // Tiles differ by one row at most, since a low tile cannot hide the latency of its sums.
  const int64_t tiles = parts_in(gemm.rows, half_tile_rows);
  const int64_t height = parts_in(gemm.rows, tiles);
  const int64_t tall_rows = gemm.rows - (height * tiles - gemm.rows) * (height - 1);
  constexpr int64_t turn_bytes = f16_lanes * chunk_side * sizeof(Half);

  const OverflowWatch watch;
  for (int64_t column = 0; column < gemm.columns; column += chunk_side) {
    HalfPanel panel(gemm, column);
    panel.prefetch.address = reinterpret_cast<const char*>(panel.b);
    if (gemm.next_b != nullptr) {
      panel.prefetch.address =
          column + chunk_side < gemm.columns
              ? reinterpret_cast<const char*>(panel.b + chunk_side * gemm.b_rows)
              : reinterpret_cast<const char*>(gemm.next_b);
      panel.prefetch.step = smaller(4 * line_floats, parts_in(turn_bytes, tiles));
    }
    multiply_half_tiles_of(height, gemm, panel, 0, tall_rows);
    if (tall_rows < gemm.rows)
      multiply_half_tiles_of(height - 1, gemm, panel, tall_rows, gemm.rows);
  }
  if (!OverflowWatch::saw_overflow()) return;
  for (int64_t column = 0; column < gemm.columns; column += chunk_side) {
    HalfPanel panel(gemm, column);
    for (int64_t row = 0; row < gemm.rows; ++row) repair_row(gemm, panel, row);
  }
}

}  // namespace
}  // namespace tilewise::cpu
