// CropAndResize, with a work-item for each output. ops/sampling.cpp states where it reads.
#include "opencl/kernels/arithmetic.clh"
#include "opencl/kernels/bad_index.clh"
#include "opencl/kernels/elements.clh"
#include "opencl/resample/sampling_parameters.h"

/// A sample lies `fraction` of the way from one element to the next. Outside, `below` is -1.
typedef struct {
  int below;
  float fraction;
} Place;

INLINE Place place_of(float first, float last, int sample, int count, int size, bool is_nearest) {
  const float edge = size - 1;
  const float start = first * edge;
  const float end = last * edge;
  const float step = divide(end - start, max(count - 1, 1));
  const float unbounded =
      count > 1 && sample == count - 1 ? end : start + (count > 1 ? sample : 0.5f) * step;
  const float place = fmin(fmax(unbounded, fmin(start, end)), fmax(start, end));
  if (!isfinite(step) || place < 0 || place > edge) return (Place){-1, 0};
  const int below = min(convert_int_sat(place), size - 1);
  const float fraction = below == size - 1 ? 0 : place - below;
  return is_nearest ? (Place){below + (fraction >= 0.5f), 0} : (Place){below, fraction};
}

kernel void crop_and_resize(const CropAndResizeParameters p, OUT(output), IN(input), IN(boxes),
                            IN(images), OUT(report)) {
  OPEN(float, output);
  OPEN(const uchar, input);
  OPEN(const float, boxes);
  OPEN(const uchar, images);
  OPEN(long, report);
  if (get_global_id(0) >= p.boxes.elements.count) return;
  const Offsets at = offsets_at(&p.boxes.elements, get_global_id(0));
  const long wanted = load_integer(images, at.of[2] * p.boxes.index_stride, p.boxes.index);
  const int image = checked_index(wanted, p.boxes.images, report);
  if (image < 0) return;

  global const float* box = boxes + at.of[2] * p.boxes.box_strides.y;
  const int next = p.boxes.box_strides.x;
  const Place y =
      place_of(box[0], box[2 * next], at.of[3], p.boxes.cells.y, p.boxes.size.y, p.is_nearest);
  const Place x =
      place_of(box[next], box[3 * next], at.of[4], p.boxes.cells.x, p.boxes.size.x, p.is_nearest);
  if (y.below < 0 || x.below < 0) {
    output[at.of[0]] = p.outside_value;
    return;
  }
  const int plane = at.of[1] + image * p.boxes.image_stride;
  float sum = 0;
  for (int i = 0; i <= (y.fraction > 0); ++i) {
    for (int j = 0; j <= (x.fraction > 0); ++j) {
      const int index =
          plane + (y.below + i) * p.boxes.strides.y + (x.below + j) * p.boxes.strides.x;
      const float value = holds_floats(p.element) ? load_float(input, index, p.element)
                                                  : (float)load_integer(input, index, p.element);
      sum +=
          (i == 0 ? 1 - y.fraction : y.fraction) * (j == 0 ? 1 - x.fraction : x.fraction) * value;
    }
  }
  output[at.of[0]] = sum;
}
