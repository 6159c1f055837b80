// Matrix products that read both operands where they lie.
#pragma once

#include "cpu/simd/typed/elements.h"

namespace tilewise::cpu {
namespace {

/// c = a b for one row of a, as a weighted sum of contiguous rows of b, four at a time.
template <typename T>
HWY_INLINE void sum_rows(const DirectProduct& job, const T* a, const T* b, T* c) {
  const auto add_rows = [&]<int Count>(int64_t first) {
    T factors[Count];
    TILEWISE_UNROLL for (int k = 0; k < Count; ++k) {
      factors[k] = a[(first + k) * job.a.column_stride];
    }
    const T* rows = b + first * job.b.row_stride;
    TILEWISE_INDEPENDENT for (int64_t j = 0; j < job.columns; ++j) {
      T sum = factors[0] * rows[j];
      TILEWISE_UNROLL for (int k = 1; k < Count; ++k) {
        sum += factors[k] * rows[k * job.b.row_stride + j];
      }
      c[j] += sum;
    }
  };
  for (int64_t j = 0; j < job.columns; ++j) c[j] = 0;
  int64_t k = 0;
  for (; k + 4 <= job.depth; k += 4) add_rows.template operator()<4>(k);
  for (; k < job.depth; ++k) add_rows.template operator()<1>(k);
}

template <typename T>
TILEWISE_KERNEL void multiply_directly(const DirectProduct& arguments) {
  const DirectProduct job = arguments;  // a copy, which no store can alias
  const auto for_each_row = [&](const auto& multiply) {
    for (int64_t matrix = 0; matrix < job.matrices; ++matrix) {
      const T* a = static_cast<const T*>(job.a.data) + matrix * job.a.matrix_stride;
      const T* b = static_cast<const T*>(job.b.data) + matrix * job.b.matrix_stride;
      T* c = static_cast<T*>(job.c.data) + matrix * job.c.matrix_stride;
      for (int64_t row = 0; row < job.rows; ++row) {
        multiply(a + row * job.a.row_stride, b, c + row * job.c.row_stride);
      }
    }
  };
  const auto take_dot_products = [&](int64_t a_step, int64_t b_step) {
    for_each_row([&](const T* a, const T* b, T* c) {
      for (int64_t j = 0; j < job.columns; ++j, b += job.b.column_stride) {
        const auto term = [&](int64_t k) { return a[k * a_step] * b[k * b_step]; };
        c[j * job.c.column_stride] = join_terms<Add, T>(job.depth, term);
      }
    });
  };
  if (job.columns >= 8 && job.b.column_stride == 1 && job.c.column_stride == 1) {
    for_each_row([&](const T* a, const T* b, T* c) { sum_rows(job, a, b, c); });
  } else if (job.a.column_stride == 1 && job.b.row_stride == 1) {
    take_dot_products(1, 1);
  } else {
    take_dot_products(job.a.column_stride, job.b.row_stride);
  }
}

Microkernel<DirectProduct> product_kernel(DType type) {
  return for_number(type, []<typename T>(T) -> Microkernel<DirectProduct> {
    if constexpr (sizeof(T) >= 4) return multiply_directly<Wrapping<T>>;
    return nullptr;
  });
}

}  // namespace
}  // namespace tilewise::cpu
