// One work-item for each element of the output.
#include "opencl/attention/attention_parameters.h"
#include "opencl/kernels/floats.clh"

kernel void rotary_embedding(const RotaryParameters p, OUT(output), IN(input), IN(cosines),
                             IN(sines) OVERFLOW_FLAG) {
  OPEN_FLOATS(output, 0);
  OPEN_FLOATS(input, 1);
  OPEN_FLOATS(cosines, 2);
  OPEN_FLOATS(sines, 3);
  int row = get_global_id(0);
  const int column = take(&row, p.columns);
  if (row >= p.rows.count) return;
  const Offsets at = offsets_at(&p.rows, row);

  float value = load(input, at.of[1] + column * p.column_strides[1]);
  if (column < p.size) {
    const int distance = p.interleaved ? 1 : p.size / 2;
    const bool is_first = p.interleaved ? column % 2 == 0 : column < distance;
    const int partner = is_first ? column + distance : column - distance;
    const int pair = p.interleaved ? column / 2 : min(column, partner);
    const int angle = p.has_angle_per_element ? column : pair;
    const float other = load(input, at.of[1] + partner * p.column_strides[1]);
    value = fma(value, load(cosines, at.of[2] + angle * p.column_strides[2]),
                (is_first ? -other : other) * load(sines, at.of[3] + angle * p.column_strides[3]));
  }
  store(output, at.of[0] + column * p.column_strides[0], value);
}
