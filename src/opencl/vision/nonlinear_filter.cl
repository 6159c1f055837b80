// Medians, minima and maxima over a list of cells.
#include "opencl/vision/image.clh"

typedef struct {
  const FilterParameters* p;
  global const uchar* input;
  global const Point* cells;
  Element corner;
} Neighbors;

INLINE float neighbor(Neighbors n, int i) {
  return pixel_at(&n.p->input, n.input, n.corner.y + n.cells[i].y, n.corner.x + n.cells[i].x,
                  n.corner.channel);
}

INLINE float middle_of(float a, float b, float c) { return fmax(fmin(a, b), fmin(fmax(a, b), c)); }

/// Of three sorted triples, it lies between the greatest low, the middle middle and the least high.
INLINE float median_of_nine(Neighbors n) {
  float low = -INFINITY;
  float high = INFINITY;
  float middles[3];
  UNROLLED for (int i = 0; i < 3; ++i) {
    const float a = neighbor(n, 3 * i);
    const float b = neighbor(n, 3 * i + 1);
    const float c = neighbor(n, 3 * i + 2);
    if (isnan(a) || isunordered(b, c)) return NAN;
    low = fmax(low, fmin(fmin(a, b), c));
    high = fmin(high, fmax(fmax(a, b), c));
    middles[i] = middle_of(a, b, c);
  }
  return middle_of(low, middle_of(middles[0], middles[1], middles[2]), high);
}

/// Turns the bits of a float into an int of the same order, and back.
INLINE int flip_order(int bits) { return bits ^ ((bits >> 31) & INT_MAX); }

/// Finds the bits from the highest down, by counting the cells below each guess.
INLINE float median_by_bisection(Neighbors n) {
  const bool is_byte = n.p->input.bytes == 1;
  int found = is_byte ? 0 : INT_MIN;
  for (uint bit = is_byte ? 128 : 1u << 31; bit > 0; bit /= 2) {
    const int guess = found ^ bit;
    int below = 0;
    for (int i = 0; i < n.p->cells; ++i) {
      const float value = neighbor(n, i);
      if (isnan(value)) return NAN;
      below += (is_byte ? (int)value : flip_order(as_int(value))) < guess;
    }
    if (below <= n.p->cells / 2) found = guess;
  }
  return is_byte ? found : as_float(flip_order(found));
}

INLINE float extreme(Neighbors n, bool is_min) {
  float best = neighbor(n, 0);
  for (int i = 1; i < n.p->cells; ++i) {
    const float value = neighbor(n, i);
    if (isnan(value) || (is_min ? value < best : value > best)) best = value;
  }
  return best;
}

kernel void nonlinear_filter(const FilterParameters p, OUT(output), IN(input), IN(cells)) {
  OPEN(uchar, output);
  OPEN(const uchar, input);
  OPEN(const Point, cells);
  const Element at = element_at(&p.output, get_global_id(0));
  if (at.y >= p.output.height) return;
  const Neighbors n = {&p, input, cells, {at.y - p.centre.y, at.x - p.centre.x, at.channel}};
  float result = p.function != filter_median ? extreme(n, p.function == filter_min)
                 : p.cells == 9              ? median_of_nine(n)
                                             : median_by_bisection(n);
  if (p.function == filter_keep_maxima) {
    const float pixel = pixel_at(&p.input, input, at.y, at.x, at.channel);
    result = pixel >= result ? pixel : 0;
  }
  put_pixel(&p.output, output, at, result);
}
