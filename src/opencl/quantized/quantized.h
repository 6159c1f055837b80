// The numbers of quantised arithmetic, as the kernels take them.
#pragma once

#include "opencl/offers.h"
#include "opencl/quantized/quantized_parameters.h"
#include "ops/quantized.h"

namespace tilewise::opencl {

inline abi::Bytes signed_bytes(const TensorInfo& info) {
  const int zero = info.quantization->zero_point;
  return info.type == DType::u8 ? abi::Bytes{0x80808080, zero - 128} : abi::Bytes{0, zero};
}

inline abi::Store argument(const Store& store) {
  return {argument(store.type), store.zero, store.low, store.high};
}

}  // namespace tilewise::opencl
