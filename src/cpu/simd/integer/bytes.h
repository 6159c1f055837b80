// Between bytes in memory and vectors of 32-bit numbers.
#pragma once

#include "cpu/simd/integer/kernels.h"
#include "cpu/simd/vector.h"

namespace tilewise::cpu {
namespace {

using Words = hn::Vec<Integers>;
using Bytes = hn::Vec<hn::Repartition<int8_t, Floats>>;

constexpr hn::Repartition<int8_t, Floats> bytes;
constexpr hn::Repartition<int16_t, Floats> shorts;
constexpr hn::Rebind<uint8_t, Floats> byte_for_each_lane;

/// Four vectors of words make one of bytes.
constexpr int quad = 4;

HWY_INLINE Words load_words(const int32_t* source) { return hn::LoadU(integers, source); }

HWY_INLINE Words load_bytes(const std::byte* source, Whole /*access*/) {
  return hn::PromoteTo(integers,
                       hn::LoadU(byte_for_each_lane, reinterpret_cast<const uint8_t*>(source)));
}

HWY_INLINE Words load_bytes(const std::byte* source, Part part) {
#if HWY_TARGET <= HWY_AVX3
  return Words{_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8((1U << part.count) - 1, source))};
#else
  std::byte padded[lanes]{};
  for (int64_t i = 0; i < part.count; ++i) padded[i] = source[i];
  return load_bytes(padded, Whole{});
#endif
}

/// Gives the distance of bytes from their zero point.
class ByteReader {
 public:
  explicit ByteReader(ByteFormat format)
      : bits_(hn::Xor(splat(0x1p23F), hn::BitCast(floats, hn::Set(integers, format.flip)))),
        origin_(splat(0x1p23F + static_cast<float>(format.zero))) {}

  /// A byte in the low bits of 2^23 is added to it, which saves a conversion.
  template <typename Access>
  Vector read(const std::byte* source, Access access) const {
    return hn::Xor(hn::BitCast(floats, load_bytes(source, access)), bits_) - origin_;
  }

 private:
  Vector bits_;
  Vector origin_;
};

// Each narrows two vectors into one, with saturation. x86 does so within each 128 bits, and
// in_order() makes up for two rounds of that.
using Shorts = hn::Vec<decltype(shorts)>;
#if HWY_ARCH_ARM
HWY_INLINE Shorts narrow(Words a, Words b) {
  return Shorts(vqmovn_high_s32(vqmovn_s32(a.raw), b.raw));
}
HWY_INLINE Bytes narrow(Shorts a, Shorts b) {
  return Bytes(vqmovn_high_s16(vqmovn_s16(a.raw), b.raw));
}
#elif HWY_TARGET <= HWY_AVX3
HWY_INLINE Shorts narrow(Words a, Words b) { return Shorts{_mm512_packs_epi32(a.raw, b.raw)}; }
HWY_INLINE Bytes narrow(Shorts a, Shorts b) { return Bytes{_mm512_packs_epi16(a.raw, b.raw)}; }
#elif HWY_TARGET == HWY_AVX2
HWY_INLINE Shorts narrow(Words a, Words b) { return Shorts{_mm256_packs_epi32(a.raw, b.raw)}; }
HWY_INLINE Bytes narrow(Shorts a, Shorts b) { return Bytes{_mm256_packs_epi16(a.raw, b.raw)}; }
#else
HWY_INLINE Shorts narrow(Words a, Words b) { return Shorts{_mm_packs_epi32(a.raw, b.raw)}; }
HWY_INLINE Bytes narrow(Shorts a, Shorts b) { return Bytes{_mm_packs_epi16(a.raw, b.raw)}; }
#endif

HWY_INLINE Bytes in_order(Bytes narrowed) {
  if constexpr (lanes == 4) return narrowed;
  constexpr int blocks = lanes / 4;
  int32_t sources[lanes];
  TILEWISE_UNROLL for (int i = 0; i < lanes; ++i) sources[i] = i % blocks * 4 + i / blocks;
  const auto indices = hn::IndicesFromVec(integers, load_words(sources));
  return hn::BitCast(bytes, hn::TableLookupLanes(hn::BitCast(integers, narrowed), indices));
}

/// For a number below 2^31. Highway's own conversion would test for larger ones.
HWY_INLINE Words nearest(Vector x) {
#if HWY_ARCH_ARM
  return hn::NearestInt(x);
#elif HWY_TARGET <= HWY_AVX3
  return Words{_mm512_cvtps_epi32(x.raw)};
#elif HWY_TARGET == HWY_AVX2
  return Words{_mm256_cvtps_epi32(x.raw)};
#else
  return Words{_mm_cvtps_epi32(x.raw)};
#endif
}

/// Makes the bytes of a Store. They are signed until the last step, whatever their type.
class ByteWriter {
 public:
  explicit ByteWriter(const Store& store) : ByteWriter(store, store.type == DType::u8 ? 128 : 0) {}

