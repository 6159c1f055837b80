#include "cpu/conv/winograd_tiles.h"

namespace tilewise::cpu {
namespace {

std::vector<float> filter_matrix(winograd::Scheme scheme) {
  const winograd::Matrices matrices = winograd::matrices(scheme);
  std::vector<float> rows;
  for (int point = 0; point < scheme.points(); ++point) {
    for (int k = 0; k < scheme.kernel; ++k)
      rows.push_back(static_cast<float>(matrices.filter[point][k]));
  }
  return rows;
}

}  // namespace

TileAxis::TileAxis(const Window& geometry, winograd::Scheme transform)
    : window(geometry), scheme(transform), spacing(window.kernel > 1 ? window.dilation : 1) {
  const int64_t span = spacing * scheme.tile;
  tiles = window.output / span * spacing + std::min(window.output % span, spacing);
}

int TileAxis::points_within(int64_t distance, int limit) const {
  const int64_t points = spacing == 1 ? distance : ceil_div(distance, spacing);
  return static_cast<int>(std::clamp<int64_t>(points, 0, limit));
}

TileGrid::TileGrid(const Schemes& schemes, const Window& y, const Window& x)
    : y_(y, schemes.y), x_(x, schemes.x) {}

OutputTile TileGrid::operator[](int64_t index) const {
  const int64_t line = index / x_.tiles;
  const int64_t y = y_.first_output(line % y_.tiles);
  const int64_t x = x_.first_output(index % x_.tiles);
  return {line / y_.tiles, y, x, y_.points_within(y_.window.output - y, y_.scheme.tile),
          x_.points_within(x_.window.output - x, x_.scheme.tile)};
}

void TileGrid::place(const OutputTile& tile, const float* input, const ImageStrides& strides,
                     WinogradInputTile& job) const {
  const int64_t y = y_.window.position(tile.y);
  const int64_t x = x_.window.position(tile.x);
  job.points_y = y_.scheme.points();
  job.points_x = x_.scheme.points();
  job.top = y_.points_within(-y, job.points_y);
  job.bottom = y_.points_within(y_.window.input - y, job.points_y);
  job.left = x_.points_within(-x, job.points_x);
  job.right = x_.points_within(x_.window.input - x, job.points_x);
  const bool meets_image = job.top < job.bottom && job.left < job.right;
  job.input = spaced(strides.pixels(meets_image ? input : nullptr, tile.image,
                                    y + job.top * y_.spacing, x + job.left * x_.spacing));
}

void TileGrid::place(const OutputTile& tile, float* output, const ImageStrides& strides,
                     const float* residual, const ImageStrides& residual_strides,
                     WinogradOutputTile& job) const {
  job.points_y = y_.scheme.points();
  job.points_x = x_.scheme.points();
  job.tile_height = y_.scheme.tile;
  job.tile_width = x_.scheme.tile;
  job.rows = tile.rows;
  job.columns = tile.columns;
  job.output = spaced(strides.pixels(output, tile.image, tile.y, tile.x));
  job.residual = spaced(residual_strides.pixels(residual, tile.image, tile.y, tile.x));
}

OutputPixel* TileGrid::list_outputs(const OutputTile& tile, OutputPixel* list) const {
  for (int row = 0; row < tile.rows; ++row) {
    for (int column = 0; column < tile.columns; ++column) {
      *list++ = {tile.image, tile.y + row * y_.spacing, tile.x + column * x_.spacing};
    }
  }
  return list;
}

FilterTransform::FilterTransform(const Kernels& kernels, const Schemes& schemes)
    : kernels_(&kernels),
      schemes_(schemes),
      g_y_(filter_matrix(schemes.y)),
      g_x_(filter_matrix(schemes.x)) {}

int64_t FilterTransform::scratch_size(int64_t count) const {
  return count * schemes_.x.kernel * (schemes_.y.kernel + schemes_.y.points());
}

void FilterTransform::run(const TapMatrix& matrix, int64_t first, int64_t count, int64_t width,
                          float* output, int64_t element_stride, float* scratch) const {
  const int64_t run = matrix.depth * width;
  const int64_t row = schemes_.x.kernel * run;
  float* half_done = scratch + schemes_.y.kernel * row;
  pack_columns(*kernels_, matrix, first, count, width, scratch);
  kernels_->winograd_filter(
      {schemes_.y.points(), schemes_.y.kernel, g_y_.data(), row, scratch, row, half_done, row});
  const int points_x = schemes_.x.points();
  for (int64_t y = 0; y < schemes_.y.points(); ++y) {
    kernels_->winograd_filter({points_x, schemes_.x.kernel, g_x_.data(), run, half_done + y * row,
                               run, output + y * points_x * element_stride, element_stride});
  }
}

}  // namespace tilewise::cpu
