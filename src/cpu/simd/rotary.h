// Each product is rounded by itself, so the result has the bits of the formula in separate steps.
#pragma once

#include "cpu/simd/vector.h"

namespace tilewise::cpu {
namespace {

HWY_INLINE void rotate_halves(const RotaryRow& row) {
  const int64_t half = row.pairs;
  const int64_t second = row.has_angle_per_element ? half : 0;
  for_each_vector(half, [&](int64_t i, auto access) {
    const Vector a = access.load(row.input + i);
    const Vector b = access.load(row.input + half + i);
    access.store(a * access.load(row.cos + i) - b * access.load(row.sin + i), row.output + i);
    access.store(b * access.load(row.cos + second + i) + a * access.load(row.sin + second + i),
                 row.output + half + i);
  });
}

HWY_INLINE void rotate_neighbors(const RotaryRow& row) {
  struct Pair {
    Vector a;
    Vector b;
  };
  const auto pairs_at = [](const float* values) {
    Pair pair;
    hn::LoadInterleaved2(floats, values, pair.a, pair.b);
    return pair;
  };
  const auto angles_at = [&](const float* table, int64_t i) {
    if (row.has_angle_per_element) return pairs_at(table + 2 * i);
    return Pair{Whole::load(table + i), Whole::load(table + i)};
  };
  int64_t i = 0;
  for (; i + lanes <= row.pairs; i += lanes) {
    const Pair x = pairs_at(row.input + 2 * i);
    const Pair cos = angles_at(row.cos, i);
    const Pair sin = angles_at(row.sin, i);
    hn::StoreInterleaved2(x.a * cos.a - x.b * sin.a, x.b * cos.b + x.a * sin.b, floats,
                          row.output + 2 * i);
  }
  for (; i < row.pairs; ++i) {
    const int64_t first = row.has_angle_per_element ? 2 * i : i;
    const int64_t second = row.has_angle_per_element ? first + 1 : i;
    const float a = row.input[2 * i];
    const float b = row.input[2 * i + 1];
    row.output[2 * i] = a * row.cos[first] - b * row.sin[first];
    row.output[2 * i + 1] = b * row.cos[second] + a * row.sin[second];
  }
}

TILEWISE_KERNEL void rotate_row(const RotaryRow& arguments) {
  const RotaryRow row = arguments;  // a copy, which no store can alias
  row.interleaved ? rotate_neighbors(row) : rotate_halves(row);
}

}  // namespace
}  // namespace tilewise::cpu
