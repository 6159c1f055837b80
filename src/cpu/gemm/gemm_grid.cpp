#include "cpu/gemm/gemm_grid.h"

#include <algorithm>

namespace tilewise::cpu {
namespace {

/// Cores differ in speed, most of all where they share a matrix engine, and all wait for the last
/// task of the slowest. So a long product has more tasks, as far as each is worth its overhead.
int64_t wanted_tasks(const Machine& machine, const GemmGrid::Outline& outline) {
  if (machine.threads() == 1) return 1;
  constexpr double products_per_task = 1e6;
  const auto threads = static_cast<double>(machine.threads());
  const double products = static_cast<double>(outline.rows) * static_cast<double>(outline.columns) *
                          static_cast<double>(outline.depth);
  return static_cast<int64_t>(std::clamp(products / products_per_task, 4 * threads, 16 * threads));
}

}  // namespace

GemmGrid::GemmGrid(const Machine& machine, const Outline& outline) {
  const int64_t tiles = ceil_div(outline.rows, outline.tile_rows);
  const int64_t panels = ceil_div(outline.columns, outline.panel_width);
  down = ceil_div(tiles, outline.most_tiles);
  across = 1;

  // Threads that have rows of their own meet, in the next layer, the data that they wrote.
  constexpr int64_t fewest_own_tiles = 8;
  if (outline.matrices == 1 && tiles >= fewest_own_tiles * machine.threads()) {
    down = round_up(down, machine.threads());
  }
  // To balance them, cut further along whichever side makes them share less data.
  const int64_t wanted = wanted_tasks(machine, outline);
  while (outline.matrices * down * across < wanted && (down < tiles || across < panels)) {
    const bool wide = outline.columns * down > outline.rows * across;
    const bool has_enough = outline.matrices * down * across >= machine.threads();
    if (across < panels && (wide || down >= tiles || (outline.reuses_rows && has_enough))) {
      across *= 2;
    } else {
      down *= 2;
    }
  }
  down = std::min(down, tiles);
  block_columns = ceil_div(panels, across) * outline.panel_width;
  across = ceil_div(outline.columns, block_columns);
}

}  // namespace tilewise::cpu
