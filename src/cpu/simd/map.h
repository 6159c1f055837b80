// Elementwise functions of up to four operands.
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/activation.h"

namespace tilewise::cpu {
namespace {

template <int Operands, typename Function>
HWY_INLINE void map_rows(const Map& map, const Function& function) {
  const Vector low = splat(map.activation.low);
  const Vector high = splat(map.activation.high);
  // A broadcast operand is read from a vector of copies, with its offset masked to zero. That
  // spares an instance of the loop for each pattern of broadcasting.
  HWY_ALIGN float copies[Operands][lanes];
  for (int64_t row = 0; row < map.rows; ++row) {
    const float* sources[Operands];
    int64_t masks[Operands];
    TILEWISE_UNROLL for (int i = 0; i < Operands; ++i) {
      const Map::Operand& operand = map.operands[i];
      sources[i] = operand.data + row * operand.row_stride;
      masks[i] = operand.broadcast ? 0 : -1;
      if (operand.broadcast) {
        Whole::store(splat(*sources[i]), copies[i]);
        sources[i] = copies[i];
      }
    }
    float* output = map.output + row * map.output_stride;
    for_each_vector(map.columns, [&](int64_t offset, auto access) {
      Vector x[Operands];
      TILEWISE_UNROLL for (int i = 0; i < Operands; ++i) {
        x[i] = access.load(sources[i] + (offset & masks[i]));
      }
      access.store(clamp(function(x), low, high), output + offset);
    });
  }
  apply_function(map.activation, map.output, map.columns, map.rows, map.output_stride);
}

/// A function that needs no clamp is one pass, whose arithmetic overlaps its wait for memory.
HWY_INLINE void map_first(const Map& map) {
  const Activation& activation = map.activation;
  const Map::Operand& input = map.operands[0];
  const bool is_dense = input.row_stride == map.columns && map.output_stride == map.columns;
  if (!has_function(activation) || activation.low > -infinity || activation.high < infinity ||
      input.broadcast || (map.rows > 1 && !is_dense)) {
    return map_rows<1>(map, [](const Vector* x) { return x[0]; });
  }
  apply_function(activation, input.data, map.output, map.rows * map.columns);
}

TILEWISE_KERNEL void map_matrix(const Map& map) {
  using enum MapFunction;
  using Values = const Vector*;
  switch (map.function) {
    case add: return map_rows<2>(map, [](Values x) { return x[0] + x[1]; });
    case subtract: return map_rows<2>(map, [](Values x) { return x[0] - x[1]; });
    case multiply: return map_rows<2>(map, [](Values x) { return x[0] * x[1]; });
    case divide: return map_rows<2>(map, [](Values x) { return x[0] / x[1]; });
    case min: return map_rows<2>(map, [](Values x) { return minimum(x[0], x[1]); });
    case max: return map_rows<2>(map, [](Values x) { return maximum(x[0], x[1]); });
    case power: return map_rows<2>(map, [](Values x) { return cpu::power(x[0], x[1]); });
    case prelu:
      return map_rows<2>(
          map, [](Values x) { return hn::IfThenElse(x[0] < hn::Zero(floats), x[0] * x[1], x[0]); });
    case first: return map_first(map);
    case normalize:
      return map_rows<4>(map, [](Values x) { return hn::MulAdd(x[0] - x[1], x[2], x[3]); });
  }
}

template <int Ways>
TILEWISE_KERNEL void interleave_runs(const Interleave& arguments) {
  const Interleave job = arguments;  // a copy, which no store can alias
  const auto put = [&](int64_t i, float* target) {
    const auto way = [&](int w) {
      const Vector x = Whole::load(job.input + w * job.input_stride + i);
      return clamp(hn::MulAdd(x, splat(job.scale), splat(job.shift)), splat(job.activation.low),
                   splat(job.activation.high));
    };
    if constexpr (Ways == 2) hn::StoreInterleaved2(way(0), way(1), floats, target);
    if constexpr (Ways == 3) hn::StoreInterleaved3(way(0), way(1), way(2), floats, target);
    if constexpr (Ways == 4) hn::StoreInterleaved4(way(0), way(1), way(2), way(3), floats, target);
  };
  int64_t i = 0;
  for (; i + lanes <= job.count; i += lanes) {
    TILEWISE_UNROLL for (int j = 0; j < Ways * lanes; j += line_floats) {
      prefetch_line<Cache::second>(job.next_output + i * Ways + j);
    }
    put(i, job.output + i * Ways);
  }
  if (i < job.count) {
    float tail[Ways * lanes];
    put(i, tail);
    __builtin_memcpy(job.output + i * Ways, tail, (job.count - i) * Ways * sizeof(float));
  }
  apply_function(job.activation, job.output, job.count * Ways, 1, 0);
}

void interleave(const Interleave& job) {
  if (job.ways == 2) return interleave_runs<2>(job);
  job.ways == 3 ? interleave_runs<3>(job) : interleave_runs<4>(job);
}

}  // namespace
}  // namespace tilewise::cpu
