// Softmax and its logarithm, along a contiguous row or down the columns of a matrix.
#pragma once

#include "cpu/simd/reduce.h"

namespace tilewise::cpu {
namespace {

/// A maximum that may miss a NaN, and is the quicker for it.
struct LooseMax {
  static Vector neutral() { return splat(-infinity); }
  static Vector term(Vector x, Vector /*mean*/) { return x; }
  static Vector merge(Vector a, Vector b) { return hn::Max(a, b); }
  static float merge_lanes(Vector v) { return hn::GetLane(hn::MaxOfLanes(floats, v)); }
};

/// e^-gap, but 2^32 times too large, so that a denormal quotient of two of them is right. A masked
/// score gives exactly 0, and a NaN reaches every output through the sum.
template <typename V>
HWY_INLINE V scaled_power(const V& gap) {
  return decay<32>(each([](Vector v) { return at_most(splat(110.2F), v); }, gap),
                   [](Vector mantissa, Vector scale) { return mantissa * scale; });
}

HWY_INLINE Vector log_of_scaled(Vector sum) { return log(sum * splat(0x1p-32F)); }

TILEWISE_KERNEL void softmax_row(const float* input, float* output, int64_t count, bool logarithm) {
  const Vector largest = splat(reduce_values<LooseMax>(input, count));
  const auto power = [&](const auto& x) {
    return scaled_power(each([&](Vector v) { return largest - v; }, x));
  };
  int64_t done = 0;
  for (; done + Batch::floats <= count; done += Batch::floats) {
    store_batch(power(load_batch(input + done)), output + done);
  }
  for_each_vector(count - done, [&](int64_t i, auto access) {
    access.store(power(access.load(input + done + i)), output + done + i);
  });
  const float sum = reduce_values<Reducer<ReduceFunction::sum>>(output, count);
  if (logarithm) {
    const Vector shift = log_of_scaled(splat(sum));
    return for_each_vector(count, [&](int64_t i, auto access) {
      access.store(access.load(input + i) - largest - shift, output + i);
    });
  }
  const Vector scale = splat(1 / sum);
  for_each_vector(count, [&](int64_t i, auto access) {
    access.store(access.load(output + i) * scale, output + i);
  });
}

/// Each pass goes through the rows in order, so that it uses whole cache lines.
TILEWISE_KERNEL void softmax_columns(const SoftmaxColumns& arguments) {
  const SoftmaxColumns job = arguments;  // a copy, which no store can alias
  HWY_ALIGN float maxima[most_softmax_columns];
  HWY_ALIGN float sums[most_softmax_columns];
  const auto for_each_element = [&](const auto& body) {
    for (int64_t row = 0; row < job.rows; ++row) {
      const float* input = job.input + row * job.input_stride;
      float* output = job.output + row * job.output_stride;
      for_each_vector(job.columns,
                      [&](int64_t i, auto access) { body(i, access, input + i, output + i); });
    }
  };
  for (int64_t i = 0; i < job.columns; i += lanes) {
    Whole::store(LooseMax::neutral(), maxima + i);
    Whole::store(hn::Zero(floats), sums + i);
  }
  for_each_element([&](int64_t i, auto access, const float* x, float* /*y*/) {
    Whole::store(hn::Max(Whole::load(maxima + i), access.load(x)), maxima + i);
  });
  for_each_element([&](int64_t i, auto access, const float* x, float* y) {
    const Vector power = scaled_power(Whole::load(maxima + i) - access.load(x));
    Whole::store(Whole::load(sums + i) + power, sums + i);
    access.store(power, y);
  });
  for (int64_t i = 0; i < job.columns; i += lanes) {
    const Vector sum = Whole::load(sums + i);
    Whole::store(job.logarithm ? log_of_scaled(sum) : splat(1) / sum, sums + i);
  }
  for_each_element([&](int64_t i, auto access, const float* x, float* y) {
    const Vector of_sum = Whole::load(sums + i);
    access.store(
        job.logarithm ? access.load(x) - Whole::load(maxima + i) - of_sum : access.load(y) * of_sum,
        y);
  });
}

}  // namespace
}  // namespace tilewise::cpu
