// The CPU's kernels for Precision::f16. In the sweeps, the operands lie on a grid so coarse that
// every partial sum is exact in float16. So no tolerance for rounding can hide a lost term.
#include <cmath>

#include "harness/differential.h"
#include "harness/expect.h"
#include "ops/random_convolution.h"
#include "os/cpu.h"

namespace tilewise::test {
namespace {

class Float16Kernels : public testing::Test {
 protected:
  /// An output may be rounded before its residual is added, and again after.
  static constexpr double two_roundings = 0x1p-9;

  void SetUp() override {
    if (!cpu_features().arm_f16) GTEST_SKIP() << "no arithmetic in float16 here";
  }

  /// Multiples of `unit`, up to `most` of them.
  static Tensor on_grid(Random& r, const Dims& shape, int64_t most, float unit) {
    Tensor tensor({.shape = shape});
    for (int64_t i = 0; i < tensor.info().elements(); ++i)
      tensor.data<float>()[i] = unit * static_cast<float>(r.between(-most, most));
    return tensor;
  }

  /// The first few make them look trained.
  static Tensor grid_weights(Random& r, const Dims& shape) {
    Tensor weights = on_grid(r, shape, 16, 0x1p-10F);
    for (int i = 0; i < 6; ++i) weights.data<float>()[i] = 0x1p-10F * static_cast<float>(2 * i + 1);
    return weights;
  }

  static Tensor as_halves(const Tensor& x) {
    return compute(Cast{DType::f16}, {x}, "cpu:reference");
  }
  static Tensor in_either_type(Random& r, const Tensor& x) {
    return r.one_in(3) ? x : as_halves(x);
  }

  /// With a random fusion, and random types for the input, the residual and the output.
  static Algorithms check_product(Random& r, const Operator& op, const Dims& x, const Dims& weights,
                                  int64_t channels) {
    const bool is_matmul = std::holds_alternative<MatMul>(op);
    Case test{op, {on_grid(r, x, 1, 64), grid_weights(r, weights)}};
    if (!r.one_in(3)) test.inputs.push_back(on_grid(r, {channels}, 16, 0x1p-4F));
    add_random_fusion(r, test, is_matmul ? -1 : 1);
    for (float& scale : test.fusion.channel_scale) scale = r.pick({0.5F, -1.0F});
    if (is_matmul && r.one_in(4)) test.inputs[1] = as_halves(test.inputs[1]);
    if (test.fusion.residual) test.inputs.back() = in_either_type(r, test.inputs.back());
    test.output_type = r.pick({DType::f32, DType::f16, DType::f16});
    if (test.output_type == DType::f32 || !r.one_in(3)) test.inputs[0] = as_halves(test.inputs[0]);
    test.tolerance = test.output_type == DType::f16 ? two_roundings : 1e-5;
    return check_in_halves(r, test);
  }

  static Algorithms check_in_halves(Random& r, Case test) {
    test.first_constant = 1;
    test.fusion.factors_fit_f16 = true;
    test.precision = Precision::f16;
    return check(r, test);
  }

