// The test of winograd/guard.h. A team of work-items holds one chunk of a tile's channels, a
// channel each, and judges it alone. If every chunk is safe, then so is the tile.
#include "team.h"

/// A set of a tile's inputs or outputs. That in row y and column x is bit 8 y + x.
typedef ulong PixelSet;

/// The first rows and columns, one of each at least.
INLINE PixelSet corner_of(int rows, int columns) {
  return (0x0101010101010101UL >> 8 * (8 - rows)) * ((1U << columns) - 1);
}

/// The outputs whose windows hold one of those inputs.
INLINE PixelSet readers_of(PixelSet inputs) {
  PixelSet in_row = 0;
  UNROLLED for (int x = 0; x <= POINTS_X - TILE_X; ++x) in_row |= inputs >> x;
  PixelSet readers = 0;
  UNROLLED for (int y = 0; y <= POINTS_Y - TILE_Y; ++y) readers |= in_row >> 8 * y;
  return readers & corner_of(TILE_Y, TILE_X);
}

/// The local memory of a work-group.
typedef struct {
  float energies[winograd_group_size];
  uint settled[winograd_group_size][2];  ///< the halves of a PixelSet, for each team
} Votes;

/// Adds a channel's vote, and returns the energy of the chunk. The whole work-group must call it.
INLINE float vote(const float* values, float gain, const Guard* guard, int channels, Team team,
                  local Votes* votes) {
  local uint* settled = votes->settled[get_local_id(0) - team.member];
  if (team.member == 0) settled[0] = settled[1] = 0;
  float squares[POINTS_X] = {0};
  UNROLLED for (int i = 0; i < POINTS_Y * POINTS_X; ++i) {
    squares[i % POINTS_X] = fma(values[i], values[i], squares[i % POINTS_X]);
  }
  UNROLLED for (int x = 1; x < POINTS_X; ++x) squares[0] += squares[x];
  const float energy = fold_team(team, binary_add, squares[0] * gain, votes->energies);

  // In a chunk of next to no energy, the votes are for the outputs that read anything but zeros.
  const float least_energy = energy * guard->least_share / (POINTS_Y * POINTS_X * channels);
  const float least = energy < guard->least_energy ? 0 : sqrt(least_energy / gain);
  PixelSet large = 0;
  UNROLLED for (int i = 0; i < POINTS_Y * POINTS_X; ++i) {
    if (fabs(values[i]) > least) large |= 1UL << (i / POINTS_X * 8 + i % POINTS_X);
  }
  const PixelSet readers = readers_of(large);
  if ((uint)readers != 0) atomic_or(settled, (uint)readers);
  if (TILE_Y > 4 && readers >> 32 != 0) atomic_or(settled + 1, (uint)(readers >> 32));
  return energy;
}

/// Once all have voted. The tile's first `outputs` lie in the image.
INLINE bool is_safe(float energy, const Guard* guard, Point outputs, Team team,
                    local const Votes* votes) {
  local const uint* halves = votes->settled[get_local_id(0) - team.member];
  const PixelSet settled = upsample(halves[1], halves[0]);
  if (energy < guard->least_energy) return settled == 0;
  return energy <= guard->most_energy && (corner_of(outputs.y, outputs.x) & ~settled) == 0;
}
