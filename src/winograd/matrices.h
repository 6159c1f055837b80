// The matrices of Winograd's minimal filtering F(m, r), derived from their points.
//
// With n = m + r - 1 inputs d and r weights g, the m outputs are  Aᵀ [(G g) ⊙ (Bᵀ d)].  The n
// points are 0, pairs ±p, and ∞, in that order. For a finite point p, let M(x) be the product of
// (x - q) over the other finite points q. Then its row of Bᵀ holds the coefficients of M, its row
// of G holds p^k / M(p), and its column of Aᵀ holds p^i. So Bᵀ depends on n alone.
//
// Kernels rely on what the pairs bring: the rows of p and -p in Bᵀ, and their columns in Aᵀ, are
// equal at even places and opposite at odd ones.
#pragma once

#include <cstdint>

namespace tilewise::winograd {

inline constexpr int max_points = 8;

/// F(tile, kernel) along one axis. F(1, 1) leaves the axis alone.
struct Scheme {
  int tile = 1;
  int kernel = 1;

  constexpr int points() const { return tile + kernel - 1; }
};

constexpr bool is_supported(int64_t tile, int64_t kernel) {
  if (tile == 1 && kernel == 1) return true;
  if (tile < 2 || kernel < 2 || tile > max_points || kernel > max_points) return false;
  const int64_t points = tile + kernel - 1;
  return points <= max_points && points % 2 == 0;
}

/// The finite point `index` of `count`. The pairs are those with the least error in f32.
constexpr double point(int count, int index) {
  constexpr double pairs[3][3] = {{1}, {5.0 / 8, 3.0 / 2}, {1, 2, 1.0 / 2}};
  if (index == 0) return 0;
  const double magnitude = pairs[count / 2 - 2][(index - 1) / 2];
  return index % 2 == 1 ? magnitude : -magnitude;
}

struct Matrices {
  double input[max_points][max_points]{};   ///< Bᵀ, points × points
  double filter[max_points][max_points]{};  ///< G, points × kernel
  double output[max_points][max_points]{};  ///< Aᵀ, tile × points
};

constexpr Matrices matrices(Scheme scheme) {
  const int n = scheme.points();
  const int infinity = n - 1;
  Matrices result;
  for (int row = 0; row < n; ++row) {
    const double p = row == infinity ? 0 : point(n, row);
    double* polynomial = result.input[row];
    polynomial[0] = 1;
    double value_at_p = 1;
    for (int other = 0; other < infinity; ++other) {
      if (other == row) continue;
      const double q = point(n, other);
      for (int k = n - 1; k > 0; --k) polynomial[k] = polynomial[k - 1] - q * polynomial[k];
      polynomial[0] *= -q;
      value_at_p *= p - q;
    }

    // By convention, the first and last rows of Bᵀ begin with a positive coefficient.
    const bool flip = (row == 0 && polynomial[0] < 0) || (row == infinity && polynomial[1] < 0);
    const double sign = flip ? -1 : 1;
    for (int k = 0; k < n; ++k) polynomial[k] *= sign;

    if (row == infinity) {
      result.filter[row][scheme.kernel - 1] = 1;
      result.output[scheme.tile - 1][row] = sign;
      continue;
    }
    double power = 1;
    for (int k = 0; k < n; ++k) {
      if (k < scheme.kernel) result.filter[row][k] = sign * power / value_at_p;
      if (k < scheme.tile) result.output[k][row] = power;
      power *= p;
    }
  }
  return result;
}

}  // namespace tilewise::winograd
