// A chain of broadcasting operators. Each stage may combine the value so far with one more operand,
// and then applies a function. The chain is an argument, so that no model needs a program of its
// own; a kernel that waits for memory has time to read it.
#include "opencl/elementwise/elementwise_parameters.h"
#include "opencl/kernels/activation.clh"

static __attribute__((noinline)) float apply_binary(int function, float a, float b) {
  switch (function) {
    case binary_subtract: return a - b;
    case binary_divide: return divide(a, b);
    case binary_min: return lesser(a, b);
    case binary_max: return greater(a, b);
    case binary_power: return power(a, b);
    case binary_prelu: return a < 0 ? a * b : a;
    default: {
      const float rest = fmod(a, b);
      if (function == binary_remainder) return rest;
      return rest == 0 ? copysign(0.0f, b) : (rest > 0) != (b > 0) ? rest + b : rest;
    }
  }
}

INLINE float combine(const Stage* stage, float value, float operand) {
  if (stage->function == binary_add) return value + operand;
  if (stage->function == binary_multiply) return value * operand;
  return stage->operand_comes_first ? apply_binary(stage->function, operand, value)
                                    : apply_binary(stage->function, value, operand);
}

/// A vector, or with a step of 0 one number four times.
INLINE void load_four(float* values, bool exists, Floats tensor, int index, int step) {
  const float4 four = load_quad_if(step != 0, tensor, index);
  const float number = load_if(exists && step == 0, tensor, index);
  spread(step != 0 ? four : (float4)number, values);
}

kernel void elementwise(const ElementwiseParameters p, OUT(output), IN(input), IN(first),
                        IN(second), IN(third) OVERFLOW_FLAG) {
  OPEN_FLOATS(output, 0);
  OPEN_FLOATS(input, 1);
  OPEN_FLOATS(first, 2);
  OPEN_FLOATS(second, 3);
  OPEN_FLOATS(third, 4);
  const Floats tensors[max_stages] = {first, second, third};

  int targets[per_item];
  float values[per_item];
  float operands[max_stages][per_item];
  bool takes_quad =
      p.has_quads && begins_vector(output, 4) && (p.steps[1] == 0 || begins_vector(input, 4));
  UNROLLED for (int s = 0; s < max_stages; ++s) {
    takes_quad &= p.steps[2 + s] == 0 || begins_vector(tensors[s], 4);
  }
  if (takes_quad) {
    if (get_global_id(0) >= p.elements.count / 4) return;
    const Offsets at = offsets_at(&p.elements, 4 * get_global_id(0));
    targets[0] = at.of[0];
    load_four(values, true, input, at.of[1], p.steps[1]);
    UNROLLED for (int s = 0; s < max_stages; ++s) {
      load_four(operands[s], p.stages[s].function != binary_none, tensors[s], at.of[2 + s],
                p.steps[2 + s]);
    }
  } else {
    UNROLLED for (int turn = 0; turn < per_item; ++turn) {
      const Offsets at = offsets_at(&p.elements, min(element_index(turn), p.elements.count - 1));
      targets[turn] = at.of[0];
      values[turn] = load(input, at.of[1]);
      UNROLLED for (int s = 0; s < max_stages; ++s) {
        operands[s][turn] = load_if(p.stages[s].function != binary_none, tensors[s], at.of[2 + s]);
      }
    }
  }
  UNROLLED for (int s = 0; s < max_stages; ++s) {
    if (s == p.stage_count) break;
    if (p.stages[s].function != binary_none) {
      UNROLLED for (int turn = 0; turn < per_item; ++turn) {
        values[turn] = combine(&p.stages[s], values[turn], operands[s][turn]);
      }
    }
    activate_all(values, per_item, p.stages[s].activation);
  }
  if (takes_quad) {
    store_quad(output, targets[0], quad_from(values));
    return;
  }
  UNROLLED for (int turn = 0; turn < per_item; ++turn) {
    if (element_index(turn) < p.elements.count) store(output, targets[turn], values[turn]);
  }
}
