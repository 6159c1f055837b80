// Attention with an online softmax: each block of keys updates a query's largest score, its total
// of powers and its weighted sum of values. Keys and values are read where they lie.
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/gemm.h"
#include "ops/attention.h"

namespace tilewise::cpu {
namespace {

/// e^(score - largest), which is exactly 0 for a score of -infinity.
template <typename V>
HWY_INLINE V relative_power(const V& score, const V& largest) {
  const auto gap = [](Vector s, Vector top) { return at_most(splat(88), top - s); };
  return decay(each(gap, score, largest),
               [](Vector mantissa, Vector scale) { return mantissa * scale; });
}

HWY_INLINE Vector capped(Vector score, float cap) {
  return splat(cap) * cpu::tanh(score / splat(cap));
}

HWY_INLINE Vector masked(Vector score, Vector mask) {
  return hn::IfThenElse(mask < splat(replacing_mask), mask, score + mask);
}

// Many queries lie across the vectors, so that the softmax needs no reduction within a vector, and
// both products broadcast single elements of the keys or values.

/// For `Rows` rows r:  c[r] = c[r] * factors + Σ a[r * row_stride + k * step] b[k].  The rows of b
/// and c are a panel wide. With no factors, c is only written.
struct PanelProduct {
  const float* a;
  int64_t row_stride;
  int64_t step;
  int64_t depth;
  const float* b;
  float* c;
  const float* factors;
};

template <int Rows, int Vectors>
TILEWISE_KERNEL void multiply_panel_rows(const PanelProduct& job, int64_t row, int64_t end) {
  for (; row < end; row += Rows) {
    Tile<Rows, Vectors> tile;
    tile.start(nullptr, 0, 0);
    const float* a[Rows];
    TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      a[r] = job.a + (row + r) * job.row_stride;
      optimization_barrier(a[r]);
    }
    const float* b = job.b;
    const int64_t stride = job.step;
    int64_t k = 0;
    _Pragma("GCC unroll 2") for (const float* stop = b + job.depth * panel_width; b != stop;
                                 b += panel_width, k += stride) {
      tile.add_row(a, k, b);
    }
    float* c = job.c + row * panel_width;
    optimization_barrier(c);
    const float* factors = job.factors;
    TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
        float* place = c + r * panel_width + v * lanes;
        Vector sum = tile.sums[r][v];
        if (factors != nullptr)
          sum = hn::MulAdd(Whole::load(place), Whole::load(factors + v * lanes), sum);
        Whole::store(sum, place);
      }
    }
  }
}

template <int Vectors>
HWY_INLINE void multiply_panel(const PanelProduct& job, int64_t rows) {
  int64_t row = rows / tile_rows * tile_rows;
  if (rows - row == 2 && row > 0) row -= tile_rows;  // two tiles of four are faster
  multiply_panel_rows<tile_rows, Vectors>(job, 0, row);
  const int64_t fours = row + (rows - row) / 4 * 4;
  multiply_panel_rows<4, Vectors>(job, row, fours);
  multiply_panel_rows<1, Vectors>(job, fours, rows);
}

/// Applies the cap, the mask and the window to the scores of one vector of queries.
HWY_INLINE void adjust_scores(const AttentionPanel& job, int64_t first_query) {
  const auto queries = hn::Iota(integers, static_cast<int32_t>(first_query));
  for (int64_t key = 0; key < job.keys.count; ++key) {
    const int64_t place = key * job.panel_width + first_query;
    Vector score = Whole::load(job.scores + place);
    if (job.keys.soft_cap > 0) score = capped(score, job.keys.soft_cap);
    if (job.keys.mask != nullptr)
      score = masked(score, job.mask_is_shared ? splat(job.keys.mask[key])
                                               : Whole::load(job.keys.mask + place));
    if (job.has_window) {
      const auto lead = hn::Set(integers, static_cast<int32_t>(key)) - queries;
      const auto is_hidden = hn::Or(
          lead<hn::Set(integers, job.least_lead), lead> hn::Set(integers, job.greatest_lead));
      score = hn::IfThenElse(hn::RebindMask(floats, is_hidden), splat(-infinity), score);
    }
    Whole::store(score, job.scores + place);
  }
}

