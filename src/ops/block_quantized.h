// The meaning of the operators on weights that are quantised in blocks.
#pragma once

#include <tilewise/operators.h>

#include "ops/infer.h"

namespace tilewise {

/// The deepest product with BlockMatMul::Input::dynamic. Its sums fit in an int32.
inline constexpr int64_t deepest_dynamic_product = 1 << 15;

/// One of the two codes of a byte, or the byte itself if there are 8 bits.
constexpr int code_in(uint8_t byte, int bits, int64_t index, bool is_signed) {
  const int code = bits == 4 ? (byte >> (index % 2 * 4)) & 15 : byte;
  return is_signed ? code - 2 * (code & (1 << (bits - 1))) : code;
}

/// How ONNX's DynamicQuantizeLinear maps numbers from `low` to `high` onto uint8:
///   x -> saturate(round_to_even(x / scale) + zero_point)
/// The scale is NaN unless both are finite.
Quantization dynamic_quantization(float low, float high);

}  // namespace tilewise
