// The quantised elementwise operators. The function and the types are arguments.
#include "opencl/quantized/quantized.clh"

/// For integers of up to 16 bits.
INLINE int centred(global const uchar* tensor, int index, MapInput of) {
  const int bits = of.type.bytes == 1 ? tensor[index] : ((global const ushort*)tensor)[index];
  const int sign = of.type.kind == kind_signed ? 1 << (8 * of.type.bytes - 1) : 0;
  return (bits ^ sign) - sign - of.zero;
}

INLINE int4 centred_at(global const uchar* tensor, int4 at, MapInput of) {
  return (int4)(centred(tensor, at.s0, of), centred(tensor, at.s1, of), centred(tensor, at.s2, of),
                centred(tensor, at.s3, of));
}

INLINE float4 floats_at(global const uchar* tensor, int4 at) {
  global const float* floats = (global const float*)tensor;
  return (float4)(floats[at.s0], floats[at.s1], floats[at.s2], floats[at.s3]);
}

INLINE int4 binary(const QuantizedMapParameters* p, int4 x, int4 y) {
  const float4 steps = p->function == map_multiply
                           ? convert_float4(x * y) * p->a.factor
                           : convert_float4(x) * p->a.factor + convert_float4(y) * p->b.factor;
  return elements_of(steps, p->store);
}

INLINE int4 centred_word(uint word, MapInput of) {
  const int sign = of.type.kind == kind_signed ? 128 : 0;
  return convert_int4(as_uchar4(word ^ sign * 0x01010101u)) - (sign + of.zero);
}

INLINE uint binary_word(const QuantizedMapParameters* p, uint a, uint b) {
  return word_of(binary(p, centred_word(a, p->a), centred_word(b, p->b)));
}

INLINE int4 quantized(const QuantizedMapParameters* p, float4 x) {
  ROLLED for (int i = 0; i < 4; ++i) {
    x = (float4)(x.s123, isnan(x.s0) ? 0 : divide(x.s0, p->a.factor));
  }
  return elements_of(x, p->store);
}

INLINE uint4 quantized_vector(const QuantizedMapParameters* p, global const float4* x) {
  const float4 quads[] = {x[0], x[1], x[2], x[3]};
  return (uint4)(word_of(quantized(p, quads[0])), word_of(quantized(p, quads[1])),
                 word_of(quantized(p, quads[2])), word_of(quantized(p, quads[3])));
}

INLINE int4 map(const QuantizedMapParameters* p, global const uchar* a, int4 in_a,
                global const uchar* b, int4 in_b) {
  if (p->function == map_quantize) return quantized(p, floats_at(a, in_a));
  const int4 x = centred_at(a, in_a, p->a);
  float4 steps = convert_float4(x);
  switch (p->function) {
    case map_lookup: return centred_at(b, x, p->b);
    case map_dequantize: steps *= p->a.factor; break;
    case map_dequantize_scaled: steps *= p->a.factor * floats_at(b, in_b); break;
    default: return binary(p, x, centred_at(b, in_b, p->b));
  }
  return elements_of(steps, p->store);
}

/// Four of the work-item's `turns` elements, from the turn `first` on.
INLINE void map_four(const QuantizedMapParameters* p, global uchar* output, global const uchar* a,
                     global const uchar* b, int first, int turns) {
  int4 places[3] = {(int4)0, (int4)0, (int4)0};
  UNROLLED for (int i = 0; i < 4; ++i) {
    const int index = min(index_in_turn(first + i, turns), p->elements.count - 1);
    const Offsets at = offsets_at(&p->elements, index);
    UNROLLED for (int t = 0; t < 3; ++t) places[t] = (int4)(places[t].s123, at.of[t]);
  }
  int4 results = map(p, a, places[1], b, places[2]);
  UNROLLED for (int i = 0; i < 4; ++i) {
    if (index_in_turn(first + i, turns) >= p->elements.count) break;
    store_bits(results.s0, output, places[0].s0, p->store.type);
    results = results.s1230;
    places[0] = places[0].s1230;
  }
}

kernel void quantized_map(const QuantizedMapParameters p, OUT(output), IN(a), IN(b)) {
  OPEN(uchar, output);
  OPEN(const uchar, a);
  OPEN(const uchar, b);
  if (p.has_vectors && is_aligned(output, 16) && is_aligned(a, 16) && is_aligned(b, 16)) {
    if (get_global_id(0) >= p.elements.count / 16) return;
    const Offsets at = offsets_at(&p.elements, 16 * get_global_id(0));
    if (p.function == map_quantize) {
      *(global uint4*)(output + at.of[0]) =
          quantized_vector(&p, (global const float4*)a + at.of[1] / 4);
      return;
    }
    const uint4 x = *(global const uint4*)(a + at.of[1]);
    const uint4 y = *(global const uint4*)(b + at.of[2]);
    *(global uint4*)(output + at.of[0]) =
        (uint4)(binary_word(&p, x.s0, y.s0), binary_word(&p, x.s1, y.s1),
                binary_word(&p, x.s2, y.s2), binary_word(&p, x.s3, y.s3));
    return;
  }
  const int turns = p.has_vectors ? 16 : 4;
  ROLLED for (int first = 0; first < turns; first += 4) map_four(&p, output, a, b, first, turns);
}