/// Turns the scores of one vector of queries into powers, and gives the factor that the earlier
/// sums must shrink by.
HWY_INLINE Vector raise_scores(const AttentionPanel& job, int64_t first_query) {
  float* const scores = job.scores + first_query;
  const int64_t count = job.keys.count;
  const int64_t whole = count / Batch::size * Batch::size;
  const auto load_keys = [&](int64_t key) {
    Batch batch;
    TILEWISE_UNROLL for (int i = 0; i < Batch::size; ++i) {
      batch.vectors[i] = Whole::load(scores + (key + i) * job.panel_width);
    }
    return batch;
  };
  const Vector before = Whole::load(job.state.largest + first_query);
  Batch top{{before, before, before, before}};
  for (int64_t key = 0; key < whole; key += Batch::size)
    top = each([](Vector a, Vector b) { return hn::Max(a, b); }, top, load_keys(key));
  Vector largest =
      hn::Max(hn::Max(top.vectors[0], top.vectors[1]), hn::Max(top.vectors[2], top.vectors[3]));
  for (int64_t key = whole; key < count; ++key)
    largest = hn::Max(largest, Whole::load(scores + key * job.panel_width));

  Vector total = hn::Zero(floats);
  top = {{largest, largest, largest, largest}};
  for (int64_t key = 0; key < whole; key += Batch::size) {
    const Batch powers = relative_power(load_keys(key), top);
    TILEWISE_UNROLL for (int i = 0; i < Batch::size; ++i) {
      Whole::store(powers.vectors[i], scores + (key + i) * job.panel_width);
    }
    total += (powers.vectors[0] + powers.vectors[1]) + (powers.vectors[2] + powers.vectors[3]);
  }
  for (int64_t key = whole; key < count; ++key) {
    const Vector power = relative_power(Whole::load(scores + key * job.panel_width), largest);
    Whole::store(power, scores + key * job.panel_width);
    total += power;
  }
  const Vector factor = relative_power(before, largest);
  float* const totals = job.state.total + first_query;
  Whole::store(hn::MulAdd(Whole::load(totals), factor, total), totals);
  Whole::store(largest, job.state.largest + first_query);
  return factor;
}

TILEWISE_KERNEL void update_softmax(const AttentionPanel& arguments, float* factors) {
  const AttentionPanel job = arguments;  // a copy, which no store can alias
  const FloatMode mode(Denormals::flush);
  for (int64_t query = 0; query < job.query_count; query += lanes) {
    if (job.keys.soft_cap > 0 || job.keys.mask != nullptr || job.has_window)
      adjust_scores(job, query);
    Whole::store(raise_scores(job, query), factors + query);
  }
}

template <int Vectors = tile_vectors>
void attend_panel(const AttentionPanel& job) {
  if constexpr (Vectors > 1) {
    if (job.query_count <= (Vectors - 1) * lanes) return attend_panel<Vectors - 1>(job);
  }
  const FloatMode mode(Denormals::flush);
  const KeyBlock& keys = job.keys;
  float factors[panel_width];
  multiply_panel<Vectors>({keys.k, keys.k_stride, 1, keys.depth, job.queries, job.scores, nullptr},
                          keys.count);
  update_softmax(job, factors);
  multiply_panel<Vectors>(
      {keys.v, 1, keys.v_stride, keys.count, job.scores, job.state.sums, factors}, keys.width);
}

// One query takes dot products.

/// Lane i is the sum of the lanes of `part(first + i)`.
template <int Count = lanes, typename Part>
HWY_INLINE Vector sums_of(const Part& part, int first = 0) {
  if constexpr (Count == 1) {
    return part(first);
  } else {
    const Vector low = sums_of<Count / 2>(part, first);
    const Vector high = sums_of<Count / 2>(part, first + Count / 2);
    return hn::ConcatEven(floats, high, low) + hn::ConcatOdd(floats, high, low);
  }
}

/// Memory that is fetched in the course of a loop.
struct Prefetcher {
  const char* next;
  int64_t step;

  void advance() {
    prefetch_line(next);
    next += step;
  }
};

/// The scores of `lanes` keys. Those past the last repeat it.
HWY_INLINE Vector score_keys(const AttentionRow& job, int64_t first, Prefetcher& ahead) {
  const KeyBlock& keys = job.keys;
  const int64_t last = keys.count - 1 - first;
  const float* const start = keys.k + first * keys.k_stride;
  Vector sums[lanes];
  TILEWISE_UNROLL for (Vector& sum : sums) sum = hn::Zero(floats);
  for_each_vector(keys.depth, [&](int64_t d, auto access) {
    const Vector query = access.load(job.query + d);
    const float* key = start + d;
    TILEWISE_UNROLL for (int i = 0; i < lanes; ++i) {
      sums[i] = hn::MulAdd(query, access.load(key), sums[i]);
      step(key, i < last ? keys.k_stride : 0);
      ahead.advance();
    }
  });
  return sums_of([&](int i) { return sums[i]; });
}

