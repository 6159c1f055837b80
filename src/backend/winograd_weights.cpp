#include "backend/winograd_weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/element.h"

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

}  // namespace

void channel_gains(const Tensor& weights, std::span<float> gains) {
  constexpr double largest_squared_norm = 0x1p100;
  constexpr double least_gain = 0x1p-60;  // so that no channel's energy underflows for its gain
  const Filters filters(weights);
  const int64_t inputs = weights.shape()[1];
  std::vector<double> shares(inputs);
  std::vector<double> squares(inputs);
  for (int64_t output = 0; output < weights.shape()[0]; ++output) {
    double squared_norm = 0;
    for (int64_t input = 0; input < inputs; ++input) {
      double sum = 0;
      filters.for_each_tap(output, input, [&](double weight) { sum += weight * weight; });
      squares[input] = sum;
      squared_norm += sum;
    }
    if (!(squared_norm <= largest_squared_norm)) return std::fill(gains.begin(), gains.end(), NAN);
    const double factor = squared_norm > 0 ? 1 / squared_norm : 0;
    for (int64_t input = 0; input < inputs; ++input) shares[input] += squares[input] * factor;
  }
  const double mean = std::reduce(shares.begin(), shares.end()) / static_cast<double>(inputs);
  for (int64_t input = 0; input < inputs; ++input) {
    gains[input] = static_cast<float>(mean > 0 ? std::max(shares[input] / mean, least_gain) : 1);
  }
}

bool has_exact_sums(const Operand& weights) {
  if (!weights.constant) return false;
  const Filters filters(*weights.constant);
  bool all_are = true;
  for (int64_t output = 0; all_are && output < weights.info.shape[0]; ++output) {
    for (int64_t input = 0; all_are && input < weights.info.shape[1]; ++input) {
      filters.for_each_tap(output, input, [&](float weight) {
        all_are = all_are && std::trunc(256 * weight) == 256 * weight;
      });
    }
  }
  return all_are;
}

}  // namespace tilewise
