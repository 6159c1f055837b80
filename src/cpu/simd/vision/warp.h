// Affine and perspective warps. The arithmetic is the reference's step for step, with no fused
// multiply-add, so that every instruction set picks the same pixels and rounds alike.
//
// The places of a run of pixels are worked out in vectors, and the pixels are then fetched one by
// one, which on many CPUs is faster than a gather instruction.
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/vision/pixels.h"

namespace tilewise::cpu {
namespace {

/// For floats from 0 to below this, adding it leaves no bits for a fraction.
constexpr float whole_numbers = 0x1p23F;

/// Ties go to even. It is quicker than a conversion that must allow for any float.
HWY_INLINE hn::Vec<Integers> nearest_integer(Vector v) {
  return hn::BitCast(integers, hn::Xor(v + splat(whole_numbers), splat(whole_numbers)));
}

HWY_INLINE Vector byte_of(hn::Vec<Integers> words, int index) {
  return hn::ConvertTo(floats, hn::ShiftRightSame(words, 8 * index) & hn::Set(integers, 255));
}

/// Where `mixed` is not finite, a float that has no weight must not bring in a NaN, and an infinity
/// must not cancel itself.
template <typename V>
HWY_INLINE V between_any(V a, V b, V fraction) {
  const V mixed = a + fraction * (b - a);
  if constexpr (std::is_same_v<V, float>) {
    if (__builtin_isfinite(mixed)) return mixed;
    return fraction == 0 ? a : (1 - fraction) * a + fraction * b;
  } else {
    constexpr hn::DFromV<V> tag;
    const V weighted = (hn::Set(tag, 1) - fraction) * a + fraction * b;
    return hn::IfThenElse(hn::IsFinite(mixed), mixed,
                          hn::IfThenElse(hn::Eq(fraction, hn::Zero(tag)), a, weighted));
  }
}

template <typename V>
HWY_INLINE V between_finite(V a, V b, V fraction) {
  return a + fraction * (b - a);
}

template <typename V>
HWY_INLINE V bilinear(const V (&corners)[4], V rightward, V downward) {
  if constexpr (!std::is_same_v<V, float>) {
    const V mixed = between_finite(between_finite(corners[0], corners[1], rightward),
                                   between_finite(corners[2], corners[3], rightward), downward);
    if (HWY_LIKELY(hn::AllTrue(hn::DFromV<V>(), hn::IsFinite(mixed)))) return mixed;
  }
  return between_any(between_any(corners[0], corners[1], rightward),
                     between_any(corners[2], corners[3], rightward), downward);
}

/// Successive output pixels that need no border.
struct Run {
  static constexpr int64_t capacity = 128;

  /// A vector of pixels, from the i-th on.
  template <typename T>
  Vector blend(const Vector (&corners)[4], int64_t i) const {
    const Vector right = Whole::load(rightward + i);
    const Vector down = Whole::load(downward + i);
    if constexpr (!is_byte<T>) return bilinear(corners, right, down);
    const Vector top = between_finite(corners[0], corners[1], right);
    const Vector bottom = between_finite(corners[2], corners[3], right);
    return hn::IfThenElse(hn::Eq(down, splat(1)), bottom, between_finite(top, bottom, down));
  }

  int32_t upper[capacity + lanes];  ///< the offsets of the left neighbours in the two rows
  /// For floats alone. Bytes always take the next row, so the last row of their image is reached
  /// from the one above, with all the weight.
  int32_t lower[capacity + lanes];
  float rightward[capacity + lanes];
  float downward[capacity + lanes];
};

/// One channel of floats, with the pixels across the lanes.
HWY_INLINE void blend_plane(const float* image, int64_t /*stride*/, const Run& run, int64_t count,
                            float* target) {
  float pairs[2][2 * (Run::capacity + lanes)];
  _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; ++i) {
    __builtin_memcpy(&pairs[0][2 * i], image + run.upper[i], 2 * sizeof(float));
    __builtin_memcpy(&pairs[1][2 * i], image + run.lower[i], 2 * sizeof(float));
  }
  fill_row(floats, target, count, [&](int64_t i) {
    Vector corners[4];
    hn::LoadInterleaved2(floats, &pairs[0][2 * i], corners[0], corners[1]);
    hn::LoadInterleaved2(floats, &pairs[1][2 * i], corners[2], corners[3]);
    return run.blend<float>(corners, i);
  });
}

/// The same for bytes, of which the four corners make one word.
HWY_INLINE void blend_plane(const uint8_t* image, int64_t stride, const Run& run, int64_t count,
                            uint8_t* target) {
  uint8_t corners[4 * (Run::capacity + lanes)];
  _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; ++i) {
    const int64_t upper = run.upper[i];
    __builtin_memcpy(&corners[4 * i], image + upper, 2);
    __builtin_memcpy(&corners[4 * i + 2], image + stride + upper, 2);
  }
  constexpr hn::Rebind<uint8_t, Floats> pixels;
  fill_row(pixels, target, count, [&](int64_t i) {
    const auto word = hn::BitCast(integers, hn::LoadU(hn::ScalableTag<uint8_t>(), &corners[4 * i]));
    const auto at = [&](int k) { return byte_of(word, k); };
    const Vector value = run.blend<uint8_t>({at(0), at(1), at(2), at(3)}, i);
    return hn::DemoteTo(pixels, nearest_integer(value));
  });
}