/// Adds the weighted values to that many vectors of the sums, from element `first` on.
template <int Vectors, typename Access>
HWY_INLINE void add_values(const AttentionRow& job, const float* weights, Vector factor,
                           int64_t first, Access access, Prefetcher& ahead) {
  Vector even[Vectors];
  Vector odd[Vectors];
  TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) even[v] = odd[v] = hn::Zero(floats);
  const auto add = [&](int64_t key, Vector(&sums)[Vectors]) {
    const float* value = job.keys.v + key * job.keys.v_stride + first;
    TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      sums[v] = hn::MulAdd(splat(weights[key]), access.load(value + v * lanes), sums[v]);
      ahead.advance();
    }
  };
  int64_t key = 0;
  for (; key + 2 <= job.keys.count; key += 2) {
    add(key, even);
    add(key + 1, odd);
  }
  if (key < job.keys.count) add(key, even);
  TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
    float* sums = job.state.sums + first + v * lanes;
    access.store(hn::MulAdd(access.load(sums), factor, even[v] + odd[v]), sums);
  }
}

TILEWISE_KERNEL void attend_row(const AttentionRow& arguments) {
  const AttentionRow job = arguments;  // a copy, which no store can alias
  const KeyBlock& keys = job.keys;
  const FloatMode mode(Denormals::flush);
  const auto fetching = [&](const void* start) {
    return Prefetcher{static_cast<const char*>(start), job.prefetch_step};
  };

  float weights[row_block_keys];
  const Vector before = splat(*job.state.largest);
  Vector largest = before;
  Prefetcher ahead = fetching(job.v_ahead);
  for (int64_t key = 0; key < keys.count; key += lanes) {
    Vector scores = score_keys(job, key, ahead) * splat(job.scale);
    if (keys.soft_cap > 0) scores = capped(scores, keys.soft_cap);
    if (keys.mask != nullptr) scores = masked(scores, Whole::load(keys.mask + key));
    scores = Part{smaller(lanes, keys.count - key)}.blank_rest(scores, splat(-infinity));
    largest = hn::Max(largest, scores);
    Whole::store(scores, weights + key);
  }
  largest = hn::MaxOfLanes(floats, largest);
  Vector total = hn::Zero(floats);
  for (int64_t key = 0; key < keys.count; key += lanes) {
    const Vector powers = relative_power(Whole::load(weights + key), largest);
    Whole::store(powers, weights + key);
    total += powers;
  }
  const Vector factor = relative_power(before, largest);
  *job.state.largest = hn::GetLane(largest);
  *job.state.total =
      hn::GetLane(hn::MulAdd(splat(*job.state.total), factor, hn::SumOfLanes(floats, total)));

  ahead = fetching(job.k_ahead);
  int64_t done = 0;
  for (; done + 4 * lanes <= keys.width; done += 4 * lanes)
    add_values<4>(job, weights, factor, done, Whole{}, ahead);
  for_each_vector(keys.width - done, [&](int64_t offset, auto access) {
    add_values<1>(job, weights, factor, done + offset, access, ahead);
  });
}

TILEWISE_KERNEL bool read_mask(const MaskRows& arguments) {
  const MaskRows job = arguments;  // a copy, which no store can alias
  constexpr hn::Rebind<uint8_t, Floats> flags;
  const int64_t whole = job.key_stride == 1 ? job.keys / lanes * lanes : 0;
  auto visible = hn::FirstN(floats, 0);
  bool is_any_visible = false;
  for (int64_t row = 0; row < job.rows; ++row) {
    const uint8_t* bools = static_cast<const uint8_t*>(job.mask) + row * job.row_stride;
    const float* addends = static_cast<const float*>(job.mask) + row * job.row_stride;
    float* target = job.target + row * job.target_stride;
    for (int64_t key = 0; key < whole; key += lanes) {
      Vector addend;
      if (job.is_bool) {
        const auto is_false =
            hn::PromoteTo(integers, hn::LoadU(flags, bools + key)) == hn::Zero(integers);
        addend = hn::IfThenElseZero(hn::RebindMask(floats, is_false), splat(-infinity));
      } else {
        addend = Whole::load(addends + key);
      }
      visible = hn::Or(visible, hn::Not(addend == splat(-infinity)));
      Whole::store(addend, target + key);
    }
    for (int64_t key = whole; key < job.keys; ++key) {
      const int64_t offset = key * job.key_stride;
      target[key] = !job.is_bool ? addends[offset] : bools[offset] != 0 ? 0 : -infinity;
      is_any_visible |= target[key] != -infinity;
    }
  }
  return is_any_visible || !hn::AllFalse(floats, visible);
}

}  // namespace
}  // namespace tilewise::cpu
