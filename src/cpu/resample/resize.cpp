// Resize with weighted sums, a tile of the output at a time.
//
// Resampling along the columns is a gather, which is slow. So each input row goes through it once,
// into a ring in scratch, and each output row is a weighted sum of whole rows of that ring.
#include "ops/resize.h"

#include <algorithm>
#include <bit>

#include "core/element.h"
#include "cpu/offers.h"
#include "cpu/resample/resize_roles.h"

namespace tilewise::cpu {
namespace {

/// A tile's row has about this many bytes, so that a ring of a few stays in the first cache.
constexpr int64_t line_bytes = 8192;
/// A tile has at least this many rows, since it must fill the ring afresh.
constexpr int64_t band_rows = 32;

template <typename T>
ResampleKernels<T> resample_kernels(const TypedKernels& kernels) {
  if constexpr (std::is_same_v<T, float>) return kernels.floats;
  if constexpr (std::is_same_v<T, double>) return kernels.doubles;
}

/// The columns of some tiles, in the terms of LineResampling.
template <typename T>
struct ColumnTable {
  ColumnTable(const ResampledAxis& columns, Range range, int64_t lanes) : outputs(range) {
    inputs = {INT64_MAX, 0};
    for (int64_t x = outputs.begin; x < outputs.end; ++x) {
      inputs = {std::min(inputs.begin, columns.first(x)),
                std::max(inputs.end, columns.first(x) + columns.taps)};
    }
    weights.resize(round_up(outputs.size(), lanes) * columns.taps);
    for (int64_t i = 0; i < round_up(outputs.size(), lanes); ++i) {
      const int64_t x = std::min(outputs.begin + i, outputs.end - 1);
      firsts.push_back(static_cast<int32_t>(columns.first(x) - inputs.begin));
      const int32_t ahead = firsts[i] - firsts[i / lanes * lanes];
      is_compact = is_compact && ahead >= 0 && ahead < lanes;
      for (int64_t tap = 0; tap < columns.taps; ++tap)
        weights[(i / lanes * columns.taps + tap) * lanes + i % lanes] =
            static_cast<T>(columns.weights_of(x)[tap]);
    }
  }

  Range outputs;
  Range inputs;
  std::vector<int32_t> firsts;
  std::vector<T> weights;
  bool is_compact = true;
};

/// T is the type of the sums: float for float32, and double for the others.
template <typename T>
class Resampler : ResizeRoles {
 public:
  Resampler(const Machine& machine, const Request& request, WorkspaceLayout& workspace)
      : ResizeRoles(request),
        kernels_(&machine.kernels),
        sums_(resample_kernels<T>(machine.typed_kernels)),
        widen_(type == dtype_of<T>() ? nullptr : machine.typed_kernels.cast(type, dtype_of<T>())),
        narrow_(type == dtype_of<T>() ? nullptr : machine.typed_kernels.cast(dtype_of<T>(), type)),
        slots_(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(rows.taps)))) {
    constexpr int64_t line_elements = line_bytes / sizeof(T);
    const int64_t width = even_part(columns.size, std::max<int64_t>(line_elements / depth.size, 8));
    int64_t widest = width;
    for (int64_t left = 0; left < columns.size; left += width) {
      tables_.emplace_back(columns, Range{left, std::min(left + width, columns.size)}, sums_.lanes);
      widest = std::max(widest, tables_.back().inputs.size());
    }
    line_ = round_up(width * depth.size, sums_.lanes) + sums_.lanes;
    height_ = even_part(rows.size, std::max(band_rows, band_rows * line_elements / line_));
    const int64_t threads = machine.threads();
    ring_ = workspace.add<T>(checked_multiply(line_, slots_ + 1), threads);
    source_ = workspace.add<T>(checked_multiply(widest, depth.size) + sums_.lanes, threads);
    elements_ = workspace.add<std::byte>(widest * depth.size * element_size, threads);
    term_lines_ = workspace.add<const T*>(rows.taps, threads);
    term_weights_ = workspace.add<T>(rows.taps, threads);
  }

  int64_t tasks() const {
    return plane_count() * ceil_div(rows.size, height_) * std::ssize(tables_);
  }

  void run(const Call& call, int64_t task, int worker) const {
    const int64_t bands = ceil_div(rows.size, height_);
    const int64_t top = task / std::ssize(tables_) % bands * height_;
    const Tile tile{&tables_[task % std::ssize(tables_)],
                    plane_at(task / std::ssize(tables_) / bands), call.workspace, worker};
    // The ring holds the input rows [held, held + taps), each at its index modulo the slots.
    int64_t held = -rows.taps;
    for (int64_t y = top; y < std::min(top + height_, rows.size); ++y) {
      std::byte* output =
          call.outputs[0] + (tile.plane.output_offset + y * rows.output_stride) * element_size;
      const bool is_outside = tile.plane.is_outside || rows.is_outside(y);
      if (!is_outside) {
        const int64_t first = rows.first(y);
        for (int64_t row = first; row < first + rows.taps; ++row) {
          if (row >= held && row < held + rows.taps) continue;
          load_row(tile, call.inputs[0] + row * rows.input_stride * element_size, slot(tile, row));
        }
        held = first;
        store_row(tile, y,
                  output + tile.table->outputs.begin * columns.output_stride * element_size);
      }
      fill_outside(*kernels_, tile.table->outputs, is_outside, output);
    }
  }