/// Four channels of bytes, each with the pixels across the lanes.
HWY_INLINE void blend_words(const uint8_t* image, int64_t stride, int64_t channels, int64_t used,
                            const Run& run, int64_t count, uint8_t* target) {
  int32_t words[4][Run::capacity + lanes];
  _Pragma("GCC unroll 2") for (int64_t i = 0; i < count; ++i) {
    const uint8_t* upper = image + run.upper[i];
    const uint8_t* corners[] = {upper, upper + channels, upper + stride, upper + stride + channels};
    TILEWISE_UNROLL for (int k = 0; k < 4; ++k) __builtin_memcpy(&words[k][i], corners[k], 4);
  }
  for (int64_t i = 0; i < count; i += lanes) {
    auto blended = hn::Zero(integers);
    TILEWISE_UNROLL for (int c = 0; c < 4; ++c) {
      if (c >= used) break;
      const auto at = [&](int k) { return byte_of(hn::LoadU(integers, &words[k][i]), c); };
      const Vector value = run.blend<uint8_t>({at(0), at(1), at(2), at(3)}, i);
      blended |= hn::ShiftLeftSame(nearest_integer(value), 8 * c);
    }
    hn::StoreU(blended, integers, &words[0][i]);
  }
  _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; ++i)
      __builtin_memcpy(target + i * channels, &words[0][i], 4);
}

/// Four channels of floats, which are one vector.
HWY_INLINE void blend_quads(const float* image, int64_t channels, const Run& run, int64_t count,
                            float* target) {
  for (int64_t i = 0; i < count; ++i) {
    const auto at = [&](int64_t offset) { return hn::LoadU(quad, image + offset); };
    const auto value = bilinear({at(run.upper[i]), at(run.upper[i] + channels), at(run.lower[i]),
                                 at(run.lower[i] + channels)},
                                hn::Set(quad, run.rightward[i]), hn::Set(quad, run.downward[i]));
    hn::StoreU(value, quad, target + i * channels);
  }
}

/// Several channels go four at a time, and so spill into the next pixel.
template <bool is_linear, typename T>
HWY_INLINE void sample_run(const WarpRow<T>& row, const Run& run, int64_t count, T* target) {
  const T* const image = row.image;
  const int64_t channels = row.channels;
  for (int64_t i = 0; i < count; i += is_byte<T> ? 8 : 4)
    prefetch_line<Cache::second>(image + run.upper[i] + row.ahead);
  if (channels == 1 && is_linear) return blend_plane(image, row.stride, run, count, target);
  if (channels == 1) {
    _Pragma("GCC unroll 8") for (int64_t i = 0; i < count; ++i) target[i] = image[run.upper[i]];
    return;
  }
  // The last four channels come first, so that what they spill is written over.
  for (int64_t c = (channels - 1) / 4 * 4; c >= 0; c -= 4) {
    if constexpr (!is_linear) {
      _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; ++i) {
        __builtin_memcpy(target + c + i * channels, image + c + run.upper[i], 4 * sizeof(T));
      }
    } else if constexpr (is_byte<T>) {
      blend_words(image + c, row.stride, channels, channels - c, run, count, target + c);
    } else {
      blend_quads(image + c, channels, run, count, target + c);
    }
  }
}

