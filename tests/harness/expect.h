#pragma once

#include <gmock/gmock.h>
#include <tilewise/tilewise.h>

#include "harness/devices.h"

namespace tilewise::test {

/// No element may be off by more than `tolerance` times the largest finite one that is expected, or
/// times 1 if that is more. NaN and infinities must match. A tolerance of 0 asks for the same bits.
testing::AssertionResult agrees(const Tensor& actual, const Tensor& expected, double tolerance);

/// No element may be off by more than `tolerance` times its own scale. Where that is NaN, the
/// element must match exactly. Above 1e37, a float32 sum may overflow in one order and not in
/// another, so any value passes.
testing::AssertionResult agrees_locally(const Tensor& actual, const Tensor& expected,
                                        double tolerance, const Tensor& scales);

/// Runs one operator through the public API, with the inputs from `first_constant` on as constants.
Tensor compute(const Operator& op, const std::vector<Tensor>& inputs,
               const std::string& device = "cpu", size_t first_constant = SIZE_MAX);

/// Matches a function that throws Error with that text in its message.
inline auto fails_with(const std::string& text) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(text));
}

}  // namespace tilewise::test
