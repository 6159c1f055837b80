// How this copy's instruction set multiplies words: lane by lane, the products of their values are
// added to a 32-bit sum. Without an instruction that does so for bytes, the values have 16 bits,
// since x86's 16-bit sums of two products of bytes saturate, unless the weights are small.
#pragma once

#include "cpu/simd/integer/bytes.h"

namespace tilewise::cpu {
namespace {

#if defined(TILEWISE_SEVEN_BIT_WEIGHTS)
constexpr GemmFormat integer_format = GemmFormat::u8_i7;
#elif defined(__AVX512VNNI__) || defined(__AVXVNNI__)
constexpr GemmFormat integer_format = GemmFormat::u8_i8;
#elif defined(__ARM_FEATURE_DOTPROD)
constexpr GemmFormat integer_format = GemmFormat::i8_i8;
#else
constexpr GemmFormat integer_format = GemmFormat::i16;
#endif
constexpr int word_values = word_values_of(integer_format);

// add_products<Word>() multiplies the first or second word of a Pair from a by Weights from b. It
// is in assembly for the same reason as accumulate().
#if HWY_ARCH_ARM

/// NEON multiplies by a lane of a register, so one load serves both words.
using Pair = int32x2_t;
HWY_INLINE Pair load_pair(const int32_t* a) { return vld1_s32(a); }

#ifdef __ARM_FEATURE_DOTPROD
using Weights = Words;
HWY_INLINE Weights load_weights(const int32_t* b) { return load_words(b); }

template <int Word>
HWY_INLINE void add_products(Words& sum, Pair a, Weights b) {
  asm volatile("sdot %0.4s, %1.16b, %2.4b[%c3]" : "+w"(sum.raw) : "w"(b.raw), "w"(a), "i"(Word));
}
#else
/// The first and the second values of the words, apart.
using Weights = int16x4x2_t;
HWY_INLINE Weights load_weights(const int32_t* b) {
  return vld2_s16(reinterpret_cast<const int16_t*>(b));
}

template <int Word>
HWY_INLINE void add_products(Words& sum, Pair a, Weights b) {
  asm volatile("smlal %0.4s, %1.4h, %3.h[%c4]\n\tsmlal %0.4s, %2.4h, %3.h[%c4 + 1]"
               : "+&w"(sum.raw)
               : "w"(b.val[0]), "w"(b.val[1]), "x"(a), "i"(2 * Word));
}
#endif

#else

/// x86 broadcasts a word as it loads it.
using Pair = const int32_t*;
HWY_INLINE Pair load_pair(const int32_t* a) { return a; }

using Weights = Words;
HWY_INLINE Weights load_weights(const int32_t* b) { return load_words(b); }

template <int Word>
HWY_INLINE void add_products(Words& sum, Pair pair, Weights b) {
  Words a = hn::Set(integers, pair[Word]);
#ifdef __AVX512VNNI__
  asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#elif defined(__AVXVNNI__)
  asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#elif defined(TILEWISE_SEVEN_BIT_WEIGHTS)
  // The tile leaves no register for the ones, which widen and add the sums of pairs.
  alignas(32) static constexpr int16_t ones[16]{1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  Words products;
  asm volatile("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
               : "+x"(sum.raw), "=&x"(products.raw)
               : "x"(a.raw), "x"(b.raw), "m"(ones));
#elif defined(__AVX2__)
  Words products;
  asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
               : "+v"(sum.raw), "=&v"(products.raw)
               : "v"(a.raw), "v"(b.raw));
#else
  asm volatile("pmaddwd %2, %1\n\tpaddd %1, %0" : "+x"(sum.raw), "+&x"(a.raw) : "x"(b.raw));
#endif
}

#endif

/// In pieces of `Length` bytes or the next that fits, of which the last overlaps the one before.
template <int Length = lanes* word_values>
HWY_INLINE void stage_in_pieces(const StageRuns& job) {
  if constexpr (Length > 1) {
    if (job.length < Length) return stage_in_pieces<Length / 2>(job);
  }
  constexpr hn::CappedTag<uint8_t, Length> piece;
  constexpr hn::CappedTag<uint16_t, Length> wide;
  const auto flip = hn::Set(piece, job.flip);
  const int64_t last = job.length - Length;
  const auto* source = reinterpret_cast<const uint8_t*>(job.source);
  auto* target = reinterpret_cast<uint8_t*>(job.target);
  const auto move = [&](int64_t i) {
    const auto values = hn::Xor(hn::LoadU(piece, source + i), flip);
    if constexpr (word_values == 4) {
      hn::StoreU(values, piece, target + i);
    } else {
      hn::StoreU(hn::PromoteTo(wide, values), wide, reinterpret_cast<uint16_t*>(target) + i);
    }
  };
  for (int64_t run = 0; run < job.runs; ++run) {
    for (int64_t i = 0; i < last; i += Length) move(i);
    move(last);
    source += job.source_stride;
    target += job.target_stride;
  }
}

TILEWISE_KERNEL void stage_runs(const StageRuns& arguments) {
  const StageRuns job = arguments;  // a copy, which no store can alias
  stage_in_pieces(job);
}

}  // namespace
}  // namespace tilewise::cpu
