// Resize, a tile of the output at a time.
//
// Resampling along the columns is a gather, which is slow. So each input row goes through it once,
// into a ring in scratch, and each output row is a weighted sum of whole rows of that ring.
#include <algorithm>
#include <bit>

#include "core/element.h"
#include "cpu/offers.h"
#include "cpu/resample/resize_roles.h"
#include "ops/movement.h"

namespace tilewise::cpu {
namespace {

/// A tile's row has about this many elements, so that a ring of a few stays in the first cache.
constexpr int64_t line_elements = 2048;
/// A tile has at least this many rows, since it must fill the ring afresh.
constexpr int64_t band_rows = 16;
/// A pixel with fewer channels is not worth a loop of its own.
constexpr int64_t deep_pixel = 8;

template <typename T>
struct Line {
  T* data;
  int64_t stride;
};

/// target[i] = function(target[i], a[i], b[i]), where b has a's stride.
template <typename Function>
void map_line(Line<float> target, Line<const float> a, const float* b, int64_t count,
              Function function) {
  const auto loop = [&](int64_t to, int64_t from) {
    for (int64_t i = 0; i < count; ++i) {
      target.data[i * to] = function(target.data[i * to], a.data[i * from], b[i * from]);
    }
  };
  // With constant strides, the compiler vectorises it.
  target.stride == 1 && a.stride == 1 ? loop(1, 1) : loop(target.stride, a.stride);
}

/// The weighted sum of the lines that start at `source(tap)`, two in each pass over the target.
template <typename Source>
void blend(Line<float> target, int64_t count, std::span<const float> weights, int64_t stride,
           const Source& source) {
  if (weights.size() == 1 && target.stride == 1 && stride == 1) {
    std::memcpy(target.data, source(0), count * sizeof(float));
    return;
  }
  bool started = false;
  for (size_t tap = 0; tap < weights.size(); ++tap) {
    const float u = weights[tap];
    if (u == 0) continue;
    const Line<const float> a{source(tap), stride};
    const float v = tap + 1 < weights.size() ? weights[tap + 1] : 0;
    const float* b = v != 0 ? source(++tap) : a.data;
    const auto pass = [&](auto function) { map_line(target, a, b, count, function); };
    if (started && v != 0) {
      pass([=](float sum, float x, float y) { return sum + (u * x + v * y); });
    } else if (started) {
      pass([=](float sum, float x, float) { return sum + u * x; });
    } else if (v != 0) {
      pass([=](float, float x, float y) { return u * x + v * y; });
    } else if (u != 1) {
      pass([=](float, float x, float) { return u * x; });
    } else {
      pass([](float, float x, float) { return x; });
    }
    started = true;
  }
}

/// The columns [begin, end) of one row. A `Taps` of 0 stands for any number.
template <int Taps>
void gather(const ResampledAxis& columns, int64_t begin, int64_t end, const float* row,
            Line<float> target) {
  const int64_t taps = Taps == 0 ? columns.taps : Taps;
  const int64_t stride = columns.input_stride;
  for (int64_t x = begin; x < end; ++x) {
    const float* source = row + columns.firsts[x] * stride;
    const float* weights = columns.weights.data() + x * taps;
    float sum = Taps == 1 ? *source : 0;
    for (int64_t tap = 0; Taps != 1 && tap < taps; ++tap) {
      if (weights[tap] != 0) sum += weights[tap] * source[tap * stride];
    }
    target.data[(x - begin) * target.stride] = sum;
  }
}

/// As gather, for a dense row and line. `pairs` pairs of columns from `x` on must be doubled ones.
template <int Taps>
void interleave(const ResampledAxis& columns, int64_t x, int64_t pairs, const float* row,
                float* line) {
  std::array<float, 2 * Taps> weights;  // a copy, which the compiler knows that no store changes
  std::copy_n(columns.weights.data() + x * Taps, weights.size(), weights.begin());
  const float* even = row + columns.firsts[x];
  const float* odd = row + columns.firsts[x + 1];
  for (int64_t i = 0; i < pairs; ++i) {
    line[2 * i] = Taps == 1 ? even[i] : weights[0] * even[i] + weights[1] * even[i + 1];
    line[2 * i + 1] = Taps == 1 ? odd[i] : weights[Taps] * odd[i] + weights.back() * odd[i + 1];
  }
}

class Resampler : ResizeRoles {
 public:
  Resampler(const Machine& machine, const Request& request) : ResizeRoles(request) {
    const auto& op = std::get<Resize>(request.op);
    outside_value_ = load<float>(fill_value(op.outside_value, request.output()).data());
    slots_ = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(rows.taps)));
    width_ = even_part(columns.size, std::max<int64_t>(line_elements / depth.size, 1));
    line_ = width_ * depth.size;
    height_ = even_part(rows.size, std::max(band_rows, band_rows * line_elements / line_));
    tiles_ = ceil_div(columns.size, width_) * ceil_div(rows.size, height_);
    for (const ResampledAxis& axis : planes) tiles_ *= axis.size;
    scratch_ = workspace_.add<float>(checked_multiply(line_, slots_ + 1), machine.threads());
  }

