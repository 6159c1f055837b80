// ScaledMultiply, with a work-item for each output.
#include "opencl/quantized/rescale.clh"

kernel void scaled_multiply(const ScaledMultiplyParameters p, OUT(output), IN(a), IN(b)) {
  OPEN(uchar, output);
  OPEN(const uchar, a);
  OPEN(const uchar, b);
  if (get_global_id(0) >= p.elements.count) return;
  const Offsets at = offsets_at(&p.elements, get_global_id(0));
  const long product = load_integer(a, at.of[1], p.a) * load_integer(b, at.of[2], p.b);
  store_bits(rescaled(product, p.rescaling), output, at.of[0], p.output);
}
