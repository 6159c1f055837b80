#include "backend/winograd_tiles.h"

#include "winograd/matrices.h"

namespace tilewise {
namespace {

/// The tile for a kernel size and a number of points, or 0 if there is none.
int64_t tile_for(const Window& window, int64_t points) {
  const int64_t tile = window.kernel == 1 ? 1 : points + 1 - window.kernel;
  const bool dense = window.stride == 1 && (window.dilation == 1 || window.kernel == 1);
  return dense && winograd::is_supported(tile, window.kernel) ? tile : 0;
}

}  // namespace

std::vector<Size2d> winograd_tiles(const Window2d& window) {
  std::vector<Size2d> tiles;
  if (window.y.kernel * window.x.kernel <= 1) return tiles;
  for (int64_t points = 4; points <= winograd::max_points; points += 2) {
    const Size2d tile{tile_for(window.y, points), tile_for(window.x, points)};
    if (tile.height > 0 && tile.width > 0) tiles.push_back(tile);
  }
  return tiles;
}

std::string winograd_name(Size2d tile, Size2d kernel) {
  return formatted("winograd_f{}x{}_{}x{}", tile.height, tile.width, kernel.height, kernel.width);
}

}  // namespace tilewise
