// How the kernels read quantised tensors, and store their sums.
#pragma once

#include "backend/backend.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

inline ByteFormat byte_format(const TensorInfo& info) {
  const int32_t shift = info.type == DType::i8 ? 128 : 0;
  return {static_cast<uint8_t>(shift), info.quantization->zero_point + shift};
}

/// The bias and the scales of a quantised product, which each run brings.
class ChannelFormat {
 public:
  ChannelFormat(const Request& request, const Unary& activation)
      : inputs_(request.inputs.size()),
        factor_(product_factor(request.input(0), request.input(1), request.output())),
        store_(store_of(request.output(), activation)) {}

  const Store& store() const { return store_; }

  /// Writes the two arrays of a SumFormat, for `count` channels from `first` on.
  void fill(const Call& call, int64_t first, int64_t count, int32_t* offsets,
            float* factors) const {
    std::fill_n(offsets, count, 0);
    std::fill_n(factors, count, factor_);
    if (inputs_ > 2) std::copy_n(call.input<int32_t>(2) + first, count, offsets);
    for (int64_t k = 0; inputs_ > 3 && k < count; ++k) factors[k] *= call.input(3)[first + k];
  }

 private:
  size_t inputs_;
  float factor_;
  Store store_;
};

/// The layouts that a quantised product asks of its inputs, given that of the first.
inline Layouts product_layouts(const Request& request, Layout first) {
  return {first, request.inputs[1].constant ? Layout::packed() : Layout{}, Layout::dense(),
          Layout::dense()};
}

}  // namespace tilewise::cpu
