// From YUV to red, green and blue. A lane has the two pixels that share their chroma.
#pragma once

#include "cpu/simd/vision/pixels.h"

namespace tilewise::cpu {
namespace {

constexpr hn::ScalableTag<int32_t> pixel_pairs;
using PixelPairs = hn::Vec<decltype(pixel_pairs)>;

/// Each lane takes the bytes of one Word, of which `count` are left in the row.
template <typename Word>
HWY_INLINE PixelPairs load_pairs(const uint8_t* bytes, int64_t count) {
  constexpr hn::Rebind<Word, decltype(pixel_pairs)> words;
  constexpr hn::Repartition<uint8_t, decltype(words)> as_bytes;
  const auto loaded = hn::BitCast(words, load_from_row(as_bytes, bytes, count * sizeof(Word)));
  if constexpr (sizeof(Word) == 4) {
    return loaded;
  } else {
    return hn::PromoteTo(pixel_pairs, loaded);
  }
}

template <int Index>
HWY_INLINE PixelPairs byte_of(PixelPairs words) {
  return hn::And(hn::ShiftRight<8 * Index>(words), hn::Set(pixel_pairs, 0xFF));
}

HWY_INLINE void store_decoded(const YuvFactors& by, PixelPairs even, PixelPairs odd, PixelPairs u,
                              PixelPairs v, uint32_t* output) {
  const auto all = [](int32_t value) { return hn::Set(pixel_pairs, value); };
  const PixelPairs centred_u = u - all(128);
  const PixelPairs centred_v = v - all(128);
  const PixelPairs red = all(by.red_v) * centred_v;
  const PixelPairs green = all(by.green_u) * centred_u + all(by.green_v) * centred_v;
  const PixelPairs blue = all(by.blue_u) * centred_u;
  constexpr hn::RebindToUnsigned<decltype(pixel_pairs)> pixels;
  const auto pixel = [&](PixelPairs luma) {
    const PixelPairs grey = all(by.luma) * hn::Max(luma - all(by.black), all(0)) +
                            all(1 << (YuvFactors::fractional_bits - 1));
    const auto colour = [&](PixelPairs tint) {
      return hn::Clamp(hn::ShiftRight<YuvFactors::fractional_bits>(grey + tint), all(0), all(255));
    };
    return hn::BitCast(
        pixels, colour(red) | hn::ShiftLeft<8>(colour(green)) | hn::ShiftLeft<16>(colour(blue)));
  };
  hn::StoreInterleaved2(pixel(even), pixel(odd), pixels, output);
}

TILEWISE_KERNEL void decode_yuv(const YuvRow& given) {
  const YuvRow row = given;
  for (int64_t i = 0; i < row.pairs; i += lanes_of<decltype(pixel_pairs)>) {
    uint32_t* output = row.output + 2 * i;
    if (row.format == vision::PixelFormat::yuyv) {
      const PixelPairs all = load_pairs<int32_t>(row.luma + 4 * i, row.pairs - i);
      store_decoded(row.factors, byte_of<0>(all), byte_of<2>(all), byte_of<1>(all), byte_of<3>(all),
                    output);
    } else {
      const PixelPairs luma = load_pairs<uint16_t>(row.luma + 2 * i, row.pairs - i);
      const PixelPairs chroma = load_pairs<uint16_t>(row.chroma + 2 * i, row.pairs - i);
      const bool u_is_first = row.format == vision::PixelFormat::nv12;
      const PixelPairs u = u_is_first ? byte_of<0>(chroma) : byte_of<1>(chroma);
      const PixelPairs v = u_is_first ? byte_of<1>(chroma) : byte_of<0>(chroma);
      store_decoded(row.factors, byte_of<0>(luma), byte_of<1>(luma), u, v, output);
    }
  }
}

}  // namespace
}  // namespace tilewise::cpu
