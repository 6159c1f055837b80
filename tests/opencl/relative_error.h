#pragma once

#include <tilewise/tilewise.h>

#include <cmath>

namespace tilewise::test {

/// In the L2 norm, for tensors of float32.
inline double relative_error(const Tensor& actual, const Tensor& expected) {
  const std::vector<float> got = actual.to_vector<float>();
  const std::vector<float> wanted = expected.to_vector<float>();
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    errors += std::pow(got.at(i) - wanted[i], 2);
    squares += std::pow(wanted[i], 2);
  }
  return std::sqrt(errors / squares);
}

}  // namespace tilewise::test
