#include "harness/expect.h"

#include <cmath>
#include <cstring>

#include "reference/numbers.h"

namespace tilewise::test {

testing::AssertionResult agrees(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return testing::AssertionFailure()
           << to_string(actual.info()) << " is not " << to_string(expected.info());
  }
  if (std::memcmp(actual.clone().raw_data(), expected.clone().raw_data(),
                  bytes_of(actual.info())) == 0) {
    return testing::AssertionSuccess();
  }
  const std::vector<double> got = reference::read(actual);
  const std::vector<double> wanted = reference::read(expected);
  double largest = 1;
  for (const double value : wanted)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  for (size_t i = 0; i < got.size(); ++i) {
    const bool same = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    if (same || std::abs(got[i] - wanted[i]) <= tolerance * largest) continue;
    return testing::AssertionFailure() << "element " << i << " of " << to_string(actual.info())
                                       << " is " << got[i] << ", not " << wanted[i];
  }
  return tolerance > 0 ? testing::AssertionSuccess() : testing::AssertionFailure() << "bits differ";
}

testing::AssertionResult agrees_locally(const Tensor& actual, const Tensor& expected,
                                        double tolerance, const Tensor& scales) {
  const std::vector<double> got = reference::read(actual);
  const std::vector<double> wanted = reference::read(expected);
  const std::vector<double> scale = reference::read(scales);
  for (size_t i = 0; i < got.size(); ++i) {
    const bool same = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    const bool may_overflow = scale[i] > 1e37;
    if (same || may_overflow || std::abs(got[i] - wanted[i]) <= tolerance * scale[i]) continue;
    return testing::AssertionFailure() << "element " << i << " is " << got[i] << ", not "
                                       << wanted[i] << ", at a scale of " << scale[i];
  }
  return testing::AssertionSuccess();
}

Tensor compute(const Operator& op, const std::vector<Tensor>& inputs, const std::string& device,
               size_t first_constant) {
  std::vector<Operand> operands;
  std::vector<Tensor> variables;
  for (size_t i = 0; i < inputs.size(); ++i) {
    operands.push_back(i < first_constant ? Operand(inputs[i].info()) : Operand(inputs[i]));
    if (i < first_constant) variables.push_back(inputs[i]);
  }
  return Device::open(device).configure(op, operands).run(variables)[0];
}

}  // namespace tilewise::test