/// One pixel, at any place.
template <typename T>
HWY_INLINE void sample_with_border(const WarpRow<T>& row, float u, float v, T* target) {
  if (!(u > -1 && v > -1 && u < static_cast<float>(row.width) &&
        v < static_cast<float>(row.height))) {
    for (int64_t c = 0; c < row.channels; ++c) target[c] = static_cast<T>(row.border.value);
    return;
  }
  const float left = __builtin_floorf(u);
  const float top = __builtin_floorf(v);
  for (int64_t c = 0; c < row.channels; ++c) {
    const auto at = [&](int down, int right) {
      const int64_t y = static_cast<int64_t>(top) + down;
      const int64_t x = static_cast<int64_t>(left) + right;
      const bool is_inside = y >= 0 && x >= 0 && y < row.height && x < row.width;
      return is_inside ? row.image[y * row.stride + x * row.channels + c] : row.border.value;
    };
    const float value =
        bilinear<float>({at(0, 0), at(0, 1), at(1, 0), at(1, 1)}, u - left, v - top);
    target[c] = static_cast<T>(is_byte<T> ? __builtin_rintf(value) : value);
  }
}

/// Highway's Iota of floats is a scalar loop, and that of integers is a constant.
HWY_INLINE Vector counting_from(int64_t x) {
  return hn::ConvertTo(floats, hn::Iota(integers, 0)) + splat(static_cast<float>(x));
}

/// Where a vector of output pixels lies in the image.
struct Places {
  Vector u;
  Vector v;
};

/// Works out the places of a row, and which of them can be part of a run.
template <bool is_linear, typename T>
class Mapper {
 public:
  explicit Mapper(const WarpRow<T>& row)
      : row_(row),
        last_{splat(static_cast<float>(row.width - 1)), splat(static_cast<float>(row.height - 1))} {
    TILEWISE_UNROLL for (int i = 0; i < 3; ++i) {
      const float* m = row.matrix + 3 * (i < 2 || row.is_perspective ? i : 0);
      slopes_[i] = splat(m[0]);
      starts_[i] = splat(m[1] * static_cast<float>(row.y) + m[2]);
    }
    // A run has 32-bit offsets, and may read a little past a row, but not past the last in memory.
    const int64_t last_row = (row.height - 1) * row.stride;
    const bool fits = __builtin_llabs(last_row) + row.width * row.channels <= INT32_MAX &&
                      row.width + row.height < static_cast<int64_t>(whole_numbers);
    const int64_t rows_below = takes_next_row ? 1 : 0;
    const int64_t last_upper = row.stride > 0 ? last_row - rows_below * row.stride : 0;
    offset_limit_ = fits && row.height > rows_below
                        ? last_upper + (row.width - 2) * row.channels - 2
                        : INT32_MIN;
  }

  Places places(Vector x) const {
    Places at{slopes_[0] * x + starts_[0], slopes_[1] * x + starts_[1]};
    if (row_.is_perspective) {
      const Vector divisor = slopes_[2] * x + starts_[2];
      at = {at.u / divisor, at.v / divisor};
    }
    if (row_.border.mode == vision::Border::Mode::constant) return at;
    const auto inside = [](Vector place, Vector last) {
      return hn::IfThenElseZero(hn::Gt(place, hn::Zero(floats)), hn::Min(place, last));
    };
    return {inside(at.u, last_.u), inside(at.v, last_.v)};
  }

  /// Writes them into the run from `index` on, and tells which may stay there.
  auto add_to(Run& run, int64_t index, Places at) const {
    const auto all = [](int64_t value) { return hn::Set(integers, static_cast<int32_t>(value)); };
    Places corner = is_linear ? Places{hn::Floor(at.u), hn::Floor(at.v)} : at;
    if (takes_next_row) corner.v = hn::Min(corner.v, last_.v - splat(1));
    const auto upper = nearest_integer(corner.v) * all(row_.stride) +
                       nearest_integer(corner.u) * all(row_.channels);
    auto furthest = upper;
    hn::StoreU(upper, integers, run.upper + index);
    if (is_linear && !takes_next_row) {
      const auto is_between_rows = hn::RebindMask(integers, hn::Gt(at.v, corner.v));
      const auto lower = upper + hn::IfThenElseZero(is_between_rows, all(row_.stride));
      furthest = hn::Max(upper, lower);
      hn::StoreU(lower, integers, run.lower + index);
    }
    if (is_linear) {
      hn::StoreU(at.u - corner.u, floats, run.rightward + index);
      hn::StoreU(at.v - corner.v, floats, run.downward + index);
    }
    // Taken as unsigned, the bits of a negative float or a NaN exceed those of any coordinate.
    const auto is_beyond = [](Vector place, Vector last) {
      constexpr hn::RebindToUnsigned<Floats> bits;
      return hn::RebindMask(integers, hn::Gt(hn::BitCast(bits, place), hn::BitCast(bits, last)));
    };
    return hn::AndNot(hn::Or(is_beyond(at.u, last_.u), is_beyond(at.v, last_.v)),
                      hn::Lt(furthest, all(offset_limit_)));
  }

