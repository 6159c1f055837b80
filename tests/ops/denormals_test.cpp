// Denormal floats are numbers like any other, except among the terms of a product.
#include <cfenv>
#include <cfloat>
#include <cmath>

#include "core/float_mode.h"
#include "cpu/machine.h"
#include "harness/differential.h"
#include "harness/expect.h"

namespace tilewise::test {
namespace {

/// Multiples of the smallest float, none of them 0, so that their sums are exact.
Tensor random_denormals(Random& r, const Dims& shape) {
  Tensor values = r.floats(shape);
  for (float& value : std::span(values.data<float>(), values.info().elements())) {
    value = std::copysign(static_cast<float>(r.between(1, 1 << 16)) * FLT_TRUE_MIN, value);
  }
  return values;
}

Tensor filled_with(float value, const Dims& shape) {
  return Tensor::from(shape, std::vector(TensorInfo{.shape = shape}.elements(), value));
}

/// Holds each element to the reference within 1e-6 of itself, or `steps` of the smallest float.
void expect_digits_kept(const Operator& op, const std::vector<Tensor>& inputs, float steps = 1) {
  const std::vector<float> wanted = compute(op, inputs, "cpu:reference").to_vector<float>();
  for (const std::string& device : all_devices()) {
    const std::vector<float> got = compute(op, inputs, device).to_vector<float>();
    for (size_t i = 0; i < got.size(); ++i) {
      const float slack = 1e-6F * std::abs(wanted[i]) + steps * FLT_TRUE_MIN;
      ASSERT_THAT(got[i],
                  testing::NanSensitiveFloatNear(wanted[i], std::isfinite(slack) ? slack : 0))
          << "element " << i << " on " << device;
    }
  }
}

TEST(Denormals, AreInputsOfEveryFunction) {
  Random r(0);
  const Tensor x = random_denormals(r, {100});
  for (int function = 0; function <= static_cast<int>(Unary::Function::threshold); ++function) {
    SCOPED_TRACE(function);
    expect_digits_kept(Unary{static_cast<Unary::Function>(function), 0.25, 0.5}, {x});
  }
  check(r, {Clip(-1e-41F, 2e-41F), {x}});
}

TEST(Denormals, AreResultsOfExponentials) {
  using enum Unary::Function;
  // Ordinary values lie between the others, so that the two kinds share vectors.
  std::vector<float> values{0};
  for (float x = -78; x > -116; x -= 0.37F) values.insert(values.end(), {x, x / 64});
  const Tensor x = Tensor::from({std::ssize(values)}, values);
  for (const auto function : {exp, sigmoid, silu, softplus, mish}) {
    SCOPED_TRACE(static_cast<int>(function));
    expect_digits_kept(Unary{function}, {x});
  }
  expect_digits_kept(Softmax{}, {x});
  expect_digits_kept(Unary{reciprocal}, {Tensor::from<float>({2}, {FLT_MAX, -1e38F})});
}

TEST(Denormals, GoThroughArithmeticComparisonsAndCasts) {
  using enum Binary::Function;
  Random r(0);
  const Tensor a = random_denormals(r, {70});
  const Tensor b = random_denormals(r, {70});
  for (const auto function : {add, subtract, divide, min, max, modulo, remainder, equal, less}) {
    check(r, {Binary{function}, {a, b}});
  }
  check(r, {Binary{multiply}, {a, r.floats({70})}});
  check(r, {Cast{DType::boolean}, {a}});
  check(r, {Cast{DType::f64}, {a}});
  check(r, {Quantize{DType::i8, {FLT_MIN, 0}}, {filled_with(FLT_MIN * 0.75F, {70})}});
  const Tensor bases = Tensor::from<float>({4}, {1e-40F, 3e-45F, 1e-20F, 0.5F});
  expect_digits_kept(Binary{power}, {bases, Tensor::from<float>({4}, {0.3F, -0.5F, 2.1F, 140})});
}

TEST(Denormals, GoThroughReductionsAndResampling) {
  using enum Reduce::Function;
  Random r(0);
  const Tensor x = random_denormals(r, {1, 19, 6, 7});
  for (const auto function : {mean, sum, min, max}) {
    for (const int64_t axis : {1, 3}) check(r, {Reduce{function, {axis}}, {x}});
  }
  for (const auto function : {Pool2d::Function::max, Pool2d::Function::average}) {
    check(r, {Pool2d{function, {3, 3}}, {x}});
  }
  check(r, {TopIndices{1}, {x}});
  const Tensor ones = filled_with(1, {19});
  const Tensor zeros = filled_with(0, {19});
  expect_digits_kept(BatchNorm{0}, {x, ones, zeros, zeros, ones});
  expect_digits_kept(InstanceNorm{1}, {x, ones, zeros}, 2);
  expect_digits_kept(LayerNorm{-1, 1}, {x, filled_with(1, {7})}, 2);
  expect_digits_kept(Resize{.size = {12, 14}, .mode = Resize::Mode::linear}, {x}, 3);
}

TEST(Denormals, GoThroughImageOperators) {
  Random r(0);
  const Tensor image = random_denormals(r, {9, 40});
  check(r, {vision::NonlinearFilter{}, {image}});
  check(r, {vision::Extrema{}, {image}});
  check(r, {vision::Warp{}, {image, Tensor::from<float>({2, 3}, {1, 0, 0.25, 0, 1, 0.5})}});
  expect_digits_kept(vision::Gradient{}, {image}, 0);
  expect_digits_kept(vision::Polar{}, {image, random_denormals(r, {9, 40})});
}

/// The product of zeros, so that the bias, the residual and the bounds are all that is left.
Algorithms check_epilogue(Random& r, int seed, auto op, const Dims& input, const Dims& weights,
                          int channel_axis) {
  op.activation = r.pick<Unary>({{}, Relu{}, Clip(1e-41F, 1), Clip(-1, -1e-41F)});
  Case test{.op = op, .inputs = {filled_with(0, input), r.floats(weights)}, .first_constant = 1};
  const Dims output = compute(op, test.inputs, "cpu:reference").shape();
  if (seed % 3 != 0) test.inputs.push_back(random_denormals(r, {output[channel_axis]}));
  test.fusion.residual = seed % 3 != 1;
  if (test.fusion.residual) test.inputs.push_back(random_denormals(r, output));
  test.opencl_variants = seed < 3 ? 1 : 0;
  return check(r, test);
}

TEST(Denormals, AreKeptInTheBiasResidualAndBoundsOfEveryProduct) {
  Algorithms seen;
  sweep(12, [&](Random& r, int seed) {
    seen.merge(check_epilogue(r, seed, Conv2d{.pads = 1}, {1, 5, 7, 9}, {21, 5, 3, 3}, 1));
    seen.merge(check_epilogue(r, seed, Conv2d{}, {1, 20, 4, 5}, {3, 20, 1, 1}, 1));
    // Some of its windows lie wholly in the pads.
    const Conv2d depthwise{.pads = 3, .groups = 19};
    seen.merge(check_epilogue(r, seed, depthwise, {1, 19, 4, 9}, {19, 1, 3, 3}, 1));
    seen.merge(check_epilogue(r, seed, Deconv2d{.stride = {2, 2}}, {1, 3, 4, 5}, {3, 9, 2, 2}, 1));
    seen.merge(check_epilogue(r, seed, MatMul{}, {1, 9}, {9, 300}, 1));
    seen.merge(check_epilogue(r, seed, MatMul{}, {7, 1100}, {1100, 9}, 1));  // in two passes
  });
  EXPECT_THAT(seen, testing::IsSupersetOf({"gemm", "dot", "depthwise", "winograd_f2x2_3x3"}));
}

TEST(Denormals, AreResultsOfAFusedFunction) {
  using enum Unary::Function;
  const Tensor x = filled_with(-90, {1, 20, 3, 9});
  for (const auto function : {exp, sigmoid, silu}) {
    const Unary activation{function};
    expect_digits_kept(MatMul{activation}, {x, filled_with(0.125F, {9, 20})});
    expect_digits_kept(Conv2d{.groups = 20, .activation = activation},
                       {x, filled_with(1, {20, 1, 1, 1})});
  }
}

TEST(Denormals, AreFlushedAmongTheTermsOfAProductOnTheCpu) {
  const Tensor x = filled_with(FLT_MIN / 4, {1, 20, 3, 9});
  for (const std::string& device : cpu_variants()) {
    if (device == "cpu:reference") continue;
    for (const Tensor& y :
         {compute(MatMul{}, {x, filled_with(1, {9, 20})}, device),
          compute(Conv2d{}, {x, filled_with(1, {1, 20, 1, 1})}, device),
          compute(Conv2d{.groups = 20}, {x, filled_with(1, {20, 1, 1, 1})}, device)}) {
      EXPECT_THAT(y.to_vector<float>(), testing::Each(0)) << device;
    }
  }
}

TEST(Denormals, AreKeptWhereTheHostFlushesThem) {
  Graph graph;
  const Value x = graph.input("x", DType::f32, {2});
  const Value tiny = graph.constant(Tensor::from<float>({1}, {0x1p-130F}));
  const Value folded = graph.add(Binary{Binary::Function::add}, {tiny, tiny});
  graph.output("y", graph.add(Unary{Unary::Function::log},
                              {graph.add(Binary{Binary::Function::max}, {x, folded})}));
  const Tensor input = Tensor::from<float>({2}, {0, 0x1p-128F});
  const float ln_2 = std::log(2.0F);
  for (const std::string& device : all_devices()) {
    const FloatMode host(Denormals::flush);
    const Tensor y = Model(graph, {device}).run({{"x", input}})[0];
    EXPECT_TRUE(agrees(y, Tensor::from<float>({2}, {-129 * ln_2, -128 * ln_2}), 1e-6)) << device;
    const Tensor root = compute(Unary{Unary::Function::sqrt}, {input}, device);
    EXPECT_THAT(root.to_vector<float>(), testing::ElementsAre(0, 0x1p-64F)) << device;
    const volatile float smallest = FLT_MIN;
    EXPECT_EQ(smallest / 4, 0) << "the host's mode was not put back";
  }
}

/// On Intel's CPUs each underflow takes a microcode assist.
TEST(Denormals, AreNotMadeOfMaskedScoresOrSaturatedFunctions) {
  using enum Unary::Function;
  std::vector<float> values;
  for (int step = -320; step <= 320; ++step) values.push_back(static_cast<float>(step) / 4);
  const std::vector<float> masked{-111, -200, -1e4F, -1e9F, -FLT_MAX, -INFINITY};
  values.insert(values.end(), masked.begin(), masked.end());
  std::vector<float> scores{1, 0, -3};
  while (scores.size() < 100) scores.insert(scores.end(), masked.begin(), masked.end());
  std::vector<float> results(values.size());

  for (const cpu::InstructionSet& variant : cpu::usable_instruction_sets()) {
    if (variant.kernels == nullptr) continue;
    for (const auto function : {exp, sigmoid, silu, tanh, erf, gelu, elu, softplus, mish}) {
      std::feclearexcept(FE_UNDERFLOW);
      variant.kernels->map({.rows = 1,
                            .columns = std::ssize(values),
                            .operands = {{values.data()}},
                            .output = results.data(),
                            .activation = cpu::activation_of(Unary{function, 1})});
      EXPECT_FALSE(std::fetestexcept(FE_UNDERFLOW))
          << static_cast<int>(function) << " on " << variant.name;
    }
    std::feclearexcept(FE_UNDERFLOW);
    variant.kernels->softmax(scores.data(), results.data(), std::ssize(scores), false);
    EXPECT_FALSE(std::fetestexcept(FE_UNDERFLOW)) << "softmax on " << variant.name;
  }
}

}  // namespace
}  // namespace tilewise::test
