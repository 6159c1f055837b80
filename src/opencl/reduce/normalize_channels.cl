// BatchNorm, and InstanceNorm once its means and variances are known.
#include "opencl/kernels/activation.clh"
#include "opencl/reduce/reduce_parameters.h"

kernel void normalize_channels(const NormalizeParameters p, IN(input), OUT(output), IN(scale),
                               IN(shift), IN(mean), IN(variance) OVERFLOW_FLAG) {
  OPEN_FLOATS(input, 0);
  OPEN_FLOATS(output, 1);
  OPEN_FLOATS(scale, 2);
  OPEN_FLOATS(shift, 3);
  OPEN_FLOATS(mean, 4);
  OPEN_FLOATS(variance, 5);

  Offsets at[per_item];
  float values[per_item];
  UNROLLED for (int turn = 0; turn < per_item; ++turn) {
    // Member by member: Mesa 25.0 can lose a whole struct that is stored into a private array.
    const Offsets offsets = offsets_at(&p.elements, min(element_index(turn), p.elements.count - 1));
    UNROLLED for (int t = 0; t < max_tensors; ++t) at[turn].of[t] = offsets.of[t];
    values[turn] = load(input, at[turn].of[1]);
  }
  UNROLLED for (int turn = 0; turn < per_item; ++turn) {
    const int channel = at[turn].of[2];
    const int moments = at[turn].of[3];
    const float factor =
        divide(load(scale, channel), square_root(load(variance, moments) + p.epsilon));
    values[turn] = MULTIPLY_ADD(values[turn] - load(mean, moments), factor, load(shift, channel));
  }
  activate_all(values, per_item, p.activation);
  UNROLLED for (int turn = 0; turn < per_item; ++turn) {
    if (element_index(turn) < p.elements.count) store(output, at[turn].of[0], values[turn]);
  }
}
