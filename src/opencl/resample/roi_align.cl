// A work-item reduces the samples of one cell of a box, in one channel.
#include "opencl/kernels/bad_index.clh"
#include "opencl/kernels/elements.clh"
#include "opencl/resample/sampling.clh"

/// One side of a cell. Of its samples, `count` from the `first` on are worth a look.
typedef struct {
  float start;
  float step;
  float samples;
  float first;
  int count;
} Side;

INLINE Side side_of(const RoiAlignParameters* p, float from, float to, int cell, int cells,
                    int size) {
  const float shift = p->half_pixel ? 0.5f : 0;
  const float origin = bounded(from * p->scale - shift);
  const float length = bounded(to * p->scale - shift) - origin;
  const float extent = divide(p->half_pixel ? length : fmax(length, 1), cells);
  const float samples = p->samples > 0 ? p->samples : fmax(ceil(extent), 0);
  const float start = fma(cell, extent, origin);
  const float step = divide(extent, samples);
  // With one for each pixel they are from a half to one apart, so few of a huge box are near.
  const float first = p->samples > 0 ? 0 : clamp(floor((-4 - start) / step), 0.0f, samples);
  const float count = p->samples > 0 ? samples : fmin(samples - first, 2.0f * size + 16);
  return (Side){start, step, samples, first, convert_int_sat(count)};
}

INLINE Taps taps_at(Side side, int sample, int size) {
  const float place = fma(side.first + sample + 0.5f, side.step, side.start);
  if (!(place >= -1 && place <= size)) return (Taps){{-1, -1}, {0, 0}};
  const float inside = clamp(place, 0.0f, (float)(size - 1));
  const int below = min((int)inside, size - 1);
  const float fraction = inside - below;
  return (Taps){{below, min(below + 1, size - 1)}, {1 - fraction, fraction}};
}

kernel void roi_align(const RoiAlignParameters p, OUT(output), IN(input), IN(boxes), IN(images),
                      OUT(report) OVERFLOW_FLAG) {
  OPEN_FLOATS(output, 0);
  OPEN_FLOATS(input, 1);
  OPEN_FLOATS(boxes, 2);
  OPEN(const uchar, images);
  OPEN(long, report);
  if (get_global_id(0) >= p.boxes.elements.count) return;
  const Offsets at = offsets_at(&p.boxes.elements, get_global_id(0));
  const long wanted = load_integer(images, at.of[2] * p.boxes.index_stride, p.boxes.index);
  const int image = checked_index(wanted, p.boxes.images, report);
  if (image < 0) return;

  const Floats plane = advanced(input, at.of[1] + image * p.boxes.image_stride);
  const Floats box = advanced(boxes, at.of[2] * p.boxes.box_strides.y);
  const int next = p.boxes.box_strides.x;
  const Side rows =
      side_of(&p, load(box, next), load(box, 3 * next), at.of[3], p.boxes.cells.y, p.boxes.size.y);
  const Side columns =
      side_of(&p, load(box, 0), load(box, 2 * next), at.of[4], p.boxes.cells.x, p.boxes.size.x);
  if (rows.count <= 0 || columns.count <= 0) {
    store(output, at.of[0], 0);
    return;
  }

  float result = p.is_average ? 0 : -INFINITY;
  for (int i = 0; i < rows.count; ++i) {
    const Taps y = taps_at(rows, i, p.boxes.size.y);
    float line = 0;
    for (int j = 0; j < columns.count; ++j) {
      const Taps x = taps_at(columns, j, p.boxes.size.x);
      const bool is_outside = y.indices[0] < 0 || x.indices[0] < 0;
      const float sample = is_outside ? 0 : reduce_taps(plane, p.boxes.strides, y, x, p.is_average);
      line = p.is_average ? line + sample : j == 0 ? sample : greater(line, sample);
    }
    result = p.is_average ? result + line : greater(result, line);
  }
  store(output, at.of[0], p.is_average ? divide(result, rows.samples * columns.samples) : result);
}
