// Packing the right-hand matrix of a GEMM into the panels that Gemm::b describes.
#pragma once

#include <span>

#include "cpu/machine.h"

namespace tilewise::cpu {

/// A matrix whose rows come in runs: one run of `depth` rows for each tap of a kernel. It may have
/// any alignment.
struct TapMatrix {
  const std::byte* data = nullptr;
  int64_t columns = 0;
  int64_t depth = 0;
  Size2d taps{};
  int64_t column_stride = 0;
  int64_t depth_stride = 0;
  Size2d tap_strides{0, 0};
  const float* scale = nullptr;  ///< optional: a factor for each column
  bool has_merged_rows = false;  ///< whether the product takes each row of taps as one long tap
  DType type = DType::f32;       ///< for a staged product, it may be a 16-bit float

  int64_t runs() const { return has_merged_rows ? taps.height : taps.height * taps.width; }
  int64_t run_depth() const { return has_merged_rows ? taps.width * depth : depth; }
  int64_t rows() const { return taps.height * taps.width * depth; }
};

inline int64_t padded_columns(const Kernels& kernels, int64_t columns) {
  return round_up(columns, kernels.lanes);
}

inline int64_t packed_size(const Kernels& kernels, const TapMatrix& matrix) {
  return matrix.rows() * padded_columns(kernels, matrix.columns);
}

/// Writes `count` columns from `first` on, row after row, with zeros up to `width`. A matrix of
/// 16-bit floats needs scratch for as many `halves`.
void pack_columns(const Kernels& kernels, const TapMatrix& matrix, int64_t first, int64_t count,
                  int64_t width, float* target, std::byte* halves = nullptr);

/// Writes the panel that begins at column `first` to its place in `packed`.
void pack_panel(const Kernels& kernels, const TapMatrix& matrix, int64_t first, float* packed);

/// Packs `count` matrices of one size, one after another, in parallel.
void pack_panels(const Machine& machine, int64_t count, FunctionRef<TapMatrix(int64_t)> matrix,
                 float* target);

}  // namespace tilewise::cpu