  /// Makes the longest run of up to `most` pixels from x on, and returns its length.
  HWY_INLINE int64_t fill(Run& run, int64_t x, int64_t most) const {
    Vector xs = counting_from(x);
    if (is_monotonic() && hn::AllTrue(integers, add_to(run, 0, corners(x, x + most - 1)))) {
      for (int64_t i = 0; i < most; i += lanes, xs += splat(lanes)) add_to(run, i, places(xs));
      return most;
    }
    for (int64_t i = 0; i < most; i += lanes, xs += splat(lanes)) {
      const auto is_easy = add_to(run, i, places(xs));
      if (!hn::AllTrue(integers, is_easy))
        return smaller(i + hn::FindFirstTrue(integers, hn::Not(is_easy)), most);
    }
    return most;
  }

  bool sees_only_border(Places at) const {
    const auto is_near = [](Vector place, Vector last) {
      return hn::And(hn::Gt(place, splat(-1)), hn::Lt(place, last + splat(1)));
    };
    return hn::AllFalse(floats, hn::And(is_near(at.u, last_.u), is_near(at.v, last_.v)));
  }

 private:
  static constexpr bool takes_next_row = is_linear && is_byte<T>;

  /// Then the places between any two lie in the rectangle that those span, rounding and all.
  bool is_monotonic() const {
    return !row_.is_perspective && row_.output_width < static_cast<int64_t>(whole_numbers);
  }

  /// Those of that rectangle, spread over the lanes.
  Places corners(int64_t first, int64_t last) const {
    const Places a = places(splat(static_cast<float>(first)));
    const Places b = places(splat(static_cast<float>(last)));
    return {hn::OddEven(a.u, b.u), hn::ConcatLowerLower(floats, a.v, b.v)};
  }

  const WarpRow<T>& row_;
  Places last_;
  Vector slopes_[3];
  Vector starts_[3];
  int64_t offset_limit_;
};

template <bool is_linear, typename T>
TILEWISE_KERNEL void warp_pixels(const WarpRow<T>& given) {
  const WarpRow<T> row = given;
  const Mapper<is_linear, T> mapper(row);
  const int64_t run_limit = row.output_width - (row.channels > 1 ? 1 : 0);
  Run run;
  for (int64_t x = 0, count = 0; x < row.output_width; x += count) {
    T* target = row.output + x * row.channels;
    const Places first = mapper.places(counting_from(x));
    if (mapper.sees_only_border(first)) {
      constexpr hn::Rebind<T, Floats> tag;
      const auto constant = hn::Set(tag, static_cast<T>(row.border.value));
      count = smaller(lanes, row.output_width - x);
      fill_row(tag, target, count * row.channels, [&](int64_t /*offset*/) { return constant; });
      continue;
    }

    count = mapper.fill(run, x, smaller(Run::capacity, run_limit - x));
    if (count > 0) {
      sample_run<is_linear>(row, run, count, target);
      continue;
    }

    const int64_t next_easy = hn::FindFirstTrue(integers, mapper.add_to(run, 0, first));
    count = smaller(next_easy > 0 ? next_easy : lanes, row.output_width - x);
    float u[lanes];
    float v[lanes];
    hn::StoreU(is_linear ? first.u : hn::Round(first.u), floats, u);
    hn::StoreU(is_linear ? first.v : hn::Round(first.v), floats, v);
    for (int64_t i = 0; i < count; ++i)
      sample_with_border(row, u[i], v[i], target + i * row.channels);
  }
}

template <typename T>
void warp_row(const WarpRow<T>& row) {
  row.is_linear ? warp_pixels<true>(row) : warp_pixels<false>(row);
}

}  // namespace
}  // namespace tilewise::cpu
