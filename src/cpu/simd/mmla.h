// Arm's matrix multiply-accumulates. Each takes 64 bits of two rows of a and of two columns of b,
// and adds to a block of 2 × 2 sums, which lies row after row. They are in assembly for the same
// reason as accumulate().
#pragma once

#include "cpu/simd/vector.h"

namespace tilewise::cpu {
namespace {

#ifdef __ARM_FEATURE_MATMUL_INT8
/// Of signed bytes.
HWY_INLINE void add_block_product(hn::Vec<Integers>& sums, hn::Vec<Integers> rows,
                                  hn::Vec<Integers> columns) {
  asm volatile("smmla %0.4s, %1.16b, %2.16b" : "+w"(sums.raw) : "w"(rows.raw), "w"(columns.raw));
}
#endif

#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
/// Of bfloat16.
HWY_INLINE void add_block_product(Vector& sums, hn::Vec<Integers> rows, hn::Vec<Integers> columns) {
  asm volatile("bfmmla %0.4s, %1.8h, %2.8h" : "+w"(sums.raw) : "w"(rows.raw), "w"(columns.raw));
}
#endif

/// Swaps the upper half of one vector with the lower half of the other. That turns two neighbouring
/// blocks into two rows, and two rows into two blocks.
template <typename V>
HWY_INLINE void swap_corners(V& first, V& second) {
  constexpr hn::Repartition<uint64_t, Floats> halves;
  const uint64x2_t one = hn::BitCast(halves, first).raw;
  const uint64x2_t other = hn::BitCast(halves, second).raw;
  first = hn::BitCast(hn::DFromV<V>(), hn::Vec128<uint64_t>(vzip1q_u64(one, other)));
  second = hn::BitCast(hn::DFromV<V>(), hn::Vec128<uint64_t>(vzip2q_u64(one, other)));
}

/// Loads 1 to 4 vectors of words with one instruction.
template <int Count>
HWY_INLINE void load_together(const void* source, hn::Vec<Integers> (&vectors)[Count]) {
  const auto* words = static_cast<const int32_t*>(source);
  const auto spread = [&](const auto& loaded) {
    TILEWISE_UNROLL for (int i = 0; i < Count; ++i) vectors[i].raw = loaded.val[i];
  };
  if constexpr (Count == 1) vectors[0].raw = vld1q_s32(words);
  if constexpr (Count == 2) spread(vld1q_s32_x2(words));
  if constexpr (Count == 3) spread(vld1q_s32_x3(words));
  if constexpr (Count == 4) spread(vld1q_s32_x4(words));
}

}  // namespace
}  // namespace tilewise::cpu
