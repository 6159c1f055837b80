// The geometry of Winograd's tiles, shared by the convolution and by the public stages.
#pragma once

#include "cpu/conv/algorithm.h"
#include "winograd/schemes.h"

namespace tilewise::cpu {

using winograd::Schemes;

/// The tiles along one axis. In a dilated convolution, the outputs that are a whole number of
/// dilations apart make a dense one. So the inputs and outputs of a tile lie `spacing` apart, and
/// as many tiles interlock.
struct TileAxis {
  TileAxis(const Window& geometry, winograd::Scheme transform);

  int64_t first_output(int64_t tile) const {
    return tile / spacing * spacing * scheme.tile + tile % spacing;
  }
  /// How many of a tile's points, of which there are `limit`, lie within that distance.
  int points_within(int64_t distance, int limit) const;

  Window window;
  winograd::Scheme scheme;
  int64_t spacing;
  int64_t tiles;
};

/// The outputs of a tile that lie in the image, from (y, x) on.
struct OutputTile {
  int64_t image;
  int64_t y;
  int64_t x;
  int rows;
  int columns;
};

/// The tiles of a batch of images, numbered in row order, image after image.
class TileGrid {
 public:
  TileGrid(const Schemes& schemes, const Window& y, const Window& x);

  int64_t tiles_per_image() const { return y_.tiles * x_.tiles; }
  OutputTile operator[](int64_t index) const;

  // These fill in where a tile lies. The caller fills in the rest.
  void place(const OutputTile& tile, const float* input, const ImageStrides& strides,
             WinogradInputTile& job) const;
  void place(const OutputTile& tile, float* output, const ImageStrides& strides,
             const float* residual, const ImageStrides& residual_strides,
             WinogradOutputTile& job) const;

  /// Writes the tile's outputs in row order, and returns the end of the list.
  OutputPixel* list_outputs(const OutputTile& tile, OutputPixel* list) const;

 private:
  template <typename T>
  Pixels<T> spaced(Pixels<T> pixels) const {
    return {pixels.data, pixels.row_stride * y_.spacing, pixels.pixel_stride * x_.spacing};
  }

  TileAxis y_;
  TileAxis x_;
};

/// G g Gᵀ for runs of filters.
class FilterTransform {
 public:
  FilterTransform(const Kernels& kernels, const Schemes& schemes);

  /// The floats of scratch memory for runs of that length.
  int64_t scratch_size(int64_t count) const;

  /// Takes `count` columns of the matrix from `first` on, padded to `width`. Each element of the
  /// result is a run of depth × width floats, and they are `element_stride` apart.
  void run(const TapMatrix& matrix, int64_t first, int64_t count, int64_t width, float* output,
           int64_t element_stride, float* scratch) const;

 private:
  const Kernels* kernels_;
  Schemes schemes_;
  std::vector<float> g_y_;
  std::vector<float> g_x_;
};

}  // namespace tilewise::cpu
