// Moving elements: by their size, whatever their type.
#pragma once

#include "cpu/simd/short_copy.h"

namespace tilewise::cpu {
namespace {

/// The element at row y and column x of either side of a copy, for elements of that size.
template <int64_t Size>
struct CopySides {
  const MatrixCopy copy;

  const std::byte* source(int64_t y, int64_t x) const {
    return static_cast<const std::byte*>(copy.source) +
           (y * copy.source_row_stride + x * copy.source_column_stride) * Size;
  }
  std::byte* target(int64_t y, int64_t x) const {
    return static_cast<std::byte*>(copy.target) +
           (y * copy.target_row_stride + x * copy.target_column_stride) * Size;
  }
};

/// With the longer side in the inner loop.
template <int64_t Size>
TILEWISE_KERNEL void copy_singly(const MatrixCopy& copy) {
  const CopySides<Size> sides{copy};
  const auto move_line = [](std::byte* target, int64_t to, const std::byte* source, int64_t from,
                            int64_t count) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i)
      __builtin_memcpy(target + i * to * Size, source + i * from * Size, Size);
  };
  if (copy.columns >= smaller(copy.rows, 8)) {
    for (int64_t y = 0; y < copy.rows; ++y)
      move_line(sides.target(y, 0), copy.target_column_stride, sides.source(y, 0),
                copy.source_column_stride, copy.columns);
  } else {
    for (int64_t x = 0; x < copy.columns; ++x)
      move_line(sides.target(0, x), copy.target_row_stride, sides.source(0, x),
                copy.source_row_stride, copy.rows);
  }
}

/// Calls `body(start)` for steps that cover `count`, of which the last may overlap the one before.
template <typename Body>
HWY_INLINE void for_each_step(int64_t count, int64_t step, const Body& body) {
  for (int64_t start = 0; start < count; start += step) body(smaller(start, count - step));
}

/// A vector whose blocks of 16 bytes lie `stride` bytes apart.
template <int64_t Bytes>
HWY_INLINE auto load_blocks(const std::byte* source, int64_t stride) {
  constexpr hn::CappedTag<uint8_t, Bytes> tag;
  if constexpr (Bytes == 16) {
    return hn::LoadU(tag, reinterpret_cast<const uint8_t*>(source));
  } else {
    return hn::Combine(tag, load_blocks<Bytes / 2>(source + Bytes / 32 * stride, stride),
                       load_blocks<Bytes / 2>(source, stride));
  }
}

/// Takes 16 bytes from each of some source columns, and writes `Bytes` of some target rows. Each
/// block of a vector holds a square of its own, which some rounds of interleaving transpose.
template <int64_t Size, int64_t Bytes>
HWY_INLINE void transpose_tile(const std::byte* source, int64_t source_stride, std::byte* target,
                               int64_t target_stride) {
  constexpr int side = 16 / Size;
  constexpr hn::CappedTag<uint8_t, Bytes> bytes;
  constexpr hn::Repartition<hwy::UnsignedFromSize<Size>, decltype(bytes)> elements;
  hn::Vec<decltype(elements)> lines[2][side];
  TILEWISE_UNROLL for (int i = 0; i < side; ++i) {
    lines[0][i] =
        hn::BitCast(elements, load_blocks<Bytes>(source + i * source_stride, side * source_stride));
  }
  constexpr int rounds = __builtin_ctz(side);
  TILEWISE_UNROLL for (int round = 0; round < rounds; ++round) {
    const auto& from = lines[round % 2];
    auto& to = lines[1 - round % 2];
    TILEWISE_UNROLL for (int i = 0; i < side / 2; ++i) {
      to[2 * i] = hn::InterleaveLower(elements, from[i], from[i + side / 2]);
      to[2 * i + 1] = hn::InterleaveUpper(elements, from[i], from[i + side / 2]);
    }
  }
  TILEWISE_UNROLL for (int i = 0; i < side; ++i) {
    hn::StoreU(hn::BitCast(bytes, lines[rounds % 2][i]), bytes,
               reinterpret_cast<uint8_t*>(target + i * target_stride));
  }
}

/// The source's columns and the target's rows are contiguous. It takes a cache line from each
/// column at once, because columns a multiple of the page size apart would evict one another.
template <int64_t Size, int64_t Bytes>
TILEWISE_KERNEL void transpose(const MatrixCopy& copy) {
  const CopySides<Size> sides{copy};
  constexpr int64_t line = 64;
  constexpr int64_t width = Bytes / Size;
  const int64_t source_stride = copy.source_column_stride * Size;
  const int64_t target_stride = copy.target_row_stride * Size;
  const int64_t height = smaller(copy.rows, line / Size);
  const bool is_staged = height * Size == line && source_stride % 1024 == 0;
  for_each_step(sides.copy.rows, height, [&](int64_t top) {
    for_each_step(sides.copy.columns, width, [&](int64_t left) {
      alignas(line) std::byte staged[width][line];
      const std::byte* source = sides.source(top, left);
      if (is_staged) {
        for (int64_t x = 0; x < width; ++x)
          copy_short<HWY_MAX_BYTES>(staged[x], source + x * source_stride, line);
        source = staged[0];
      }
      for_each_step(height, 16 / Size, [&](int64_t y) {
        transpose_tile<Size, Bytes>(source + y * Size, is_staged ? line : source_stride,
                                    sides.target(top + y, left), target_stride);
      });
    });
  });
}