  int64_t tiles() const { return tiles_; }
  int64_t workspace_bytes() const { return workspace_.bytes(); }

  void run(const Call& call, int64_t task, int worker) const {
    const Tile tile = tile_at(task, scratch_.in(call.workspace, worker));
    // The ring holds the input rows [held, held + taps), each at its index modulo the slots.
    int64_t held = -rows.taps;
    for (int64_t y = tile.top; y < tile.bottom; ++y) {
      float* output = call.output() + tile.output_offset + y * rows.output_stride;
      const bool outside = tile.outside || rows.is_outside(y);
      if (!outside) {
        const int64_t first = rows.first(y);
        for (int64_t row = first; row < first + rows.taps; ++row) {
          if (row >= held && row < held + rows.taps) continue;
          load_row(tile, call.input(0) + row * rows.input_stride, slot(tile, row));
        }
        held = first;
        store_row(tile, y, output);
      }
      if (outside || !columns.outside.empty()) fill_outside(tile, outside, output);
    }
  }

 private:
  struct Tile {
    int64_t left = 0;
    int64_t right = 0;
    int64_t top = 0;
    int64_t bottom = 0;
    Dims plane{};               ///< its index along each of the other axes
    bool outside = false;       ///< along any of those
    int64_t output_offset = 0;  ///< of its plane and its left column
    float* scratch = nullptr;   ///< a spare line, and then the ring
  };

  Tile tile_at(int64_t task, float* scratch) const {
    const auto next_index = [&](int64_t count) {
      const int64_t index = task % count;
      task /= count;
      return index;
    };
    Tile tile{.scratch = scratch};
    tile.left = next_index(ceil_div(columns.size, width_)) * width_;
    tile.right = std::min(tile.left + width_, columns.size);
    tile.top = next_index(ceil_div(rows.size, height_)) * height_;
    tile.bottom = std::min(tile.top + height_, rows.size);
    tile.output_offset = tile.left * columns.output_stride;
    for (auto axis = planes.rbegin(); axis != planes.rend(); ++axis) {
      tile.plane.insert(0, next_index(axis->size));
      tile.outside = tile.outside || axis->is_outside(tile.plane[0]);
      tile.output_offset += tile.plane[0] * axis->output_stride;
    }
    return tile;
  }

  float* slot(const Tile& tile, int64_t row) const {
    return tile.scratch + (1 + (row & (slots_ - 1))) * line_;
  }

  /// Calls `visit(row, weight)` for the same row of each input plane that the tile's is made of.
  template <typename Visit>
  void for_each_plane(const Tile& tile, int level, const float* row, float weight,
                      const Visit& visit) const {
    if (level == tile.plane.size()) return visit(row, weight);
    const ResampledAxis& axis = planes[level];
    int64_t index = axis.first(tile.plane[level]);
    for (const float factor : axis.weights_of(tile.plane[level])) {
      const float* source = row + index++ * axis.input_stride;
      if (factor != 0) for_each_plane(tile, level + 1, source, weight * factor, visit);
    }
  }

