// Resizes along up to two axes, by tables that the host has made: see ops/resize.h.
#include "opencl/kernels/floats.clh"
#include "opencl/resample/sampling_parameters.h"

/// The taps of an output along one axis.
typedef struct {
  int first;  ///< negative, if the output takes the outside value
  int count;
  int stride;
  global const float* weights;
} Taps;

INLINE Taps taps_of(ResizeAxis axis, int output, global const int* firsts,
                    global const float* weights) {
  return (Taps){firsts[axis.firsts + output], axis.taps, axis.input_stride,
                weights + axis.weights + output * axis.taps};
}

kernel void resize(const ResizeParameters p, IN(input), OUT(output), IN(firsts),
                   IN(weights) OVERFLOW_FLAG) {
  OPEN_FLOATS(input, 0);
  OPEN_FLOATS(output, 1);
  OPEN(const int, firsts);
  OPEN(const float, weights);
  const int index = get_global_id(0);
  if (index >= p.elements.count) return;
  const Offsets at = offsets_at(&p.elements, index);
  const Taps outer = taps_of(p.outer, at.of[2], firsts, weights);
  const Taps inner = taps_of(p.inner, at.of[3], firsts, weights);
  if (outer.first < 0 || inner.first < 0) {
    store(output, at.of[0], p.outside_value);
    return;
  }

  if (outer.count == 1 && inner.count == 1) {  // arithmetic might change the bits of a NaN
    store(output, at.of[0],
          load(input, at.of[1] + outer.first * outer.stride + inner.first * inner.stride));
    return;
  }

  // A weight of 0 is skipped, lest it bring in a NaN. Adding to -0 keeps the sign of a zero.
  float sum = -0.0f;
  for (int i = 0; i < outer.count; ++i) {
    if (outer.weights[i] == 0) continue;
    const Floats line = advanced(input, at.of[1] + (outer.first + i) * outer.stride);
    float line_sum = -0.0f;
    for (int j = 0; j < inner.count; ++j) {
      const float value = load(line, (inner.first + j) * inner.stride);
      if (inner.weights[j] != 0) line_sum = MULTIPLY_ADD(inner.weights[j], value, line_sum);
    }
    sum = MULTIPLY_ADD(outer.weights[i], line_sum, sum);
  }
  store(output, at.of[0], sum);
}
