// Reduce and CumulativeSum. Floats are summed and multiplied as doubles.
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/typed/elements.h"

namespace tilewise::cpu {
namespace {

/// Calls `visit(offset)` for each iteration of the outer loops over the terms.
template <typename Visit>
HWY_INLINE void for_each_outer_term(const Fold& job, const Visit& visit) {
  int64_t index[8] = {};
  int64_t offset = 0;
  while (true) {
    visit(offset);
    int loop = job.outer_loops - 1;
    for (; loop >= 0; --loop) {
      const Extent& extent = job.outer_terms[loop];
      offset += extent.stride;
      if (++index[loop] < extent.size) break;
      offset -= extent.size * extent.stride;
      index[loop] = 0;
    }
    if (loop < 0) return;
  }
}

/// For a mean. A sum of signed integers has wrapped around as an unsigned one.
template <typename T, typename Total>
HWY_INLINE void divide_totals(Total* totals, int64_t count, int64_t divisor) {
  if constexpr (sizeof(Total) == 8) {
    using Number = std::conditional_t<!is_real<T> && std::is_signed_v<T>, int64_t, Total>;
    const auto divide_as = [&]<typename Quotient>(Quotient by) {
      for (int64_t i = 0; i < count; ++i) {
        const Quotient mean = static_cast<Quotient>(static_cast<Number>(totals[i])) / by;
        totals[i] = static_cast<Total>(static_cast<Number>(mean));
      }
    };
    // No vector unit divides integers, but doubles that hold them exactly give the same quotient.
    const auto magnitude = [&](int64_t i) {
      const auto total = static_cast<Number>(totals[i]);
      return total < Number{} ? Total{} - totals[i] : totals[i];
    };
    const bool is_exact =
        is_real<T> || join_terms<Maximum, Total>(count, magnitude) < Total{1ULL << 53};
    is_exact ? divide_as(static_cast<double>(divisor)) : divide_as(static_cast<Number>(divisor));
  }
}

template <typename T, typename Total, typename Join>
TILEWISE_KERNEL void fold_terms(const Fold& arguments) {
  const Fold job = arguments;  // a copy, which no store can alias
  const int64_t terms = job.inner_terms.size;
  const int64_t step = job.inner_terms.stride;
  HWY_ALIGN Total totals[widest_fold];
  for (int64_t i = 0; i < job.count; ++i) totals[i] = Join::template neutral<Total>;
  for_each_outer_term(job, [&](int64_t offset) {
    const T* first = static_cast<const T*>(job.input) + offset;
    if (step == 1) {
      for (int64_t i = 0; i < job.count; ++i, first += job.input_stride) {
        const auto term = [&](int64_t j) { return first[j]; };
        totals[i] = Join::of(totals[i], join_terms<Join, Total>(terms, term));
      }
      return;
    }
    const auto join_row = [&](int64_t stride) {
      for (int64_t i = 0; i < job.count; ++i) {
        totals[i] = Join::of(totals[i], static_cast<Total>(first[i * stride]));
      }
    };
    for (int64_t j = 0; j < terms; ++j, first += step) {
      job.input_stride == 1 ? join_row(1) : join_row(job.input_stride);
    }
  });
  if (job.divisor != 1) divide_totals<T>(totals, job.count, job.divisor);
  T* output = static_cast<T*>(job.output);
  const auto store = [&](int64_t stride) {
    for (int64_t i = 0; i < job.count; ++i) output[i * stride] = static_cast<T>(totals[i]);
  };
  job.output_stride == 1 ? store(1) : store(job.output_stride);
}

template <typename T>
using TotalOf = std::conditional_t<is_real<T>, double, Wrapping<T>>;

Microkernel<Fold> fold_kernel(Reduce::Function function, DType type) {
  return for_number(type, [=]<typename T>(T) -> Microkernel<Fold> {
    using enum Reduce::Function;
    if (function == product) return fold_terms<Wrapping<T>, TotalOf<T>, Multiply>;
    if constexpr (!std::is_same_v<T, float>) {
      if (function == sum) return fold_terms<Wrapping<T>, TotalOf<T>, Add>;
      if (function == mean) return fold_terms<T, std::conditional_t<is_real<T>, T, uint64_t>, Add>;
      if (function == min) return fold_terms<T, T, Minimum>;
      if (function == max) return fold_terms<T, T, Maximum>;
    }
    return nullptr;
  });
}

TILEWISE_KERNEL int32_t sum_narrow(DType type, const void* values, int64_t count) {
  const auto sum = [&]<typename T>(T) {
    const auto term = [&](int64_t i) {
      T value = 0;
      __builtin_memcpy(&value, static_cast<const T*>(values) + i, sizeof value);
      return value;
    };
    return static_cast<int32_t>(join_terms<Add, uint32_t>(count, term));
  };
  return type == DType::u8 ? sum(uint8_t{}) : type == DType::i8 ? sum(int8_t{}) : sum(int16_t{});
}

template <typename T, typename Join>
TILEWISE_KERNEL void scan_lines(const Scan& arguments) {
  const Scan job = arguments;  // a copy, which no store can alias
  using Total = TotalOf<T>;
  // Adding to -0 leaves even a first term of -0 as it is.
  constexpr auto start = static_cast<Total>(std::is_same_v<Join, Add> ? -0.0 : 1.0);
  const T* input = static_cast<const T*>(job.input);
  T* output = static_cast<T*>(job.output);
  if (job.input_stride == 1 && job.output_stride == 1 && job.count > 2) {
    HWY_ALIGN Total totals[widest_fold];
    for (int64_t i = 0; i < job.count; ++i) totals[i] = start;
    // Stores to the totals queue up behind any to the output that misses the cache.
    const int64_t row_bytes = job.count * int64_t{sizeof(T)};
    const int64_t rows_ahead = 1 + 2048 / row_bytes;
    for (int64_t j = 0; j < job.length; ++j, input += job.input_step, output += job.output_step) {
      for (int64_t i = 0; i < job.count; i += 64 / sizeof(T)) {
        prefetch_line(input + rows_ahead * job.input_step + i);
        prefetch_line(output + rows_ahead * job.output_step + i);
      }
      TILEWISE_INDEPENDENT for (int64_t i = 0; i < job.count; ++i) {
        totals[i] = Join::of(totals[i], Total{input[i]});
        output[i] = static_cast<T>(totals[i]);
      }
    }
    return;
  }
  for (int64_t i = 0; i < job.count; ++i, input += job.input_stride, output += job.output_stride) {
    Total total = start;
    for (int64_t j = 0; j < job.length; ++j) {
      total = Join::of(total, Total{input[j * job.input_step]});
      output[j * job.output_step] = static_cast<T>(total);
    }
  }
}

Microkernel<Scan> scan_kernel(bool multiplies, DType type) {
  return for_number(type, [=]<typename T>(T) -> Microkernel<Scan> {
    return multiplies ? scan_lines<Wrapping<T>, Multiply> : scan_lines<Wrapping<T>, Add>;
  });
}

}  // namespace
}  // namespace tilewise::cpu