  /// Resamples a row along the planes and the columns, into a dense line.
  void load_row(const Tile& tile, const float* row, float* line) const {
    const int64_t count = (tile.right - tile.left) * depth.size;
    bool started = false;
    for_each_plane(tile, 0, row, 1, [&](const float* source, float weight) {
      resample_columns(tile, source, started ? tile.scratch : line);
      if (started) {
        for (int64_t i = 0; i < count; ++i) line[i] += weight * tile.scratch[i];
      } else if (weight != 1) {
        for (int64_t i = 0; i < count; ++i) line[i] *= weight;
      }
      started = true;
    });
  }

  void resample_columns(const Tile& tile, const float* row, float* line) const {
    const int64_t begin = std::max(tile.left, doubled.begin);
    const int64_t pairs = (std::min(tile.right, doubled.end) - begin) / 2;
    if (pairs > 0) {
      const int64_t end = begin + 2 * pairs;
      const auto resample = [&](auto edge, auto middle) {
        edge(columns, tile.left, begin, row, {line, 1});
        middle(columns, begin, pairs, row, line + (begin - tile.left));
        edge(columns, end, tile.right, row, {line + (end - tile.left), 1});
      };
      return columns.taps == 1 ? resample(gather<1>, interleave<1>)
                               : resample(gather<2>, interleave<2>);
    }
    if (depth.size < deep_pixel && columns.is_resized()) {
      const auto kernel = columns.taps == 1   ? gather<1>
                          : columns.taps == 2 ? gather<2>
                          : columns.taps == 4 ? gather<4>
                                              : gather<0>;
      for (int64_t c = 0; c < depth.size; ++c) {
        kernel(columns, tile.left, tile.right, row + c * depth.input_stride,
               {line + c, depth.size});
      }
      return;
    }
    for (int64_t x = tile.left; x < tile.right; ++x) {
      const float* pixel = row + columns.first(x) * columns.input_stride;
      blend({line + (x - tile.left) * depth.size, 1}, depth.size, columns.weights_of(x),
            depth.input_stride, [&](int64_t tap) { return pixel + tap * columns.input_stride; });
    }
  }

  void store_row(const Tile& tile, int64_t y, float* output) const {
    const auto store = [&](int64_t start, int64_t count, Line<float> target) {
      blend(target, count, rows.weights_of(y), 1,
            [&](int64_t tap) { return slot(tile, rows.first(y) + tap) + start; });
    };
    const int64_t pixels = tile.right - tile.left;
    if (depth.size == 1) return store(0, pixels, {output, columns.output_stride});
    if (columns.output_stride == depth.size * depth.output_stride) {
      return store(0, pixels * depth.size, {output, depth.output_stride});
    }
    for (int64_t x = 0; x < pixels; ++x) {
      store(x * depth.size, depth.size, {output + x * columns.output_stride, depth.output_stride});
    }
  }

  void fill_outside(const Tile& tile, bool whole_row, float* output) const {
    for (int64_t x = tile.left; x < tile.right; ++x) {
      if (!whole_row && !columns.is_outside(x)) continue;
      float* pixel = output + (x - tile.left) * columns.output_stride;
      for (int64_t c = 0; c < depth.size; ++c) pixel[c * depth.output_stride] = outside_value_;
    }
  }

  float outside_value_ = 0;
  int64_t slots_ = 0;   // in the ring: a power of two, to spare a division
  int64_t width_ = 0;   // of a tile, in columns
  int64_t height_ = 0;  // of a tile, in rows
  int64_t line_ = 0;    // the elements in a row of a tile
  int64_t tiles_ = 0;
  WorkspaceLayout workspace_;
  Scratch<float> scratch_;
};

Routine configure_resize(const Machine& machine, const Request& request) {
  const auto resampler = std::make_shared<const Resampler>(machine, request);
  const auto run = [resampler, &machine](const Call& call) {
    machine.pool.parallel_for(
        resampler->tiles(), [&](int64_t task, int worker) { resampler->run(call, task, worker); });
  };
  return {run, resampler->workspace_bytes()};
}

}  // namespace

Offers offers(const Machine& machine, const Resize& /*op*/, const Request& /*request*/) {
  return sole_offer(machine, "separable", {}, {}, configure_resize);
}

}  // namespace tilewise::cpu
