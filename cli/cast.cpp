#include "cast.h"

namespace tilewise::cli {

Tensor cast(const Tensor& tensor, DType type) {
  return tensor.type() == type ? tensor : run_operator(Cast{type}, tensor);
}

bool is_float(DType type) {
  return type == DType::f16 || type == DType::bf16 || type == DType::f32 || type == DType::f64;
}

}  // namespace tilewise::cli
