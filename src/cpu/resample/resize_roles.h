// The parts that the axes of a Resize play on the CPU.
#pragma once

#include <span>
#include <vector>

#include "backend/backend.h"
#include "cpu/machine.h"
#include "ops/movement.h"
#include "ops/window.h"

namespace tilewise::cpu {

/// One axis of the two tensors. If it has no table, each output is the input of the same index.
struct ResampledAxis {
  int64_t size = 1;
  int64_t input_stride = 0;
  int64_t output_stride = 0;
  int64_t taps = 1;
  std::vector<int64_t> firsts{};
  std::vector<double> weights{1};
  std::vector<uint8_t> outside{};  ///< empty, if no output is

  bool is_resized() const { return !firsts.empty(); }
  bool is_outside(int64_t i) const { return !outside.empty() && outside[i] != 0; }
  int64_t first(int64_t i) const { return is_resized() ? firsts[i] : i; }
  std::span<const double> weights_of(int64_t i) const {
    return std::span(weights).subspan(is_resized() ? i * taps : 0, taps);
  }
};

/// A part that no axis plays has a size of 1. Resampling the columns, the planes and then the rows
/// goes from the last axis to the first, as the reference does.
struct ResizeRoles {
  explicit ResizeRoles(const Request& request);

  ResampledAxis rows;                 ///< the first that is resized, or else any other
  std::vector<ResampledAxis> planes;  ///< all the others, resized or not
  ResampledAxis columns;              ///< the last that is resized
  ResampledAxis depth;  ///< the output's innermost, if it is not resized: often the channels
  DType type;
  int64_t element_size;
  ElementBytes outside_value;

  struct Plane {
    Dims index{};
    bool is_outside = false;
    int64_t output_offset = 0;
  };
  int64_t plane_count() const;
  Plane plane_at(int64_t number) const;

  /// Whether the pixels of an output row lie end to end.
  bool has_dense_rows() const;
  /// Copies some dense pixels into an output row, from `target` on.
  void store_pixels(const Kernels& kernels, const void* pixels, int64_t count,
                    std::byte* target) const;
  /// Gives the outside value to those pixels of an output row that need it.
  void fill_outside(const Kernels& kernels, Range pixels, bool is_row_outside,
                    std::byte* row) const;
};

/// For a Resize that only copies.
Routine configure_nearest(const Machine& machine, const Request& request);

}  // namespace tilewise::cpu
