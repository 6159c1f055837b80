#include <cfloat>
#include <cmath>
#include <numbers>

#include "harness/differential.h"
#include "harness/expect.h"

namespace tilewise::test {
namespace {

using testing::ElementsAre;
using B = Binary::Function;
using U = Unary::Function;

std::vector<Unary> all_functions() {
  std::vector<Unary> functions;
  for (int f = 0; f <= static_cast<int>(U::atan); ++f)
    functions.push_back({static_cast<U>(f), 0.25, 0.5});
  return functions;
}

TEST(Unary, AnyLayoutAgreesWithTheReference) {
  const std::vector<Unary> functions = all_functions();
  sweep(104, [&](Random& r, int seed) {
    const Case test{functions[seed % functions.size()], {r.floats(r.shape(r.axis(5)))}, 1e-6};
    EXPECT_THAT(check(r, test), ran("elementwise"));
  });
}

TEST(Unary, IsRightOverTheWholeRange) {
  std::vector<float> values{0, NAN, INFINITY, FLT_MAX, -FLT_MAX / 8, 88.7F, -87.3F, 200, -200};
  for (int step = -1000; step <= 1000; ++step) values.push_back(static_cast<float>(step) / 97);
  for (int exponent = -100; exponent <= 100; ++exponent) {
    values.push_back(std::ldexp(1.37F, exponent));
    values.push_back(std::ldexp(-1.61F, exponent));
  }
  for (int bit = 1; bit <= 24; ++bit) values.push_back(1 - std::ldexp(1.0F, -bit));
  // Halves are the ties of rounding, and at these multiples of π/2 a sine or a cosine cancels.
  for (int step = -9; step <= 9; ++step) values.push_back(static_cast<float>(step) / 2);
  for (double turns = 1; turns < 1e6; turns = std::ceil(turns * 1.1)) {
    values.push_back(static_cast<float>(turns * std::numbers::pi / 2));
  }
  const Tensor x = Tensor::from({std::ssize(values)}, values);
  for (const Unary& function : all_functions()) {
    // Where a function is a product with a gate, its error is that of the gate.
    const U f = function.function;
    const bool gated =
        f == U::gelu || f == U::gelu_tanh || f == U::hard_swish || f == U::hard_sigmoid;
    const std::vector<float> wanted = compute(function, {x}, "cpu:reference").to_vector<float>();
    for (const std::string& device : all_devices()) {
      const std::vector<float> got = compute(function, {x}, device).to_vector<float>();
      for (size_t i = 0; i < got.size(); ++i) {
        const float scale =
            std::max(std::abs(wanted[i]), gated ? std::min(std::abs(values[i]), 6.0F) : 0);
        const float slack = std::isfinite(wanted[i]) ? 5e-7F * scale + FLT_TRUE_MIN : 0;
        ASSERT_THAT(got[i], testing::NanSensitiveFloatNear(wanted[i], slack))
            << "function " << static_cast<int>(f) << " of " << values[i] << " on " << device;
      }
    }
  }
}

TEST(Unary, SaturatesAtMinusInfinity) {
  const Tensor x = Tensor::from<float>({1}, {-INFINITY});
  for (const std::string& device : all_devices()) {
    for (const auto& [function, limit] : {std::pair(U::sigmoid, 0),
                                          {U::exp, 0},
                                          {U::tanh, -1},
                                          {U::erf, -1},
                                          {U::relu, 0},
                                          {U::softplus, 0}}) {
      EXPECT_THAT(compute(Unary{function}, {x}, device).to_vector<float>(), ElementsAre(limit))
          << device;
    }
  }
}

Dims broadcastable(Random& r, Dims shape) {
  for (int64_t& size : shape) size = r.one_in(3) ? 1 : size;
  while (!shape.empty() && r.one_in(4)) shape.erase(0);
  return shape;
}

TEST(Binary, AnyBroadcastAgreesWithTheReference) {
  sweep(240, [](Random& r, int seed) {
    const Dims shape = seed % 40 == 0   ? Dims{2, 70, 130}
                       : seed % 10 == 0 ? Dims{2, 900, r.between(2, 7)}
                                        : r.shape(r.axis(5));
    const Binary op{r.one_in(7) ? B::prelu : static_cast<B>(seed % 6), r.activation()};
    const Case test{
        op, {r.floats(broadcastable(r, shape)), r.positive_floats(broadcastable(r, shape))}, 1e-6};
    EXPECT_THAT(check(r, test), ran("elementwise"));
  });
}

TEST(Binary, MinAndMaxPropagateNan) {
  Random random(0);
  const Tensor a = Tensor::from<float>({3}, {NAN, 1, 2});
  const Tensor b = Tensor::from<float>({3}, {1, NAN, 3});
  for (const B function : {B::min, B::max}) {
    check(random, {Binary{function}, {a, b}, 1e-9});
    EXPECT_THAT(compute(Binary{function}, {a, b}).to_vector<float>(),
                ElementsAre(testing::IsNan(), testing::IsNan(), function == B::min ? 2 : 3));
  }
}

template <typename T>
std::vector<T> combined(const Binary& op, const std::vector<T>& a, const std::vector<T>& b) {
  const Dims shape{std::ssize(a)};
  return compute(op, {Tensor::from(shape, a), Tensor::from(shape, b)}).template to_vector<T>();
}

TEST(Binary, PowersAndRemaindersAreRightOverTheWholeRange) {
  std::vector<float> values;
  for (const float magnitude : {0.0F, 1e-30F, 0.3F, 0.5F, 0.99999F, 1.0F, 1.00001F, 1.41F, 2.0F,
                                3.0F, 7.5F, 127.0F, 8388607.0F, 1e30F, INFINITY, NAN}) {
    values.insert(values.end(), {magnitude, -magnitude});
  }
  const Tensor row = Tensor::from({std::ssize(values)}, values);
  const std::vector<Tensor> pairs{row.reshape({-1, 1}), row};
  for (const B function : {B::power, B::modulo, B::remainder}) {
    const auto wanted = compute(Binary{function}, pairs, "cpu:reference").to_vector<float>();
    for (const std::string& device : all_devices()) {
      const auto got = compute(Binary{function}, pairs, device).to_vector<float>();
      for (size_t i = 0; i < got.size(); ++i) {
        const float slack =
            std::isfinite(wanted[i]) ? 5e-7F * std::abs(wanted[i]) + FLT_TRUE_MIN : 0;
        ASSERT_THAT(got[i], testing::NanSensitiveFloatNear(wanted[i], slack))
            << "function " << static_cast<int>(function) << " of " << values[i / values.size()]
            << " and " << values[i % values.size()] << " on " << device;
      }
    }
  }
}

TEST(Binary, IntegersAreExactAndNeverTrap) {
  EXPECT_THAT(combined<int64_t>({B::add}, {INT64_MAX - 1, INT64_MAX}, {1, 1}),
              ElementsAre(INT64_MAX, INT64_MIN));
  EXPECT_THAT(combined<int64_t>({B::divide}, {-7, 1, INT64_MIN}, {2, 0, -1}),
              ElementsAre(-3, 0, INT64_MIN));
  EXPECT_THAT(combined<int64_t>({B::modulo}, {-7, 7, 1, INT64_MIN}, {3, -3, 0, -1}),
              ElementsAre(2, -2, 0, 0));
  EXPECT_THAT(combined<int32_t>({B::remainder}, {-7, 7}, {3, -3}), ElementsAre(-1, 1));
  EXPECT_THAT(combined<int64_t>({B::power}, {3, 2, -1}, {39, -1, -3}),
              ElementsAre(4052555153018976267, 0, -1));
  EXPECT_THAT(combined<uint64_t>({B::max}, {UINT64_MAX}, {1}), ElementsAre(UINT64_MAX));
  EXPECT_THAT(combined<int8_t>({B::add, Relu{}}, {100, 1}, {100, 2}), ElementsAre(0, 3));
}

TEST(Where, SelectsByAComparison) {
  const Tensor x = Tensor::from<int64_t>({3}, {4, -1, 6});
  const Tensor is_unknown = compute(Binary{B::equal}, {x, Tensor::from<int64_t>({}, {-1})});
  EXPECT_THAT(
      compute(Where{}, {is_unknown, Tensor::from<int64_t>({}, {1}), x}).to_vector<int64_t>(),
      ElementsAre(4, 1, 6));
}

TEST(Cast, TruncatesAndSaturates) {
  const Tensor x = Tensor::from<float>({5}, {-1.9F, 1.9F, 1e30F, -INFINITY, NAN});
  EXPECT_THAT(compute(Cast{DType::i8}, {x}).to_vector<int8_t>(), ElementsAre(-1, 1, 127, -128, 0));
  EXPECT_THAT(compute(Cast{DType::u64}, {x}).to_vector<uint64_t>(),
              ElementsAre(0, 1, UINT64_MAX, 0, 0));
}

TEST(Cast, HalfPrecisionRoundsToEvenAndRoundTrips) {
  const auto bits_of = [](const Tensor& halves) {
    return Tensor::borrow({DType::u16, halves.shape()}, halves.raw_data()).to_vector<uint16_t>();
  };
  const Tensor ties = Tensor::from<double>({6}, {2049, 2051, 65519, 65520, 0x1p-25, 0x1.8p-24});
  EXPECT_THAT(bits_of(compute(Cast{DType::f16}, {ties})),
              ElementsAre(0x6800, 0x6802, 0x7BFF, 0x7C00, 0, 2));

  std::vector<Half> all;
  for (uint16_t bits = 0; bits <= 0x7C00; ++bits)
    all.insert(all.end(), {{bits}, {static_cast<uint16_t>(bits | 0x8000)}});
  const Tensor halves = Tensor::from({std::ssize(all)}, all);
  EXPECT_TRUE(agrees(compute(Cast{DType::f16}, {compute(Cast{DType::f32}, {halves})}), halves, 0));
}

}  // namespace
}  // namespace tilewise::test
