#include "cpu/conv/winograd_guard.h"

#include <bit>

#include "winograd/guard.h"

namespace tilewise::cpu {
namespace {

/// A set of a tile's inputs or outputs. That in row y and column x is bit 8 y + x.
using PixelSet = uint64_t;
static_assert(winograd::max_points <= 8);

/// The rows [top, bottom) of the columns [left, right).
PixelSet rectangle(int top, int bottom, int left, int right) {
  if (top >= bottom || left >= right) return 0;
  const PixelSet first_column = PixelSet{0x0101010101010101} >> 8 * (8 - (bottom - top));
  return first_column * ((1U << right) - (1U << left)) << 8 * top;
}

}  // namespace

bool is_safe_tile(const Kernels& kernels, const Schemes& schemes, const OutputTile& tile,
                  const WinogradInputTile& inputs, float energy) {
  if (!(energy <= winograd::most_tile_energy)) return false;
  PixelSet untried = rectangle(inputs.top, inputs.bottom, inputs.left, inputs.right);
  const auto pixel_at = [&](int bit) {
    return inputs.input.data + (bit / 8 - inputs.top) * inputs.input.row_stride +
           (bit % 8 - inputs.left) * inputs.input.pixel_stride;
  };

  if (energy < winograd::least_tile_energy) {
    for (; untried != 0; untried &= untried - 1) {
      if (!kernels.are_zeros(pixel_at(std::countr_zero(untried)), inputs.channels)) return false;
    }
    return true;
  }

  // The last input of a window is read by the most outputs that are still to come. On ordinary data
  // it is large enough, so four pixels settle a tile of a 3×3 kernel.
  const float least = energy * winograd::least_energy_share(schemes) /
                      static_cast<float>(schemes.elements() * inputs.channels);
  for (PixelSet unsettled = rectangle(0, tile.rows, 0, tile.columns); unsettled != 0;) {
    const int output = std::countr_zero(unsettled);
    const PixelSet window = rectangle(0, schemes.y.kernel, 0, schemes.x.kernel) << output;
    if ((window & untried) == 0) return false;
    const int input = 63 - std::countl_zero(window & untried);
    untried &= ~(PixelSet{1} << input);
    if (!kernels.exceeds_energy(pixel_at(input), inputs.gains, inputs.channels, least)) continue;
    const int bottom = input / 8 + 1;
    const int right = input % 8 + 1;
    unsettled &= ~rectangle(std::max(bottom - schemes.y.kernel, 0), bottom,
                            std::max(right - schemes.x.kernel, 0), right);
  }
  return true;
}

}  // namespace tilewise::cpu