  /// Writes `count` elements, which need that many vectors: `steps(v)` gives each.
  template <int Vectors, typename Steps>
  void write(std::byte* target, int64_t count, const Steps& steps) const {
    const Bytes all = bytes_of<Vectors>(steps);
    auto* elements = reinterpret_cast<int8_t*>(target);
    if (count == Vectors * lanes) {
      if constexpr (Vectors == quad) return hn::StoreU(all, bytes, elements);
      return store_first(bytes, all, elements, Vectors * lanes);
    }
    if constexpr (lanes == 16)
      return hn::BlendedStore(all, hn::FirstN(bytes, count), bytes, elements);
    store_first(bytes, all, elements, count);
  }

  /// Writes two runs of half a vector of bytes, for little more than the work of one.
  template <typename Steps>
  void write_halves(std::byte* first, std::byte* second, const Steps& steps) const {
    constexpr hn::Half<decltype(bytes)> half;
    const Bytes all = bytes_of<quad>(steps);
    hn::StoreU(hn::LowerHalf(half, all), half, reinterpret_cast<int8_t*>(first));
    hn::StoreU(hn::UpperHalf(half, all), half, reinterpret_cast<int8_t*>(second));
  }

 private:
  template <int Vectors, typename Steps>
  Bytes bytes_of(const Steps& steps) const {
    Words whole[quad];
    TILEWISE_UNROLL for (int v = 0; v < quad; ++v) {
      whole[v] = v < Vectors ? nearest(hn::Min(steps(v), high_)) : whole[v % 2 % Vectors];
    }
    const Shorts first = hn::SaturatedAdd(narrow(whole[0], whole[1]), zero_);
    const Shorts second = hn::SaturatedAdd(narrow(whole[2], whole[3]), zero_);
    return in_order(hn::Xor(hn::Max(narrow(first, second), low_), flip_));
  }

  ByteWriter(const Store& store, int32_t shift)
      : high_(splat(store.high)),
        zero_(hn::Set(shorts, static_cast<int16_t>(store.zero - shift))),
        low_(hn::Set(bytes, static_cast<int8_t>(static_cast<int>(store.low) + store.zero - shift))),
        flip_(hn::Set(bytes, static_cast<int8_t>(shift))) {}

  Vector high_;
  Shorts zero_;
  Bytes low_;
  Bytes flip_;
};

template <int N>
struct Count {
  static constexpr int value = N;
};

/// Calls `body` with the Count of the vectors that 1 to `Most * lanes` elements need.
template <int Most = quad, typename Body>
HWY_INLINE void with_vectors_for(int64_t elements, const Body& body) {
  if constexpr (Most > 1) {
    if (elements <= (Most - 1) * lanes) return with_vectors_for<Most - 1>(elements, body);
  }
  body(Count<Most>{});
}

/// Writes a run of elements, of which `steps(offset, access)` gives a vector.
template <typename Steps>
HWY_INLINE void write_run(const ByteWriter& writer, std::byte* target, int64_t count,
                          const Steps& steps) {
  int64_t done = 0;
  for (; done + quad * lanes <= count; done += quad * lanes) {
    writer.write<quad>(target + done, quad * lanes,
                       [&](int v) { return steps(done + v * lanes, Whole{}); });
  }
  for_each_vector(count - done, [&](int64_t offset, auto access) {
    writer.write<1>(target + done + offset, smaller(lanes, count - done - offset),
                    [&](int /*v*/) { return steps(done + offset, access); });
  });
}

/// Stores `columns` sums of each row, from column `first` of the format on, which need that many
/// vectors. `sums(row, v)` gives one, and `target(row)` is where its row's first goes.
template <int Vectors, typename Sums, typename Target>
HWY_INLINE void store_sums(const SumFormat& format, int64_t first, int64_t columns, int64_t rows,
                           const Sums& sums, const Target& target) {
  Words offsets[Vectors];
  Vector factors[Vectors];
  TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
    offsets[v] = load_words(format.offsets + first + v * lanes);
    factors[v] = Whole::load(format.factors + first + v * lanes);
  }
  const auto steps = [&](int64_t row, int v) {
    return hn::ConvertTo(floats, sums(row, v) + offsets[v]) * factors[v];
  };
  if (is_byte(format.store.type)) {
    const ByteWriter writer(format.store);
    int64_t row = 0;
    if constexpr (Vectors == 2) {
      for (; columns == 2 * lanes && row + 2 <= rows; row += 2) {
        writer.write_halves(target(row), target(row + 1),
                            [&](int v) { return steps(row + v / 2, v % 2); });
      }
    }
    for (; row < rows; ++row) {
      writer.write<Vectors>(target(row), columns, [&](int v) { return steps(row, v); });
    }
    return;
  }
  const bool is_real = format.store.type == DType::f32;
  const Vector low = splat(format.store.low);
  const Vector high = splat(format.store.high);
  for (int64_t row = 0; row < rows; ++row) {
    auto* elements = reinterpret_cast<float*>(target(row));
    TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      const Vector bits = is_real ? clamp(steps(row, v), low, high)
                                  : hn::BitCast(floats, sums(row, v) + offsets[v]);
      if (v + 1 < Vectors || columns % lanes == 0) {
        Whole::store(bits, elements + v * lanes);
      } else {
        Part{columns % lanes}.store(bits, elements + v * lanes);
      }
    }
  }
}

HWY_INLINE int64_t element_size(const Store& store) { return is_byte(store.type) ? 1 : 4; }

}  // namespace
}  // namespace tilewise::cpu