// The next three are for small steps, as between the planes of a picture and its pixels. They need
// aligned elements, and more than a vector of them.

template <typename T>
constexpr hn::CappedTag<T, sizeof(T) < 4 ? 16 : 8> few_ways_tag;

/// Into a dense matrix of that many columns.
template <typename T, int Ways>
TILEWISE_KERNEL void interleave_columns(const MatrixCopy& arguments) {
  const MatrixCopy copy = arguments;  // which no store can alias
  constexpr auto tag = few_ways_tag<T>;
  for_each_step(copy.rows, hn::MaxLanes(tag), [&](int64_t row) {
    const auto way = [&](int x) {
      return hn::LoadU(tag,
                       static_cast<const T*>(copy.source) + x * copy.source_column_stride + row);
    };
    T* target = static_cast<T*>(copy.target) + row * Ways;
    if constexpr (Ways == 2) hn::StoreInterleaved2(way(0), way(1), tag, target);
    if constexpr (Ways == 3) hn::StoreInterleaved3(way(0), way(1), way(2), tag, target);
    if constexpr (Ways == 4) hn::StoreInterleaved4(way(0), way(1), way(2), way(3), tag, target);
  });
}

/// From rows whose elements lie that many apart.
template <typename T, int Ways>
TILEWISE_KERNEL void thin_out_rows(const MatrixCopy& arguments) {
  const MatrixCopy copy = arguments;  // which no store can alias
  constexpr auto tag = few_ways_tag<T>;
  constexpr auto step = static_cast<int64_t>(hn::MaxLanes(tag));
  const auto load_way = [&](const T* source, int way) {
    hn::Vec<decltype(tag)> v[Ways];
    if constexpr (Ways == 2) hn::LoadInterleaved2(tag, source, v[0], v[1]);
    if constexpr (Ways == 3) hn::LoadInterleaved3(tag, source, v[0], v[1], v[2]);
    if constexpr (Ways == 4) hn::LoadInterleaved4(tag, source, v[0], v[1], v[2], v[3]);
    return v[way];
  };
  const int64_t last = copy.columns - step;
  for (int64_t y = 0; y < copy.rows; ++y) {
    const T* source = static_cast<const T*>(copy.source) + y * copy.source_row_stride;
    T* target = static_cast<T*>(copy.target) + y * copy.target_row_stride;
    for (int64_t x = 0; x < last; x += step)
      hn::StoreU(load_way(source + x * Ways, 0), tag, target + x);
    // Nothing may be read past the last element.
    hn::StoreU(load_way(source + (last - 1) * Ways + 1, Ways - 1), tag, target + last);
  }
}

template <typename T>
TILEWISE_KERNEL void reverse_rows(const MatrixCopy& arguments) {
  const MatrixCopy copy = arguments;  // which no store can alias
  constexpr auto tag = few_ways_tag<T>;
  constexpr auto step = static_cast<int64_t>(hn::MaxLanes(tag));
  for (int64_t y = 0; y < copy.rows; ++y) {
    const T* source = static_cast<const T*>(copy.source) + y * copy.source_row_stride + 1 - step;
    T* target = static_cast<T*>(copy.target) + y * copy.target_row_stride;
    for_each_step(copy.columns, step, [&](int64_t x) {
      hn::StoreU(hn::Reverse(tag, hn::LoadU(tag, source - x)), tag, target + x);
    });
  }
}

/// Fills a dense matrix with one contiguous row, by doubling what it has.
void repeat_row(const MatrixCopy& copy) {
  auto* target = static_cast<std::byte*>(copy.target);
  int64_t done = copy.columns * copy.element_size;
  const int64_t bytes = copy.rows * done;
  copy_bytes(target, static_cast<const std::byte*>(copy.source), smaller(done, bytes));
  for (; done < bytes; done *= 2) copy_bytes(target + done, target, smaller(done, bytes - done));
}

