// Bᵀ d B for one channel of one tile, of POINTS_Y x POINTS_X pixels. Channels that only fill a
// vector up get zeros. If GUARDED, it also notes which chunks of channels are unsafe.
#include "winograd.h"
#include "winograd_guard.h"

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

kernel void winograd_input(const WinogradInputParameters p, IN(input), OUT(elements), IN(gains),
                           OUT(is_unsafe)) {
  OPEN_FLOATS(input, 0);
  OPEN_FLOATS(elements, 1);
  const Team team = my_team(p.teams, p.tiles.stored.count * p.chunks.value);
  int tile = team.run;
  const int first_channel = take(&tile, p.chunks) * p.chunk_channels;
  const int channel = first_channel + team.member;
  const int channels = min(p.chunk_channels, p.tiles.channels.value - first_channel);
  const bool has_channel = team.member < channels;

  const Block outputs = block_of(&p.tiles, (Point){TILE_Y, TILE_X}, tile, channel);
  const Block inputs = {
      outputs.image, channel, {outputs.corner.y - p.pad.y, outputs.corner.x - p.pad.x}};
  const Point size = {has_channel ? p.size.y : 0, p.size.x};
  float values[POINTS_Y * POINTS_X];
  UNROLLED for (int i = 0; i < POINTS_Y * POINTS_X; ++i) {
    values[i] = load_pixel(input, p.input, size, inputs, i / POINTS_X, i % POINTS_X);
  }

#if GUARDED
  local Votes votes;
  OPEN(const float, gains);
  OPEN(uchar, is_unsafe);
  const float gain = has_channel ? gains[channel] : 1;
  const float energy = vote(values, gain, &p.guard, channels, team, &votes);
#endif
  if (!team.is_spare && team.member < p.chunk_channels && channel < p.stored_channels) {
    transform(values, elements, stored_at(&p.tiles, tile, channel), p.tiles.element_stride);
  }
#if GUARDED
  barrier(CLK_LOCAL_MEM_FENCE);
  if (team.is_spare || team.member > 0) return;
  const Point existing = {min(TILE_Y, p.output_size.y - outputs.corner.y),
                          min(TILE_X, p.output_size.x - outputs.corner.x)};
  is_unsafe[team.run] = channels > 0 && !is_safe(energy, &p.guard, existing, team, &votes);
#endif
}
