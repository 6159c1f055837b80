// The constants of signal processing: window functions, and the mel filter bank.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "onnx/operators/formulas.h"
#include "onnx/operators/host.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

DType read_output_type(NodeReader& node) { return dtype_from(node.integer("output_datatype", 1)); }

int64_t table_size(Tracer& t, size_t input, const char* name) {
  const int64_t size = required_integer(t, input, name);
  require(size >= 0 && size <= longest_range, "\"{}\" must be from 0 to {}, not {}", name,
          longest_range, size);
  return size;
}

/// a0 - a1 cos(angle) + a2 cos(2 angle), over one turn.
Lowering cosine_window(NodeReader& node, double a0, double a1, double a2 = 0) {
  const DType type = read_output_type(node);
  const bool periodic = node.flag("periodic", true);
  node.needs_elements(0);
  return [=](Tracer& t) {
    const int64_t size = table_size(t, 0, "size");
    const auto period = static_cast<double>(periodic ? size : size - 1);
    return t.constant(generated(type, {size}, [&](int64_t i) {
      if (period == 0) return 1.0;
      const double angle = 2 * std::numbers::pi * static_cast<double>(i) / period;
      return a0 - a1 * std::cos(angle) + a2 * std::cos(2 * angle);
    }));
  };
}

Lowering hann_window(NodeReader& node) { return cosine_window(node, 0.5, 0.5); }
Lowering blackman_window(NodeReader& node) { return cosine_window(node, 0.42, 0.5, 0.08); }

Lowering hamming_window(NodeReader& node) {
  if (node.opset() < 29) return cosine_window(node, 25.0 / 46, 21.0 / 46);
  return cosine_window(node, node.real("alpha", 0.54F), node.real("beta", 0.46F));
}

double mel_of_input(Tracer& t, size_t input, const char* name) {
  const std::optional<double> hertz = known_number(t.input(input));
  require(hertz && *hertz >= 0 && std::isfinite(*hertz), "\"{}\" must be one frequency", name);
  return 2595 * std::log10(1 + hertz.value_or(0) / 700);
}

/// Each band is a triangle over the bins, from the peak of the band below to that of the one above.
Lowering mel_weight_matrix(NodeReader& node) {
  for (const size_t input : {0, 1, 2, 3, 4}) node.needs_elements(input);
  return [type = read_output_type(node)](Tracer& t) {
    const int64_t bands = table_size(t, 0, "num_mel_bins");
    const int64_t length = table_size(t, 1, "dft_length");
    const int64_t rate = required_integer(t, 2, "sample_rate");
    require(rate >= 1, "\"sample_rate\" must be positive, not {}", rate);
    const int64_t bins = length / 2 + 1;
    require_supported(bins * bands <= longest_range, "it may have at most {} elements",
                      longest_range);
    const double lowest = mel_of_input(t, 3, "lower_edge_hertz");
    const double highest = mel_of_input(t, 4, "upper_edge_hertz");
    require(lowest <= highest, "its lower edge lies above its upper edge");
    std::vector<double> peaks = zeros_for<double>({bands + 2});
    for (int64_t i = 0; i < bands + 2; ++i) {
      const double step = (highest - lowest) / static_cast<double>(bands + 2);
      const double hertz =
          700 * (std::pow(10, (lowest + static_cast<double>(i) * step) / 2595) - 1);
      peaks[i] = std::floor(static_cast<double>(length + 1) * hertz / static_cast<double>(rate));
    }
    return t.constant(generated(type, {bins, bands}, [&](int64_t i) {
      const int64_t row = i / bands;
      const auto bin = static_cast<double>(row);
      const double* peak = &peaks[i % bands + 1];
      if (bin == *peak) return 1.0;
      const double foot = bin < *peak ? peak[-1] : peak[1];
      return foot == *peak ? 0.0 : std::max(0.0, (bin - foot) / (*peak - foot));
    }));
  };
}

}  // namespace

OperatorTable signal_table_operators() {
  static constexpr OperatorRow rows[] = {
      {"BlackmanWindow", 1, 1, blackman_window},
      {"HammingWindow", 1, 1, hamming_window},
      {"HannWindow", 1, 1, hann_window},
      {"MelWeightMatrix", 5, 5, mel_weight_matrix},
  };
  return rows;
}

}  // namespace tilewise::onnx