template <int64_t Size>
HWY_INLINE void fill_row(std::byte* row, const std::byte* element, int64_t bytes) {
  constexpr hn::ScalableTag<hwy::UnsignedFromSize<Size>> elements;
  constexpr hn::ScalableTag<uint8_t> octets;
  constexpr auto step = static_cast<int64_t>(hn::MaxLanes(octets));
  hwy::UnsignedFromSize<Size> value = 0;
  __builtin_memcpy(&value, element, Size);
  const auto values = hn::BitCast(octets, hn::Set(elements, value));
  if (bytes < step) {
    alignas(step) uint8_t copies[step];
    hn::Store(values, octets, copies);
    return copy_short(row, reinterpret_cast<const std::byte*>(copies), bytes);
  }
  for_each_step(bytes, step, [&](int64_t i) {
    hn::StoreU(values, octets, reinterpret_cast<uint8_t*>(row + i));
  });
}

template <int64_t Size>
TILEWISE_KERNEL void copy_rows(const MatrixCopy& copy) {
  const CopySides<Size> sides{copy};
  const int64_t bytes = copy.columns * Size;
  for (int64_t y = 0; y < sides.copy.rows; ++y) {
    if (sides.copy.source_column_stride == 0) {
      fill_row<Size>(sides.target(y, 0), sides.source(y, 0), bytes);
    } else {
      copy_bytes(sides.target(y, 0), sides.source(y, 0), bytes);
    }
  }
}

template <typename T>
void copy_sized(const MatrixCopy& copy) {
  constexpr int64_t size = sizeof(T);
  if (copy.target_column_stride != 1) return copy_singly<size>(copy);
  const int64_t step = copy.source_column_stride;
  const bool is_aligned =
      (reinterpret_cast<uintptr_t>(copy.source) | reinterpret_cast<uintptr_t>(copy.target)) %
          size ==
      0;
  constexpr auto few = static_cast<int64_t>(hn::MaxLanes(few_ways_tag<T>));
  const bool transposes = copy.source_row_stride == 1;
  if (is_aligned && transposes && copy.target_row_stride == copy.columns && copy.rows > few) {
    if (copy.columns == 2) return interleave_columns<T, 2>(copy);
    if (copy.columns == 3) return interleave_columns<T, 3>(copy);
    if (copy.columns == 4) return interleave_columns<T, 4>(copy);
  }
  if (step == 1 && copy.source_row_stride == 0 && copy.target_row_stride == copy.columns)
    return repeat_row(copy);
  if (step == 0 || (step == 1 && copy.columns > 4)) return copy_rows<size>(copy);
  if (transposes && copy.rows * size >= 16) {
    if (copy.columns * size >= HWY_MAX_BYTES) return transpose<size, HWY_MAX_BYTES>(copy);
    if (copy.columns * size >= 16) return transpose<size, 16>(copy);
  }
  if (is_aligned && copy.columns > few) {
    if constexpr (size >= 4) {
      if (step == -1) return reverse_rows<T>(copy);
    }
    if (step == 2) return thin_out_rows<T, 2>(copy);
    if (step == 3) return thin_out_rows<T, 3>(copy);
    if (step == 4) return thin_out_rows<T, 4>(copy);
  }
  copy_singly<size>(copy);
}

void copy_matrix(const MatrixCopy& copy) {
  switch (copy.element_size) {
    case 1: return copy_sized<uint8_t>(copy);
    case 2: return copy_sized<uint16_t>(copy);
    case 8: return copy_sized<uint64_t>(copy);
    default: return copy_sized<uint32_t>(copy);
  }
}

template <typename T>
TILEWISE_KERNEL void requantize_as(const Requantize& job) {
  constexpr hn::Rebind<T, Integers> narrow;
  const auto from_zero = hn::Set(integers, job.from_zero);
  const auto to_zero = hn::Set(integers, job.to_zero);
  const Vector multiplier = splat(job.multiplier);
  const Vector far = splat(1 << 20);  // past the range of T, and well inside that of int32
  const auto convert = [&](T* values) {
    const auto steps = hn::PromoteTo(integers, hn::LoadU(narrow, values)) - from_zero;
    const Vector scaled = clamp(hn::ConvertTo(floats, steps) * multiplier, hn::Neg(far), far);
    const auto wide = hn::NearestInt(scaled) + to_zero;
    const auto bounded = hn::Clamp(wide, hn::Set(integers, hwy::LimitsMin<T>()),
                                   hn::Set(integers, hwy::LimitsMax<T>()));
    hn::StoreU(hn::DemoteTo(narrow, bounded), narrow, values);
  };
  T* values = static_cast<T*>(job.data);
  int64_t left = job.count;
  for (; left >= lanes; left -= lanes, values += lanes) convert(values);
  T tail[lanes] = {};
  __builtin_memcpy(tail, values, left * sizeof(T));
  convert(tail);
  __builtin_memcpy(values, tail, left * sizeof(T));
}

void requantize(const Requantize& job) {
  switch (job.type) {
    case DType::i8: return requantize_as<int8_t>(job);
    case DType::u8: return requantize_as<uint8_t>(job);
    case DType::i16: return requantize_as<int16_t>(job);
    default: return requantize_as<uint16_t>(job);
  }
}

}  // namespace
}  // namespace tilewise::cpu