  static Algorithms check_step(Random& r, Case test) {
    const bool has_halves = test.inputs[0].type() == DType::f16;
    test.output_type = has_halves && r.one_in(3) ? DType::f32 : DType::f16;
    test.tolerance = test.output_type == DType::f16 ? two_roundings / 2 : 1e-6;
    test.precision = Precision::f16;
    return check(r, test);
  }
};

TEST_F(Float16Kernels, EveryRemainderOfAProductAgreesWithTheReference) {
  sweep(210, [](Random& r, int seed) {
    const int64_t depth = seed % 10 == 0 ? r.between(200, 700) : r.between(6, 140);
    const int64_t rows = seed % 23 == 1 ? 150 : r.between(1, 40);
    const int64_t columns = r.one_in(2) ? 8 * r.between(1, 9) : r.between(1, 71);
    const Algorithms seen =
        check_product(r, MatMul{r.activation()}, {rows, depth}, {depth, columns}, columns);
    EXPECT_THAT(seen, testing::Contains("f16_gemm"));
    EXPECT_EQ(seen.contains("f16_sme_gemm"), has_sme_kernels());
  });
}

TEST_F(Float16Kernels, AnyConvolutionAgreesWithTheReference) {
  Algorithms seen;
  sweep(84, [&](Random& r, int seed) {
    const Conv2d op = random_staged_convolution(r);
    const int64_t inputs = r.between(3, 40);
    const int64_t outputs = op.groups * (r.one_in(2) ? 8 * r.between(1, 5) : r.between(3, 40));
    const int64_t width = seed % 15 == 0 ? 140 : r.between(6, 9);
    seen.merge(check_product(r, op, {r.between(1, 2), op.groups * inputs, 6, width},
                             {outputs, inputs, r.between(1, 3), r.between(1, 3)}, outputs));
  });
  EXPECT_THAT(seen, testing::IsSupersetOf({"f16_gemm", "f16_padded_gemm", "f16_shifted"}));
}

TEST_F(Float16Kernels, DeconvolutionsAgreeEvenInPhasesWithNoTaps) {
  sweep(42, [](Random& r, int seed) {
    const int64_t inputs = r.between(16, 40);
    const int64_t groups = seed % 3 == 0 ? inputs : 1;
    const int64_t outputs = groups > 1 ? 1 : r.between(3, 40);
    const Deconv2d op{.stride = {r.between(1, 3), r.between(1, 3)},
                      .groups = groups,
                      .activation = r.activation()};
    EXPECT_THAT(
        check_product(r, op, {1, inputs, 4, 5}, {inputs, outputs, r.between(1, 4), r.between(1, 4)},
                      groups * outputs),
        testing::Contains("phases_f16"));
  });
}

TEST_F(Float16Kernels, DepthwiseAgreesWithTheReference) {
  sweep(140, [](Random& r, int seed) {
    const bool is_usual = !r.one_in(3);
    const int64_t side = r.pick({3, 3, 5, 7});
    const Size2d kernel = is_usual ? Size2d{side, side} : Size2d{r.between(2, 4), r.between(1, 6)};
    const int64_t channels = r.one_in(2) ? 8 * r.between(1, 6) : r.between(3, 45);
    const Conv2d op{{r.between(1, 2), r.between(1, is_usual ? 2 : 3)},
                    {r.between(0, 3), r.between(0, 3), r.between(0, 3), r.between(0, 3)},
                    {1, is_usual ? 1 : r.between(1, 2)},
                    channels,
                    r.activation()};
    const int64_t width = seed % 5 == 0 ? r.between(33, 70) : r.between(11, 20);
    EXPECT_THAT(check_product(r, op, {1, channels, 7, width},
                              {channels, 1, kernel.height, kernel.width}, channels),
                testing::Contains("f16_depthwise"));
  });
}

/// Their kernel has strips of 7 or 8 pixels, which overlap at the end of a row.
TEST_F(Float16Kernels, DepthwiseRowsOfThreeTapsAgreeAtAnyWidth) {
  sweep(280, [](Random& r, int seed) {
    const int64_t stride = r.between(1, 2);
    const int64_t channels = r.pick({8, 16, 19, 24});
    const Conv2d op{{r.between(1, 2), stride},
                    {r.between(0, 1), r.between(-1, 1), r.between(0, 1), r.between(-1, 1)},
                    {},
                    channels,
                    r.one_in(2) ? r.activation() : Unary{}};
    const int64_t width = stride * (7 + seed % 20) + r.between(0, 1);
    EXPECT_THAT(
        check_product(r, op, {1, channels, 4, width}, {channels, 1, r.between(2, 3), 3}, channels),
        testing::Contains("f16_depthwise"));
  });
}

/// One sum in float16 would stop growing at 2,048 times a term, and be 4 times too small.
TEST_F(Float16Kernels, ADeepSumDoesNotDrift) {
  Random r(0);
  const Case test{
      .op = MatMul{},
      .inputs = {as_halves(r.positive_floats({6, 8192})), r.positive_floats({8192, 16})},
      .tolerance = 1e-3,
      .output_type = DType::f32};
  EXPECT_THAT(check_in_halves(r, test), testing::Contains("f16_gemm"));
}

/// The first terms of every third sum pass 65,504, and the next take that back. A clamp would turn
/// the infinity into a plausible result.
TEST_F(Float16Kernels, APartialSumThatOverflowsIsComputedAgain) {
  Random r(0);
  const std::array<float, 4> cancelling{40000, 40000, -40000, -40000};
  for (const int64_t depth : {12, 100}) {
    const Tensor a = on_grid(r, {70, depth}, 1, 64);
    const Tensor b = grid_weights(r, {depth, 43});
    for (int64_t k = 0; k < 4; ++k) {
      std::fill_n(b.data<float>() + (k + 2) * 43, 43, 1.0F);
      for (int64_t row = 0; row < 70; ++row)
        a.data<float>()[row * depth + k + 2] = row % 3 == 0 ? cancelling.at(k) : 0;
    }
    const Case test{.op = MatMul{Clip(-6, 6)},
                    .inputs = {as_halves(a), b, on_grid(r, {43}, 16, 0x1p-4F)},
                    .tolerance = two_roundings,
                    .output_type = DType::f16};
    EXPECT_THAT(check_in_halves(r, test), testing::Contains("f16_gemm"));
  }

  const Tensor x = on_grid(r, {1, 11, 3, 4}, 1, 64);
  const Tensor weights = grid_weights(r, {11, 1, 3, 4});
  for (const int64_t channel : {2, 9}) {
    std::ranges::copy(cancelling, x.data<float>() + channel * 12);
    std::fill_n(weights.data<float>() + channel * 12, 4, 1.0F);
  }
  const Case test{.op = Conv2d{.groups = 11, .activation = Clip(-6, 6)},
                  .inputs = {as_halves(x), weights},
                  .tolerance = two_roundings,
                  .output_type = DType::f16};
  EXPECT_THAT(check_in_halves(r, test), testing::Contains("f16_depthwise"));
}

/// Its transformed operands lie on no grid. Half of the cases have inputs that fit float16, but
/// whose transforms do not.
TEST_F(Float16Kernels, AResidualMayBringATotalBackIntoTheRange) {
  Random r(0);
  const Tensor a = on_grid(r, {7, 128}, 0, 1);
  const Tensor b = grid_weights(r, {128, 16});
  for (const int64_t k : {1, 100}) {  // in two segments
    std::fill_n(b.data<float>() + k * 16, 16, 1.0F);
    for (int64_t row = 0; row < 7; ++row) a.data<float>()[row * 128 + k] = 40000;
  }
  const Case test{.op = MatMul{},
                  .inputs = {as_halves(a), b,
                             as_halves(Tensor::from({7, 16}, std::vector<float>(112, -30000)))},
                  .tolerance = two_roundings,
                  .fusion = {.residual = true},
                  .output_type = DType::f16};
  EXPECT_THAT(check_in_halves(r, test), testing::Contains("f16_gemm"));
}

TEST_F(Float16Kernels, ALargeBiasSwallowsNoSmallTerms) {
  Random r(0);
  const auto filled = [](const Dims& shape, float value) {
    return Tensor::from(shape, std::vector<float>(TensorInfo{.shape = shape}.elements(), value));
  };
  for (const int64_t groups : {1, 8}) {
    const Tensor weights = grid_weights(r, {8, 1, 7, 7});
    std::fill_n(weights.data<float>() + 6, 8 * 49 - 6, 0x7p-10F);
    const Case test{.op = Conv2d{.groups = groups},
                    .inputs = {as_halves(filled({1, groups, 7, 9}, 1)), weights, filled({8}, 16)},
                    .tolerance = two_roundings,
                    .output_type = DType::f16};
    EXPECT_THAT(check_in_halves(r, test),
                testing::Contains(groups == 1 ? "f16_gemm" : "f16_depthwise"));
  }
}

TEST_F(Float16Kernels, WinogradAgreesWithTheReferenceAndLeavesOutTilesThatOverflow) {
  sweep(28, [](Random& r, int seed) {
    const int64_t inputs = r.between(8, 70);
    const int64_t outputs = seed % 4 == 0 ? r.between(65, 80) : r.between(5, 40);
    const float magnitude = seed % 2 == 0 ? 1 : 30000;
    const Size2d image = seed % 3 == 0 ? Size2d{17, 18} : Size2d{r.between(3, 9), r.between(3, 9)};
    const Case test{
        .op = Conv2d{.pads = {1, 1, r.between(0, 1), r.between(0, 1)}},
        .inputs = {on_grid(r, {1, inputs, image.height, image.width}, 64, magnitude / 64),
                   on_grid(r, {outputs, inputs, 3, 3}, 1 << 20, 0x1p-23F), r.floats({outputs})},
        .tolerance = 1e-2,
        .output_type = DType::f32};
    EXPECT_THAT(check_in_halves(r, test),
                testing::IsSupersetOf({"f16_winograd_f2x2_3x3", "f16_winograd_f4x4_3x3"}));
  });
}

TEST_F(Float16Kernels, ElementwiseStepsAgreeWithTheReference) {
  sweep(140, [](Random& r, int seed) {
    const Dims shape = seed % 20 == 0 ? Dims{2, 70, 9, 9} : r.shape(r.axis(3) + 2);
    Case test{r.activation(), {in_either_type(r, r.floats(shape))}};
    if (seed % 3 == 0) {
      using enum Binary::Function;
      Dims other = shape;
      for (int64_t& size : other) size = r.one_in(3) ? 1 : size;
      test.op = Binary{r.pick({add, subtract, multiply, max, prelu}), r.activation()};
      test.inputs.push_back(in_either_type(r, r.floats(other)));
    } else if (seed % 3 == 1) {
      test.op = BatchNorm{.activation = r.activation()};
      for (int i = 0; i < 4; ++i) test.inputs.push_back(r.positive_floats({shape[1]}));
    }
    EXPECT_THAT(check_step(r, test), testing::Contains("f16_elementwise"));
  });
}

TEST_F(Float16Kernels, PoolingAgreesWithTheReference) {
  sweep(84, [](Random& r, int /*seed*/) {
    const Pool2d op{.function = r.pick({Pool2d::Function::max, Pool2d::Function::average}),
                    .kernel = {r.between(2, 4), r.between(2, 4)},
                    .stride = {r.between(1, 3), r.between(1, 3)},
                    .pads = {r.between(0, 1), r.between(0, 1), r.between(0, 1), r.between(0, 1)},
                    .dilation = {1, r.between(1, 2)},
                    .ceil_mode = r.one_in(2),
                    .count_pads = r.one_in(2)};
    const Tensor x = r.floats({r.between(1, 2), r.between(1, 75), 5, r.between(7, 11)});
    x.data<float>()[r.between(0, x.info().elements() - 1)] = NAN;
    EXPECT_THAT(check_step(r, {op, {in_either_type(r, x)}}), testing::Contains("f16_fold"));
  });
}

}  // namespace
}  // namespace tilewise::test
