// A quotient, root, power or mean that is a float comes out exactly, so that a Floor or a
// comparison after it is right.
#include <bit>
#include <cfloat>
#include <cmath>

#include "harness/environment.h"
#include "harness/expect.h"
#include "harness/random.h"
#include "reference/numbers.h"

namespace tilewise::test {
namespace {

/// Calls `body(device)` for each device, and for OpenCL as if its driver could not divide exactly.
void for_each_divider(FunctionRef<void(const std::string&)> body) {
  for (const std::string& device : all_devices()) {
    SCOPED_TRACE(device);
    body(device);
  }
  if (!tests_opencl()) return;
  SCOPED_TRACE("opencl with exact_division=0");
  const ScopedVariable inexact("TILEWISE_OPENCL_LIMITS", "exact_division=0");
  body("opencl");
}

void expect_correctly_rounded(const Operator& op, const std::vector<Tensor>& inputs) {
  const std::vector<double> values = reference::read(compute(op, inputs, "cpu:reference"));
  for_each_divider([&](const std::string& device) {
    const std::vector<double> got = reference::read(compute(op, inputs, device));
    for (size_t i = 0; i < got.size(); ++i) {
      const bool same = got[i] == values[i] && std::signbit(got[i]) == std::signbit(values[i]);
      ASSERT_TRUE(same || (std::isnan(got[i]) && std::isnan(values[i])))
          << "element " << i << " is " << got[i] << ", not " << values[i];
    }
  });
}

Tensor vector_of(const std::vector<float>& values) {
  return Tensor::from({std::ssize(values)}, values);
}

/// Whole numbers, the edges of the range, and random bit patterns.
std::vector<float> floats_of_all_sizes(int count) {
  std::vector<float> values{0,       -0.0F,        INFINITY,         -INFINITY, NAN, FLT_MAX,
                            FLT_MIN, FLT_TRUE_MIN, 3 * FLT_TRUE_MIN, -1e-40F,   0.5F};
  for (int i = 1; i <= 100; ++i) values.push_back(static_cast<float>(i));
  Random r(0);
  while (std::ssize(values) < count) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(r.between(0, UINT32_MAX))));
  }
  return values;
}

TEST(ExactResults, QuotientsAndSquareRootsAreCorrectlyRounded) {
  const Tensor row = vector_of(floats_of_all_sizes(400));
  expect_correctly_rounded(Binary{Binary::Function::divide}, {row.reshape({-1, 1}), row});
  std::vector<float> values = floats_of_all_sizes(30000);
  for (int i = 1; i <= 4096; ++i) values.push_back(static_cast<float>(i * i));
  expect_correctly_rounded(Unary{Unary::Function::sqrt}, {vector_of(values)});
  expect_correctly_rounded(Unary{Unary::Function::reciprocal}, {vector_of(values)});
}

TEST(ExactResults, QuantizeRoundsEveryTieToEven) {
  std::vector<float> ties;
  for (int i = -128; i < 128; ++i) ties.push_back(41 * (static_cast<float>(i) + 0.5F));
  expect_correctly_rounded(Quantize{DType::i8, {41, 0}}, {vector_of(ties)});
}

TEST(ExactResults, APowerThatIsAFloatIsExact) {
  std::vector<float> bases{10, 2, 2, 625, 6561, 0.25F, 1e-10F, -1, 1, 0x1p-148F, 1.5F, -0.5F};
  std::vector<float> exponents{10, -149, 127, 0.75F, 0.125F, -1.5F, 0, 149, 0.3F, 0.5F, 7, -3};
  for (int base = 2; base < 100; ++base) {
    for (int exponent = 1; std::pow(base, exponent) < 0x1p24; ++exponent) {
      const auto x = static_cast<float>(base);
      const auto y = static_cast<float>(exponent);
      bases.insert(bases.end(), {x, -x, x * x});
      exponents.insert(exponents.end(), {y, y, y / 2});
    }
  }
  expect_correctly_rounded(Binary{Binary::Function::power},
                           {vector_of(bases), vector_of(exponents)});
}

TEST(ExactResults, TheMeanOfEqualWholeNumbersIsThatNumber) {
  // None of these times its reciprocal is 1.
  for (const int64_t count : {41, 47, 55, 41 * 107}) {
    const Tensor x = compute(Fill{{.shape = {1, 3, 1, count}}, 1.0}, {});
    const Tensor scale = vector_of({1, 1, 1});
    expect_correctly_rounded(Reduce{.axes = {3}}, {x});
    expect_correctly_rounded(Reduce{.axes = {0}}, {x.reshape({count, 3})});
    expect_correctly_rounded(Pool2d{Pool2d::Function::average, {1, count}}, {x});
    expect_correctly_rounded(InstanceNorm{}, {x, scale, vector_of({0, 0, 0})});
    expect_correctly_rounded(Softmax{}, {x});
    const Tensor box = Tensor::from<float>({1, 4}, {0, 0, static_cast<float>(count), 1});
    expect_correctly_rounded(RoiAlign{}, {x, box, Tensor::from<int64_t>({1}, {0})});
  }
}

TEST(ExactResults, LayerNormDividesByTheDeviation) {
  for (const float deviation : {41.0F, 47.0F, 55.0F}) {
    expect_correctly_rounded(LayerNorm{-1, 0},
                             {vector_of({-deviation, deviation}), vector_of({1, 1})});
  }
}

}  // namespace
}  // namespace tilewise::test
