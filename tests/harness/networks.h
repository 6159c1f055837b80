// Small networks, for the tests of what surrounds a run.
#pragma once

#include <tilewise/tilewise.h>

#include <string>

namespace tilewise::test {

/// From "x", float32[batch,16,height,width], through most families of CPU kernels.
Graph mixed_network();
/// An input for it that takes no memory, whatever its shape.
Inputs broadcast_ones(int64_t height, int64_t width);

/// Layers of attention and a dense product, for x[length,16].
Graph transformer_network(int layers);

inline constexpr int64_t mebibyte = 1 << 20;

/// An ONNX file: y = x + bias, for float32[batch,2]. The bias is an input too, and has a default in
/// the file `external_data` if that is named, or else {10, 20}. Its metadata has "task": "sum".
std::string onnx_sum(const std::string& external_data = "");

inline std::span<const std::byte> bytes_in(const auto& items) {
  return std::as_bytes(std::span(items));
}

}  // namespace tilewise::test
