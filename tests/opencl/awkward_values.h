#pragma once

#include <cmath>

#include "harness/expect.h"
#include "harness/random.h"

namespace tilewise::test {

/// The ends of each type's range, the ties of float16, and small numbers, as that type holds them.
inline Tensor awkward_values(DType type) {
  std::vector<double> values;
  for (const double magnitude : {0.0, 0x1.8p-24, 0.9, 1.0, 2.0, 3.0, 7.5, 128.0, 256.0, 2049.0,
                                 2051.0, 65519.0, 65520.0, 0x1p31, 0x1p32, 0x1p63, HUGE_VAL}) {
    values.insert(values.end(), {magnitude, -magnitude});
  }
  values.push_back(NAN);
  return compute(Cast{type}, {Tensor::from({std::ssize(values)}, values)});
}

inline Tensor indices_below(Random& r, int64_t size, const Dims& shape) {
  std::vector<int64_t> values(TensorInfo{.shape = shape}.elements());
  for (int64_t& value : values) value = r.between(-size, size - 1);
  return compute(Cast{r.pick({DType::i32, DType::i64})}, {Tensor::from(shape, values)});
}

/// Drawn from awkward_values(), so that many are equal.
inline Tensor awkward_tensor(Random& r, DType type, const Dims& shape) {
  const Tensor values = awkward_values(type);
  return compute(Gather{}, {values, indices_below(r, values.shape()[0], shape)});
}

}  // namespace tilewise::test
