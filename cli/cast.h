#pragma once

#include <tilewise/device.h>

namespace tilewise::cli {

/// Runs an operator of one output on the CPU.
template <typename... Tensors>
Tensor run_operator(const Operator& op, const Tensors&... inputs) {
  const Device device = Device::open(Options{.threads = 1});
  return device.configure(op, {inputs.info()...}).run({inputs...}).front();
}

/// `tensor` with elements of another type, by the rules of Cast.
Tensor cast(const Tensor& tensor, DType type);

bool is_float(DType type);

}  // namespace tilewise::cli
