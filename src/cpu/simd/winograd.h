// The Winograd transforms, with channels across the vector. Each is two passes of a one-dimensional
// transform, down the columns of a tile and then along its rows, so any two schemes combine.
#pragma once

#include "cpu/simd/activation.h"
#include "winograd/matrices.h"

namespace tilewise::cpu {
namespace {

using winograd::max_points;

/// The channels that go through both passes together, while they are in the first-level cache.
constexpr int64_t chunk = 64;
/// Between the passes. The spare line keeps the rows from falling into the same cache sets.
struct alignas(64) HalfDone {
  float rows[max_points][max_points * chunk + line_floats];
};
alignas(64) constexpr float zeros[chunk] = {};

/// The scheme of N points with the largest tile. The others have the same Bᵀ and the first rows of
/// the same Aᵀ, with the point at infinity in their own last row.
template <int N>
constexpr winograd::Matrices widest = winograd::matrices({N == 1 ? 1 : N - 1, N == 1 ? 1 : 2});

/// sum + factor * x, where the factor is known at compile time.
HWY_INLINE Vector add_multiple(Vector sum, double factor, Vector x) {
  if (factor == 1) return sum + x;
  if (factor == -1) return sum - x;
  return hn::MulAdd(splat(static_cast<float>(factor)), x, sum);
}

/// The sum of coefficients[i] * values[i] for i = last, last - 2, ... down to `first`, where the
/// coefficient at `last` is 1 or -1. Each row of Bᵀ ends in such a coefficient.
HWY_INLINE Vector alternate_sum(const double* coefficients, const Vector* values, int first,
                                int last) {
  Vector sum = coefficients[last] > 0 ? values[last] : hn::Neg(values[last]);
  TILEWISE_UNROLL for (int i = last - 2; i >= first; i -= 2) {
    sum = add_multiple(sum, coefficients[i], values[i]);
  }
  return sum;
}

/// Calls `put(i, value)` with each element of Bᵀ d, in order.
template <int N, typename Put>
HWY_INLINE void transform_input(const Vector (&d)[N], const Put& put) {
  if constexpr (N == 1) {
    put(0, d[0]);
  } else {
    constexpr auto& bt = widest<N>.input;
    put(0, alternate_sum(bt[0], d, 0, N - 2));
    // The row of p holds x (x + p) Q(x²): its odd coefficients are p times the even ones after
    // them.
    TILEWISE_UNROLL for (int row = 1; row < N - 1; row += 2) {
      const double p = widest<N>.output[1][row];
      const Vector even = alternate_sum(bt[row], d, 2, N - 2);
      const Vector odd = alternate_sum(bt[row] + 1, d, 1, N - 3);
      put(row, add_multiple(even, p, odd));
      put(row + 1, add_multiple(even, -p, odd));
    }
    put(N - 1, alternate_sum(bt[N - 1], d, 1, N - 1));
  }
}

/// Calls `put(i, value)` with the first `count` elements of Aᵀ m, for a scheme with that `tile`.
template <int N, typename Put>
HWY_INLINE void transform_output(const Vector (&m)[N], int tile, int count, const Put& put) {
  if constexpr (N == 1) {
    put(0, m[0]);
  } else {
    constexpr auto& at = widest<N>.output;
    constexpr int pairs = N / 2 - 1;
    Vector by_parity[2][pairs];
    TILEWISE_UNROLL for (int pair = 0; pair < pairs; ++pair) {
      by_parity[0][pair] = m[2 * pair + 1] + m[2 * pair + 2];
      by_parity[1][pair] = m[2 * pair + 1] - m[2 * pair + 2];
    }
    TILEWISE_UNROLL for (int i = 0; i < N - 1; ++i) {
      const Vector* terms = by_parity[i % 2];
      Vector sum = i == 0 ? m[0] + terms[0] : terms[0];
      if (at[i][1] != 1) sum *= splat(static_cast<float>(at[i][1]));
      TILEWISE_UNROLL for (int pair = 1; pair < pairs; ++pair) {
        sum = add_multiple(sum, at[i][2 * pair + 1], terms[pair]);
      }
      if (i + 1 == count) {
        return put(i, count == tile ? add_multiple(sum, at[N - 2][N - 1], m[N - 1]) : sum);
      }
      put(i, sum);
    }
  }
}

/// Returns the energy of those channels, in parts.
template <int N>
TILEWISE_KERNEL Vector input_columns(const WinogradInputTile& tile, int64_t first, int64_t count,
                                     HalfDone& half) {
  const float* gains = tile.gains != nullptr ? tile.gains + first : zeros;
  Vector energy = hn::Zero(floats);
  for (int x = 0; x < tile.points_x; ++x) {
    const bool inside = x >= tile.left && x < tile.right;
    const float* pixels[N];
    TILEWISE_UNROLL for (int y = 0; y < N; ++y) {
      pixels[y] = inside && y >= tile.top && y < tile.bottom
                      ? tile.input.data + (y - tile.top) * tile.input.row_stride +
                            (x - tile.left) * tile.input.pixel_stride + first
                      : zeros;
    }
    for_each_vector(count, [&](int64_t c, auto access) {
      Vector d[N];
      TILEWISE_UNROLL for (int y = 0; y < N; ++y) d[y] = access.load(pixels[y] + c);
      transform_input(d, [&](int y, Vector v) { Whole::store(v, &half.rows[y][x * chunk + c]); });
      Vector squares = d[0] * d[0];
      TILEWISE_UNROLL for (int y = 1; y < N; ++y) squares = hn::MulAdd(d[y], d[y], squares);
      energy = hn::MulAdd(squares, access.load(gains + c), energy);
    });
  }
  return energy;
}

template <int N>
TILEWISE_KERNEL void input_rows(const WinogradInputTile& tile, int64_t first, int64_t count,
                                const HalfDone& half) {
  const int64_t stride = tile.element_stride;
  for (int y = 0; y < tile.points_y; ++y) {
    float* output = tile.output + y * stride * N + first;
    for_each_vector(count, [&](int64_t c, auto access) {
      Vector d[N];
      TILEWISE_UNROLL for (int x = 0; x < N; ++x) d[x] = Whole::load(&half.rows[y][x * chunk + c]);
      float* element = output + c;
      transform_input(d, [&](int /*x*/, Vector v) {
        access.store(v, element);
        step(element, stride);
      });
    });
  }
}

template <int N>
TILEWISE_KERNEL void output_columns(const WinogradOutputTile& tile, int64_t first, int64_t count,
                                    HalfDone& half) {
  const int64_t stride = tile.element_stride * tile.points_x;
  const int height = tile.tile_height;
  const int rows = tile.rows;
  for (int x = 0; x < tile.points_x; ++x) {
    const float* products = tile.products + x * tile.element_stride + first;
    for_each_vector(count, [&](int64_t c, auto access) {
      Vector m[N];
      const float* product = products + c;
      TILEWISE_UNROLL for (int y = 0; y < N; ++y, step(product, stride)) m[y] =
          access.load(product);
      transform_output(m, height, rows,
                       [&](int y, Vector v) { Whole::store(v, &half.rows[y][x * chunk + c]); });
    });
  }
}

template <int N, bool Residual>
TILEWISE_KERNEL void output_rows(const WinogradOutputTile& arguments, int64_t first, int64_t count,
                                 const HalfDone& half) {
  const WinogradOutputTile tile = arguments;  // a copy, which no store can alias
  const Vector low = splat(tile.activation.low);
  const Vector high = splat(tile.activation.high);
  const float* biases = tile.bias != nullptr ? tile.bias + first : zeros;
  for (int y = 0; y < tile.rows; ++y) {
    float* output = tile.output.data + y * tile.output.row_stride + first;
    const float* residual =
        Residual ? tile.residual.data + y * tile.residual.row_stride + first : nullptr;
    for_each_vector(count, [&](int64_t c, auto access) {
      const Vector bias = access.load(biases + c);
      Vector m[N];
      TILEWISE_UNROLL for (int x = 0; x < N; ++x) m[x] = Whole::load(&half.rows[y][x * chunk + c]);
      float* pixel = output + c;
      const float* addend = Residual ? residual + c : nullptr;
      transform_output(m, tile.tile_width, tile.columns, [&](int /*x*/, Vector v) {
        v += bias;
        if constexpr (Residual) {
          v += access.load(addend);
          step(addend, tile.residual.pixel_stride);
        }
        access.store(clamp(v, low, high), pixel);
        step(pixel, tile.output.pixel_stride);
      });
    });
  }
}

/// Calls `body.operator()<N>()` with N = points.
template <typename Body>
HWY_INLINE void with_points(int points, const Body& body) {
  switch (points) {
    case 1: return body.template operator()<1>();
    case 4: return body.template operator()<4>();
    case 6: return body.template operator()<6>();
    default: return body.template operator()<8>();
  }
}

float transform_input_tile(const WinogradInputTile& tile) {
  HalfDone half;
  Vector energy = hn::Zero(floats);
  for (int64_t first = 0; first < tile.channels; first += chunk) {
    const int64_t count = smaller(chunk, tile.channels - first);
    with_points(tile.points_y,
                [&]<int N>() { energy += input_columns<N>(tile, first, count, half); });
    with_points(tile.points_x, [&]<int N>() { input_rows<N>(tile, first, count, half); });
  }
  return hn::GetLane(hn::SumOfLanes(floats, energy));
}

bool exceeds_energy(const float* values, const float* gains, int64_t count, float energy) {
  const auto exceeds = [&](int64_t c, auto access) {
    const Vector value = access.load(values + c);
    return !hn::AllFalse(floats, value * value * access.load(gains + c) > splat(energy));
  };
  int64_t c = 0;
  for (; c + lanes <= count; c += lanes) {
    if (exceeds(c, Whole{})) return true;
  }
  return c < count && exceeds(c, Part{count - c});
}

bool are_zeros(const float* values, int64_t count) {
  Vector bits = hn::Zero(floats);
  for_each_vector(count,
                  [&](int64_t c, auto access) { bits = hn::Or(bits, access.load(values + c)); });
  return hn::AllTrue(floats, bits == hn::Zero(floats));
}

void transform_output_tile(const WinogradOutputTile& tile) {
  HalfDone half;
  for (int64_t first = 0; first < tile.channels; first += chunk) {
    const int64_t count = smaller(chunk, tile.channels - first);
    with_points(tile.points_y, [&]<int N>() { output_columns<N>(tile, first, count, half); });
    with_points(tile.points_x, [&]<int N>() {
      if (tile.residual.data != nullptr) return output_rows<N, true>(tile, first, count, half);
      output_rows<N, false>(tile, first, count, half);
    });
  }
  for (int y = 0; y < tile.rows && has_function(tile.activation); ++y) {
    apply_function(tile.activation, tile.output.data + y * tile.output.row_stride, tile.channels,
                   tile.columns, tile.output.pixel_stride);
  }
}

template <int Kernel = max_points - 1>
void transform_filters(const WinogradFilterPass& arguments) {
  if constexpr (Kernel > 1) {
    if (arguments.kernel < Kernel) return transform_filters<Kernel - 1>(arguments);
  }
  const WinogradFilterPass pass = arguments;
  for (int point = 0; point < pass.points; ++point) {
    Vector factors[Kernel];
    TILEWISE_UNROLL for (int k = 0; k < Kernel; ++k) {
      factors[k] = splat(pass.matrix[point * Kernel + k]);
    }
    for_each_vector(pass.count, [&](int64_t i, auto access) {
      Vector sum = factors[0] * access.load(pass.input + i);
      TILEWISE_UNROLL for (int k = 1; k < Kernel; ++k) {
        sum = hn::MulAdd(factors[k], access.load(pass.input + k * pass.input_stride + i), sum);
      }
      access.store(sum, pass.output + point * pass.output_stride + i);
    });
  }
}

}  // namespace
}  // namespace tilewise::cpu
