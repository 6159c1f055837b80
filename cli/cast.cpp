#include "cast.h"

#include <tilewise/device.h>

namespace tilewise::cli {

Tensor cast(const Tensor& tensor, DType type) {
  if (tensor.type() == type) return tensor;
  const Device device = Device::open(Options{.threads = 1});
  return device.configure(Cast{type}, {tensor.info()}).run({tensor}).front();
}

bool is_float(DType type) { return type == DType::f16 || type == DType::f32 || type == DType::f64; }

}  // namespace tilewise::cli
