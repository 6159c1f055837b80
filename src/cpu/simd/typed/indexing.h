// Gathers and scatters. Indices are first checked and turned into offsets, a vector at a time.
#pragma once

#include "cpu/simd/short_copy.h"
#include "cpu/simd/typed/elements.h"

namespace tilewise::cpu {
namespace {

template <typename Index>
TILEWISE_KERNEL bool look_up(const IndexLookup& arguments) {
  const IndexLookup job = arguments;  // a copy, which no store can alias
  const auto* indices = static_cast<const Index*>(job.indices);
  const auto size = static_cast<uint64_t>(job.axis.size);
  const auto convert = [&](int64_t stride) {
    uint64_t largest = 0;
    int64_t place = 0;
    TILEWISE_INDEPENDENT for (int64_t i = 0; i < job.count; ++i, place += job.step) {
      const int64_t given = indices[i * stride];
      const uint64_t index = given + (size & given >> 63);
      largest = Maximum::of(largest, index);
      job.offsets[i] = static_cast<int64_t>(place + index * job.axis.stride);
    }
    return largest < size;
  };
  return job.index_stride == 1 ? convert(1) : convert(job.index_stride);
}

template <int64_t Size, bool Gathers>
TILEWISE_KERNEL void move_runs(const IndexedRuns& arguments) {
  const IndexedRuns job = arguments;  // a copy, which no store can alias
  const auto target = [&](int64_t i) {
    return job.target + (Gathers ? i * job.stride : job.offsets[i]) * Size;
  };
  const auto source = [&](int64_t i) {
    return job.source + (Gathers ? job.offsets[i] : i * job.stride) * Size;
  };
  if (job.run > 1) {
    for (int64_t i = 0; i < job.count; ++i) copy_bytes(target(i), source(i), job.run * Size);
    return;
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < job.count; ++i) __builtin_memcpy(target(i), source(i), Size);
}

template <bool Gathers>
Microkernel<IndexedRuns> moving_kernel(int64_t element_size) {
  return for_size(element_size, []<typename Bits>(Bits) -> Microkernel<IndexedRuns> {
    return move_runs<sizeof(Bits), Gathers>;
  });
}

template <typename T, typename Join>
TILEWISE_KERNEL void join_runs(const IndexedRuns& arguments) {
  const IndexedRuns job = arguments;  // a copy, which no store can alias
  const auto join_each = [&](int64_t run) {
    for (int64_t i = 0; i < job.count; ++i) {
      const T* updates = reinterpret_cast<const T*>(job.source) + i * job.stride;
      T* values = reinterpret_cast<T*>(job.target) + job.offsets[i];
      TILEWISE_INDEPENDENT for (int64_t j = 0; j < run; ++j) {
        values[j] = Join::of(values[j], updates[j]);
      }
    }
  };
  job.run == 1 ? join_each(1) : join_each(job.run);
}

Microkernel<IndexedRuns> joining_kernel(Binary::Function function, DType type) {
  return for_number(type, [=]<typename T>(T) -> Microkernel<IndexedRuns> {
    switch (function) {
      case Binary::Function::add: return join_runs<Wrapping<T>, Add>;
      case Binary::Function::multiply: return join_runs<Wrapping<T>, Multiply>;
      case Binary::Function::min: return join_runs<T, Minimum>;
      case Binary::Function::max: return join_runs<T, Maximum>;
      default: return nullptr;
    }
  });
}

TILEWISE_KERNEL void shuffle_bytes(const ByteShuffle* shuffles, const std::byte* source,
                                   std::byte* target, int64_t bytes) {
  constexpr hn::Full128<uint8_t> tag;
  const auto fill = [&](int64_t place) {
    const auto window = hn::LoadU(tag, reinterpret_cast<const uint8_t*>(source + shuffles->start));
    hn::StoreU(hn::TableLookupBytes(window, hn::LoadU(tag, shuffles->picks)), tag,
               reinterpret_cast<uint8_t*>(target + place));
  };
  for (int64_t place = 0; place < bytes - 16; place += 16, ++shuffles) fill(place);
  fill(bytes - 16);
}

}  // namespace
}  // namespace tilewise::cpu
