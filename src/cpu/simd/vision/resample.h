// Separable filters that change the size of an image.
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/vision/pixels.h"

namespace tilewise::cpu {
namespace {

/// The weights 1 4 6 4 1 on `at(0)` to `at(4)`.
template <typename D, typename At>
HWY_INLINE hn::Vec<D> binomial(D tag, const At& at) {
  return at(0) + at(4) + (hn::Set(tag, 4) * (at(1) + at(3)) + hn::Set(tag, 6) * at(2));
}

/// Takes every other pixel of a loose row.
template <typename T>
HWY_INLINE void decimate(const T* source, int64_t channels, T* target, int64_t count) {
  constexpr hn::ScalableTag<T> tag;
  if (channels == 1) {
    return fill_row(tag, target, count, [&](int64_t offset) {
      const T* pair = source + 2 * offset;
      return hn::ConcatEven(tag, hn::LoadU(tag, pair + lanes_of<decltype(tag)>),
                            hn::LoadU(tag, pair));
    });
  }
  // A move of four elements may spill into the next pixel, which is written later.
  int64_t done = 0;
  for (; channels <= 4 && done + 4 <= count; done += channels) {
    __builtin_memcpy(target + done, source + 2 * done, 4 * sizeof(T));
  }
  for (; done < count; done += channels) {
    __builtin_memcpy(target + done, source + 2 * done, channels * sizeof(T));
  }
}

template <typename T>
TILEWISE_KERNEL void pyramid_row(const PyramidRow<T>& given) {
  constexpr hn::ScalableTag<BlurOf<T>> tag;
  constexpr int64_t width = lanes_of<decltype(tag)>;
  const PyramidRow<T> row = given;
  const int64_t count = row.width * row.channels;
  BlurOf<T>* const inner = row.columns + 2 * row.channels;
  fill_row(tag, inner, count, [&](int64_t i) {
    return binomial(tag, [&](int y) { return load_from_row(tag, row.rows[y] + i, count); });
  });
  const bool is_constant = row.border.mode == vision::Border::Mode::constant;
  for (int64_t i = 0; i < 2 * row.channels; ++i) {
    const BlurOf<T> constant = is_constant ? static_cast<BlurOf<T>>(16 * row.border.value) : 0;
    inner[-1 - i] = is_constant ? constant : inner[row.channels - 1 - i];
    inner[count + i] = is_constant ? constant : inner[count + i - row.channels];
  }

  for (int64_t i = 0; i < count; i += width) {
    prefetch_line(row.rows[5] + i);
    prefetch_line(row.rows[6] + i);
    const auto sum =
        binomial(tag, [&](int x) { return hn::LoadU(tag, row.columns + i + x * row.channels); });
    if constexpr (is_byte<T>) {
      constexpr hn::Rebind<T, decltype(tag)> narrow;
      const auto rounded = hn::ShiftRight<8>(hn::Add(sum, hn::Set(tag, 128)));
      const auto as_signed = hn::BitCast(hn::RebindToSigned<decltype(tag)>(), rounded);
      hn::StoreU(hn::DemoteTo(narrow, as_signed), narrow, row.blurred + i);
    } else {
      hn::StoreU(hn::Mul(sum, splat(1.0F / 256)), tag, row.blurred + i);
    }
  }
  decimate(row.blurred, row.channels, row.output, (row.width + 1) / 2 * row.channels);
}

/// `fixed_taps` is 0 where their number is not known.
template <int fixed_taps, typename T>
TILEWISE_KERNEL void weigh_taps(const WeightedRows<T>& given) {
  const WeightedRows<T> rows = given;
  const int64_t taps = fixed_taps > 0 ? fixed_taps : rows.taps;
  // Copies that no store can change, and so may stay in registers.
  int64_t own_offsets[fixed_taps + 1];
  float own_weights[fixed_taps + 1];
  __builtin_memcpy(own_offsets, rows.offsets, fixed_taps * sizeof(int64_t));
  __builtin_memcpy(own_weights, rows.weights, fixed_taps * sizeof(float));
  const int64_t* offsets = fixed_taps > 0 ? own_offsets : rows.offsets;
  const float* weights = fixed_taps > 0 ? own_weights : rows.weights;
  for (int64_t y = 0; y < rows.rows; ++y) {
    const T* source = rows.source + y * rows.source_stride;
    fill_row(floats, rows.output + y * rows.output_stride, rows.count, [&](int64_t offset) {
      Vector sum = hn::Zero(floats);
      _Pragma("GCC unroll 4") for (int64_t t = 0; t < taps; ++t) {
        const Vector tap = load_from_row(floats, source + offsets[t] + offset, rows.count);
        sum = hn::MulAdd(splat(weights[t]), tap, sum);
      }
      return sum;
    });
  }
}

template <typename T>
void weigh_rows(const WeightedRows<T>& rows) {
  if (rows.taps == 2) return weigh_taps<2>(rows);
  if (rows.taps == 4) return weigh_taps<4>(rows);
  weigh_taps<0>(rows);
}

/// Gives four floats for each pixel. Those beyond its channels are of the next pixel, and the mix
/// gives them no weight.
HWY_INLINE void resample_pixels(const PreparedRow& row, int64_t taps) {
  for (int64_t x = 0; x < row.width; ++x) {
    const float* source = row.source + row.firsts[x];
    const float* weights = row.weights + x * taps;
    auto pixel = hn::Set(quad, weights[0]) * hn::LoadU(quad, source);
    for (int64_t t = 1; t < taps; ++t) {
      pixel =
          hn::MulAdd(hn::Set(quad, weights[t]), hn::LoadU(quad, source + t * row.channels), pixel);
    }
    hn::StoreU(pixel, quad, row.scratch + 4 * x);
  }
}

TILEWISE_KERNEL void prepare_row(const PreparedRow& given) {
  const PreparedRow row = given;
  row.taps == 2 ? resample_pixels(row, 2) : resample_pixels(row, row.taps);
  for_each_vector(row.width, [&](int64_t x, auto access) {
    Vector planes[4];
    hn::LoadInterleaved4(floats, row.scratch + 4 * x, planes[0], planes[1], planes[2], planes[3]);
    TILEWISE_UNROLL for (Vector& plane : planes) plane = clamp(plane, hn::Zero(floats), splat(255));
    for (int64_t k = 0; k < row.outputs; ++k) {
      Vector mixed = splat(row.shift[k]);
      TILEWISE_UNROLL for (int c = 0; c < 4; ++c) mixed =
          hn::MulAdd(planes[c], splat(row.mix[4 * c + k]), mixed);
      float* target = row.output + x * row.pixel_stride + k * row.channel_stride;
      if (row.pixel_stride == 1) {
        access.store(mixed, target);
      } else {
        float values[lanes];
        hn::StoreU(mixed, floats, values);
        for (int64_t i = 0; i < smaller(lanes, row.width - x); ++i)
          target[i * row.pixel_stride] = values[i];
      }
    }
  });
}

}  // namespace
}  // namespace tilewise::cpu
