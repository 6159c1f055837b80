// The test of winograd/guard.h. A team of work-items holds one chunk of a tile's channels, a
// channel each, and judges it alone. If every chunk is safe, then so is the tile.
#include "team.h"

/// A set of a tile's outputs. That in row y and column x is bit 8 y + x.
typedef ulong OutputSet;

/// The first rows and columns, one of each at least.
INLINE OutputSet corner_of(int rows, int columns) {
  return (0x0101010101010101UL >> 8 * (8 - rows)) * ((1U << columns) - 1);
}

/// What the guard needs of one channel of a tile.
typedef struct {
  float squares;
  float peaks[TILE_Y][TILE_X];  ///< the largest magnitude in each output's window
} Magnitudes;

INLINE void measure(Magnitudes* found, const float* values) {
  float squares[POINTS_X] = {0};
  UNROLLED for (int i = 0; i < POINTS_Y * POINTS_X; ++i) {
    squares[i % POINTS_X] = fma(values[i], values[i], squares[i % POINTS_X]);
  }
  found->squares = 0;
  UNROLLED for (int x = 0; x < POINTS_X; ++x) found->squares += squares[x];

  UNROLLED for (int x = 0; x < TILE_X; ++x) {
    float in_row[POINTS_Y];
    UNROLLED for (int y = 0; y < POINTS_Y; ++y) {
      const float* window = values + y * POINTS_X + x;
      in_row[y] = fabs(window[0]);
      UNROLLED for (int i = 1; i <= POINTS_X - TILE_X; ++i) {
        in_row[y] = fmax(in_row[y], fabs(window[i]));
      }
    }
    UNROLLED for (int y = 0; y < TILE_Y; ++y) {
      found->peaks[y][x] = in_row[y];
      UNROLLED for (int i = 1; i <= POINTS_Y - TILE_Y; ++i) {
        found->peaks[y][x] = fmax(found->peaks[y][x], in_row[y + i]);
      }
    }
  }
}

/// The local memory of a work-group.
typedef struct {
  float4 energies[winograd_group_size / 4];  ///< a float for each work-item
  uint settled[winograd_group_size][2];      ///< the halves of an OutputSet, for each team
} Votes;

/// The sum of the energies of a team of 4 or more, in a fixed order.
INLINE float team_energy(float energy, Team team, local Votes* votes) {
  ((local float*)votes->energies)[get_local_id(0)] = energy;
  barrier(CLK_LOCAL_MEM_FENCE);
  local const float4* quads = votes->energies + (get_local_id(0) - team.member) / 4;
  float4 sum = 0;
  _Pragma("unroll 8") for (int i = 0; i < team.size / 4; ++i) sum += quads[i];
  return (sum.x + sum.y) + (sum.z + sum.w);
}

/// Marks the outputs for which this channel has a large input, and returns the energy of the team's
/// chunk of channels. The whole work-group must call it.
INLINE float vote(const Magnitudes* own, float gain, const Guard* guard, int channels, Team team,
                  local Votes* votes) {
  local uint* halves = votes->settled[get_local_id(0) - team.member];
  if (team.member == 0) halves[0] = halves[1] = 0;
  const float energy = team_energy(own->squares * gain, team, votes);

  // In a chunk of next to no energy, the votes are for the outputs that read anything but zeros.
  const float inputs = POINTS_Y * POINTS_X * channels;
  const float least = energy < guard->least_energy
                          ? 0
                          : native_sqrt(native_divide(energy * guard->least_share, gain * inputs));
  OutputSet large = 0;
  UNROLLED for (int y = 0; y < TILE_Y; ++y) {
    UNROLLED for (int x = 0; x < TILE_X; ++x) {
      if (own->peaks[y][x] > least) large |= 1UL << (8 * y + x);
    }
  }
  if ((uint)large != 0) atomic_or(halves, (uint)large);
  if (TILE_Y > 4 && large >> 32 != 0) atomic_or(halves + 1, (uint)(large >> 32));
  barrier(CLK_LOCAL_MEM_FENCE);
  return energy;
}

/// After the vote. The tile's first `outputs` lie in the image.
INLINE bool is_safe(float energy, const Guard* guard, Point outputs, Team team,
                    local const Votes* votes) {
  local const uint* halves = votes->settled[get_local_id(0) - team.member];
  const OutputSet settled = upsample(halves[1], halves[0]);
  if (energy < guard->least_energy) return settled == 0;
  return energy <= guard->most_energy && (corner_of(outputs.y, outputs.x) & ~settled) == 0;
}
