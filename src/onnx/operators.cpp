#include "onnx/operators.h"

#include "core/element.h"
#include "core/fail.h"

namespace tilewise::onnx {

TensorId scalar(Tracer& tracer, DType type, double value) {
  const Tensor tensor({.type = type});
  store_as(type, tensor.raw_data(), value);
  return tracer.constant(tensor);
}

Scalar only_value(const Tracer& tracer, TensorId id, const char* name) {
  const TensorInfo& info = tracer.info(id);
  require(info.elements() == 1, "\"{}\" must be one value, not {}", name, info);
  if (is_float(info.type)) return tracer.values<double>(id)[0];
  if (info.type == DType::u64) return tracer.values<uint64_t>(id)[0];
  return tracer.values<int64_t>(id)[0];
}

TensorId reshape(Tracer& tracer, TensorId x, const Dims& shape) {
  return tracer.shape(x) == shape ? x : tracer.emit(Reshape{shape}, {x});
}

}  // namespace tilewise::onnx
