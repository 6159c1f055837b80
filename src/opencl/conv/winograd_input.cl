// Bᵀ d B for one channel of one tile, of POINTS_Y x POINTS_X pixels. Channels that only fill a
// vector up get zeros. If GUARDED, it also notes which chunks of channels are unsafe.
#include "opencl/conv/winograd.clh"
#include "opencl/conv/winograd_guard.clh"

INLINE void transform(float* values, Floats elements, int first, int stride) {
  const float along_y[POINTS_Y][POINTS_Y] = MATRIX_Y;
  const float along_x[POINTS_X][POINTS_X] = MATRIX_X;
  float halfway[POINTS_Y * POINTS_X];
  UNROLLED for (int i = 0; i < POINTS_Y * POINTS_X; ++i) {
    halfway[i] = dot_row(along_x[i % POINTS_X], values + i / POINTS_X * POINTS_X, POINTS_X, 1);
  }
  UNROLLED for (int x = 0; x < POINTS_X; ++x) {
    UNROLLED for (int y = 0; y < POINTS_Y; ++y) {
      store(elements, first + (y * POINTS_X + x) * stride,
            dot_row(along_y[y], halfway + x, POINTS_Y, POINTS_X));
    }
  }
}

/// As my_team(), with no division: a team is a power of 2 of neighbouring work-items.
INLINE Team team_in_launch(int size, int count) {
  const int run = get_global_id(0) >> (31 - clz(size));
  return (Team){size, get_local_id(0) & (size - 1), 1, min(run, count - 1), run >= count};
}

kernel void winograd_input(const WinogradInputParameters p, IN(input), OUT(elements), IN(gains),
                           OUT(is_unsafe) OVERFLOW_FLAG) {
  OPEN_FLOATS(input, 0);
  OPEN_FLOATS(elements, 1);
  OPEN(const float, gains);
  const Team team = team_in_launch(p.teams.size, p.tiles.stored.count * p.chunks.value);
  int tile = team.run;
  const int first_channel = take(&tile, p.chunks) * p.chunk_channels;
  const int channel = first_channel + team.member;
  const int channels = min(p.chunk_channels, p.tiles.channels.value - first_channel);
  const bool has_channel = team.member < channels;
  const float gain = GUARDED && has_channel ? gains[channel] : 1;

  const Block outputs = block_of(&p.tiles, (Point){TILE_Y, TILE_X}, tile, channel);
  const Block inputs = {
      outputs.image, channel, {outputs.corner.y - p.pad.y, outputs.corner.x - p.pad.x}};
  const Point size = {has_channel ? p.size.y : 0, p.size.x};
  float values[POINTS_Y * POINTS_X];
  UNROLLED for (int i = 0; i < POINTS_Y * POINTS_X; ++i) {
    values[i] = load_pixel(input, p.input, size, inputs, i / POINTS_X, i % POINTS_X);
  }

  Magnitudes magnitudes;
  measure(&magnitudes, values);
  if (!team.is_spare && team.member < p.chunk_channels && channel < p.stored_channels) {
    transform(values, elements, stored_at(&p.tiles, tile, channel), p.tiles.element_stride);
  }
#if GUARDED
  // The vote comes last, while the stores are on their way.
  local Votes votes;
  OPEN(uchar, is_unsafe);
  const float energy = vote(&magnitudes, gain, &p.guard, channels, team, &votes);
  if (team.is_spare || team.member > 0) return;
  const Point existing = {min(TILE_Y, p.output_size.y - outputs.corner.y),
                          min(TILE_X, p.output_size.x - outputs.corner.x)};
  is_unsafe[team.run] = channels > 0 && !is_safe(energy, &p.guard, existing, team, &votes);
#endif
}