 private:
  struct Tile {
    const ColumnTable<T>* table;
    Plane plane;
    std::byte* workspace;
    int worker;

    template <typename Element>
    Element* operator[](const Scratch<Element>& scratch) const {
      return scratch.in(workspace, worker);
    }
  };

  T* spare_line(const Tile& tile) const { return tile[ring_]; }
  T* slot(const Tile& tile, int64_t row) const {
    return tile[ring_] + (1 + (row & (slots_ - 1))) * line_;
  }

  /// Calls `visit(row, weight)` for the same row of each input plane that the tile's is made of.
  template <typename Visit>
  void for_each_plane(const Tile& tile, int level, const std::byte* row, double weight,
                      const Visit& visit) const {
    if (level == tile.plane.index.size()) return visit(row, static_cast<T>(weight));
    const ResampledAxis& axis = planes[level];
    int64_t index = axis.first(tile.plane.index[level]);
    for (const double factor : axis.weights_of(tile.plane.index[level])) {
      const std::byte* source = row + index++ * axis.input_stride * element_size;
      if (factor != 0) for_each_plane(tile, level + 1, source, weight * factor, visit);
    }
  }

  /// Resamples a row along the columns and the planes, into a dense line.
  void load_row(const Tile& tile, const std::byte* row, T* line) const {
    const int64_t count = tile.table->outputs.size() * depth.size;
    bool started = false;
    for_each_plane(tile, 0, row, 1, [&](const std::byte* source, T weight) {
      T* target = started ? spare_line(tile) : line;
      resample_columns(tile, source, target);
      const std::array<const T*, 2> lines{target, line};
      const std::array<T, 2> weights{weight, 1};
      if (started || weight != 1)
        sums_.blend({lines.data(), weights.data(), started ? 2 : 1, count, line});
      started = true;
    });
  }

  void resample_columns(const Tile& tile, const std::byte* row, T* line) const {
    const ColumnTable<T>& table = *tile.table;
    const int64_t pixels = table.inputs.size();
    const int64_t count = pixels * depth.size;
    const void* elements = row + table.inputs.begin * columns.input_stride * element_size;
    const bool is_dense =
        (depth.size == 1 || depth.input_stride == 1) && columns.input_stride == depth.size;
    T* source = tile[source_];
    void* dense = widen_ != nullptr ? static_cast<void*>(tile[elements_]) : source;
    if (!is_dense) {
      kernels_->copy_matrix({element_size, pixels, depth.size, elements, columns.input_stride,
                             depth.input_stride, dense, depth.size, 1});
    }
    if (widen_ != nullptr) {
      widen_({is_dense ? elements : dense}, source, count);
    } else if (is_dense) {
      std::memcpy(source, elements, count * sizeof(T));
    }
    std::fill_n(source + count, sums_.lanes, T{});
    sums_.resample({source, line, table.outputs.size(), depth.size, columns.taps,
                    table.firsts.data(), table.weights.data(), table.is_compact});
  }

  void store_row(const Tile& tile, int64_t y, std::byte* output) const {
    const int64_t pixels = tile.table->outputs.size();
    const bool is_dense = has_dense_rows();
    Blend<T> blend{tile[term_lines_],
                   tile[term_weights_],
                   0,
                   pixels * depth.size,
                   is_dense && narrow_ == nullptr ? reinterpret_cast<T*>(output) : spare_line(tile),
                   is_float(type) ? Blend<T>::Result::sum : Blend<T>::Result::rounded_sum};
    int64_t row = rows.first(y);
    for (const double weight : rows.weights_of(y)) {
      tile[term_lines_][blend.terms] = slot(tile, row++);
      tile[term_weights_][blend.terms] = static_cast<T>(weight);
      if (weight != 0) ++blend.terms;
    }
    sums_.blend(blend);
    const void* results = blend.target;
    if (narrow_ != nullptr) {
      narrow_({blend.target}, is_dense ? output : tile[elements_], blend.count);
      results = tile[elements_];
    }
    if (!is_dense) store_pixels(*kernels_, results, pixels, output);
  }

  const Kernels* kernels_;
  ResampleKernels<T> sums_;
  TypedLoop widen_;  // both null if the elements are T
  TypedLoop narrow_;
  int64_t slots_;       // in the ring: a power of two, to spare a division
  int64_t height_ = 0;  // of a tile, in rows
  int64_t line_ = 0;    // the room for a row of a tile
  std::vector<ColumnTable<T>> tables_;
  Scratch<T> ring_;  // after a spare line
  Scratch<T> source_;
  Scratch<std::byte> elements_;
  Scratch<const T*> term_lines_;
  Scratch<T> term_weights_;
};

}  // namespace

Offers typed_offers(const Machine& machine, const Resize& op, const Request& request) {
  const TensorInfo& input = request.input(0);
  const std::vector<ResizeAxis> axes = resize_axes(op, input.shape);
  if (only_copies(axes)) return sole_offer(machine, "nearest", {}, {}, configure_nearest);
  if (input.shape[axes.back().axis] > INT32_MAX) return {};
  if (input.type == DType::f32)
    return sole_offer(machine, "separable", {}, {}, routine_of_tasks<Resampler<float>>);
  // With two axes among the planes, integers would not be summed in the reference's order.
  if (is_half(input.type) || axes.size() > 3) return {};
  return sole_offer(machine, "separable", {}, {}, routine_of_tasks<Resampler<double>>);
}

}  // namespace tilewise::cpu
