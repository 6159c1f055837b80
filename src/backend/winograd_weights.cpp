#include "backend/winograd_weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/element.h"
#include "ops/movement.h"

namespace tilewise {
namespace {

/// The weights of float16 or float32 filters, which may have any strides and any alignment.
class Filters {
 public:
  explicit Filters(const Tensor& weights)
      : data_(static_cast<const std::byte*>(weights.raw_data())),
        is_half_(weights.type() == DType::f16),
        output_stride_(weights.strides()[0]),
        input_stride_(weights.strides()[1]) {
    for (int64_t y = 0; y < weights.shape()[2]; ++y) {
      for (int64_t x = 0; x < weights.shape()[3]; ++x) {
        taps_.push_back(y * weights.strides()[2] + x * weights.strides()[3]);
      }
    }
  }

  int64_t taps() const { return std::ssize(taps_); }

  /// Calls `visit(weight)` for each tap between two channels.
  template <typename Visit>
  void for_each_tap(int64_t output, int64_t input, const Visit& visit) const {
    const int64_t first = output * output_stride_ + input * input_stride_;
    for (const int64_t tap : taps_) {
      visit(is_half_ ? to_float(load<Half>(data_ + 2 * (first + tap)))
                     : load<float>(data_ + 4 * (first + tap)));
    }
  }

 private:
  const std::byte* data_;
  bool is_half_;
  int64_t output_stride_;
  int64_t input_stride_;
  std::vector<int64_t> taps_;
};

/// The sums of the squares of one filter's weights.
struct Squares {
  Squares(const Filters& filters, int64_t output, int64_t inputs)
      : by_input(inputs), by_tap(filters.taps()) {
    for (int64_t input = 0; input < inputs; ++input) {
      double* tap = by_tap.data();
      double sum = 0;
      filters.for_each_tap(output, input, [&](double weight) {
        sum += weight * weight;
        *tap++ += weight * weight;
      });
      by_input[input] = sum;
      total += sum;
    }
  }

  bool is_sparse() const {
    return std::ranges::count(by_tap, 0) > 0 ||
           2 * std::ranges::count(by_input, 0) >= std::ssize(by_input);
  }

  std::vector<double> by_input;
  std::vector<double> by_tap;
  double total = 0;
};

/// The value of the lowest bit that is set.
double lowest_bit(float weight) {
  int exponent = 0;
  const auto digits = static_cast<int32_t>(std::ldexp(std::frexp(weight, &exponent), 24));
  return std::ldexp(digits & -digits, exponent - 24);
}

}  // namespace

void channel_gains(const Tensor& weights, std::span<float> gains) {
  constexpr double least_gain = 0x1p-60;  // so that no channel's energy underflows for its gain
  const Filters filters(weights);
  const int64_t inputs = weights.shape()[1];
  std::vector<double> shares(inputs);
  double strongest = 0;  // of the filters' squared norms
  double strongest_sparse = 0;
  for (int64_t output = 0; output < weights.shape()[0]; ++output) {
    const Squares squares(filters, output, inputs);
    strongest = std::isnan(squares.total) ? HUGE_VAL : std::max(strongest, squares.total);
    if (squares.is_sparse()) strongest_sparse = std::max(strongest_sparse, squares.total);
    const double factor = squares.total > 0 ? 1 / squares.total : 0;
    for (int64_t input = 0; input < inputs; ++input) {
      shares[input] += squares.by_input[input] * factor;
    }
  }
  // Training leaves dead filters, most of whose weights have underflowed. Those do not count.
  const bool is_sparse = strongest_sparse > 0x1p-30 * strongest;
  if (is_sparse || strongest > 0x1p100 || strongest < 0x1p-60 || has_exact_sums(weights)) {
    return std::fill(gains.begin(), gains.end(), NAN);
  }
  const double mean = std::reduce(shares.begin(), shares.end()) / static_cast<double>(inputs);
  for (int64_t input = 0; input < inputs; ++input) {
    gains[input] = static_cast<float>(std::max(shares[input] / mean, least_gain));
  }
}

bool has_exact_sums(const Tensor& weights) {
  constexpr double largest_multiple = 1 << 16;
  const Tensor stored = without_broadcast(weights);  // which may stand for billions
  const Filters filters(stored);
  double largest = 0;
  double unit = HUGE_VAL;
  for (int64_t output = 0; output < stored.shape()[0]; ++output) {
    for (int64_t input = 0; input < stored.shape()[1]; ++input) {
      filters.for_each_tap(output, input, [&](float weight) {
        if (weight == 0 || !std::isfinite(weight)) return;
        largest = std::max<double>(largest, std::abs(weight));
        unit = std::min(unit, lowest_bit(weight));
      });
      if (largest > largest_multiple * unit) return false;
    }
  }
  return true;
}

}  // namespace tilewise
