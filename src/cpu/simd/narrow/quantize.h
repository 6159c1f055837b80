// The rows of a product's input become signed bytes.
#pragma once

#include "cpu/simd/narrow/panel.h"

namespace tilewise::cpu {
namespace {

/// Writes `steps(x)`, rounded and within the range of int8, and gives the sum of those bytes. It
/// goes on with zeros to a whole vector.
template <typename Steps>
HWY_INLINE int32_t write_signed_bytes(const float* input, int64_t count, int8_t* target,
                                      const Steps& steps) {
  constexpr hn::Rebind<int8_t, Floats> signed_bytes;
  Words sums = hn::Zero(integers);
  for_each_vector(count, [&](int64_t i, auto access) {
    const Vector whole = access.blank_rest(steps(access.load(input + i)), hn::Zero(floats));
    const Words values = hn::NearestInt(clamp(whole, splat(-128), splat(127)));
    hn::StoreU(hn::DemoteTo(signed_bytes, values), signed_bytes, target + i);
    sums += values;
  });
  return hn::GetLane(hn::SumOfLanes(integers, sums));
}

HWY_INLINE void clear_last_step(const QuantizedRows& target) {
  for (int64_t k = target.depth; k % deepest_byte_step != 0; ++k) target.bytes[k] = 0;
}

TILEWISE_KERNEL void quantize_blocks(const float* input, int64_t block_size,
                                     const QuantizedRows& arguments) {
  const QuantizedRows target = arguments;  // a copy, which no store can alias
  for (int64_t block = 0; block < target.blocks; ++block) {
    const int64_t first = block * block_size;
    const int64_t count = smaller(block_size, target.depth - first);
    // As integers, the bits of NaN are larger than those of any number.
    Words bits = hn::Zero(integers);
    for_each_vector(count, [&](int64_t i, auto access) {
      bits = hn::Max(bits, hn::BitCast(integers, hn::Abs(access.load(input + first + i))));
    });
    const Vector largest = hn::BitCast(floats, hn::MaxOfLanes(integers, bits));
    const Vector factor = hn::IfThenElseZero(
        hn::And(largest > splat(0x1p-120F), largest < splat(infinity)), splat(127) / largest);
    const auto steps = [&](Vector x) {
      return hn::IfThenElseZero(factor > hn::Zero(floats), x * factor);
    };
    target.factors[block] = {hn::GetLane(largest) / 127,
                             write_signed_bytes(input + first, count, target.bytes + first, steps)};
  }
  clear_last_step(target);
}

TILEWISE_KERNEL void quantize_row(const float* input, float scale, const QuantizedRows& arguments) {
  const QuantizedRows target = arguments;  // a copy, which no store can alias
  const Vector zero_point = splat(static_cast<float>(target.zero_point));
  const bool is_usable = scale > 0 && scale < infinity;
  const int32_t sum = write_signed_bytes(input, target.depth, target.bytes, [&](Vector x) {
    return is_usable ? hn::Round(x / splat(scale)) + zero_point : zero_point;
  });
  target.factors[0] = {scale, sum - static_cast<int32_t>(target.depth) * target.zero_point};
  clear_last_step(target);
}

}  // namespace
}  // namespace tilewise::cpu
