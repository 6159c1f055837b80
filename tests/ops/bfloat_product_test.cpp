// Products in bfloat16. The harness rounds the factors for the reference, so a sum in float32 must
// be as close as any other. The tile unit runs everywhere, on its stand-in.
#include <cmath>

#include "harness/differential.h"
#include "harness/expect.h"
#include "ops/random_convolution.h"
#include "os/cpu.h"
#include "runtime/open_backend.h"
#include "runtime/plan/choose.h"

namespace tilewise::test {
namespace {

using testing::Contains;
using testing::IsEmpty;
using testing::IsSupersetOf;

/// Of two results that differ by a rounding in float32, either may be nearer another bfloat16.
constexpr double bfloat_spacing = 0x1p-7;

/// Adds a random fusion, and gives the input, the residual and the output random types.
Algorithms check_in_bfloats(Random& r, Case test, int channel_axis) {
  add_random_fusion(r, test, channel_axis);
  // The weights are rounded after they are scaled, and the reference's before.
  for (float& scale : test.fusion.channel_scale) scale = r.pick({0.5F, -1.0F, 2.0F});
  const auto narrow_at_random = [&](Tensor& tensor) {
    if (r.one_in(2)) tensor = compute(Cast{DType::bf16}, {tensor}, "cpu:reference");
  };
  narrow_at_random(test.inputs[0]);
  if (test.fusion.residual) narrow_at_random(test.inputs.back());
  test.output_type = r.pick({DType::f32, DType::bf16});
  test.tolerance = test.output_type == DType::bf16 ? bfloat_spacing : 1e-5;
  test.first_constant = 1;
  test.precision = Precision::bf16;
  return check(r, test);
}

TEST(BfloatProducts, EveryRemainderAgreesWithTheReference) {
  sweep(70, [](Random& r, int seed) {
    const int64_t depth = seed % 10 == 0 ? r.between(1000, 2100) : 8 + seed;
    const int64_t rows = seed % 23 == 1 ? 150 : 1 + seed;
    // The error is measured against the largest output, and a bound would hide how large sums are.
    Case test{MatMul{depth > 100 ? Unary(Relu{}) : r.activation()},
              {r.floats({rows, depth}), r.floats({depth, 71 - seed})}};
    if (r.one_in(2)) test.inputs.push_back(r.floats({71 - seed}));
    if (depth >= 32 && seed < 55 && r.one_in(2)) {
      const Cast narrow{r.pick({DType::f16, DType::bf16})};
      test.inputs[1] = compute(narrow, {test.inputs[1]}, "cpu:reference");
    }
    const Algorithms seen = check_in_bfloats(r, test, -1);
    EXPECT_THAT(seen, Contains("bf16_amx_gemm"));
    EXPECT_EQ(seen.contains("bf16_mmla_gemm"), cpu_features().arm_bf16);
  });
}

TEST(BfloatProducts, AnyConvolutionAgreesWithTheReference) {
  Algorithms seen;
  sweep(60, [&](Random& r, int seed) {
    const Conv2d op = random_staged_convolution(r);
    const int64_t inputs = r.between(3, 40);
    const int64_t outputs = op.groups * r.between(3, 40);
    const int64_t width = seed % 15 == 0 ? 140 : r.between(6, 9);
    Case test{op,
              {r.floats({r.between(1, 2), op.groups * inputs, 6, width}),
               r.floats({outputs, inputs, r.between(1, 3), r.between(1, 3)})}};
    if (r.one_in(2)) test.inputs.push_back(r.floats({outputs}));
    seen.merge(check_in_bfloats(r, test, 1));
  });
  EXPECT_THAT(seen, IsSupersetOf({"bf16_amx_gemm", "bf16_amx_padded_gemm", "bf16_amx_shifted"}));
  EXPECT_EQ(seen.contains("bf16_mmla_shifted"), cpu_features().arm_bf16);
}

TEST(BfloatProducts, ColumnsOfAKernelWithFewOutputsAgreeWithTheReference) {
  sweep(12, [](Random& r, int seed) {
    const int64_t inputs = r.between(16, 40);
    const Case test{.op = Conv2d{.pads = {1, 2, 0, 3}},
                    .inputs = {r.floats({1, inputs, 4, r.between(6, 40)}),
                               r.floats({3, inputs, r.between(2, 3), 3 + seed / 2}), r.floats({3})},
                    .tolerance = 1e-5,
                    .first_constant = 1,
                    .precision = Precision::bf16};
    EXPECT_THAT(check(r, test),
                IsSupersetOf({"bf16_amx_gemm_by_column", "bf16_amx_shifted_by_column"}));
  });
}

TEST(BfloatProducts, DeconvolutionsAgreeEvenInPhasesWithNoTaps) {
  sweep(24, [](Random& r, int seed) {
    const Deconv2d op{.stride = {r.between(1, 3), r.between(1, 3)}, .activation = r.activation()};
    const int64_t inputs = r.between(16, 40);
    const Case test{op,
                    {r.floats({1, inputs, 4, 5}),
                     r.floats({inputs, 3 + 2 * seed, r.between(1, 4), r.between(1, 4)}),
                     r.floats({3 + 2 * seed})}};
    EXPECT_THAT(check_in_bfloats(r, test, 1), Contains("phases_bf16"));
  });
}

/// Each output has one term that is not zero, and so is exact before it is rounded.
TEST(BfloatProducts, RoundToTheNearestAndKeepExtremeValuesToTheirRow) {
  Random r(0);
  const std::vector<float> values{1 + 0x1p-8F, 1 + 0x3p-8F, 1 + 0x1.01p-8F,
                                  -0x1.ffp0F,  0x1p120F,    INFINITY,
                                  -INFINITY,   0.3F,        std::bit_cast<float>(0x7F800001U)};
  const int64_t rows = std::ssize(values);
  const Tensor a = Tensor::from({rows, 40}, std::vector<float>(rows * 40));
  for (int64_t row = 0; row < rows; ++row) a.data<float>()[row * 40 + 4 * row] = values[row];
  for (const DType type : {DType::f32, DType::bf16}) {
    const Case test{.op = MatMul{},
                    .inputs = {a, r.floats({40, 37})},
                    .tolerance = 1e-9,
                    .first_constant = 1,
                    .output_type = type,
                    .error_scales = Tensor::from({rows, 37}, std::vector<float>(rows * 37)),
                    .precision = Precision::bf16};
    EXPECT_THAT(check(r, test), Contains("bf16_amx_gemm"));
  }
}

TEST(BfloatProducts, RoundOrFedWeightsAreLeftToFloats) {
  Random r(0);
  Case test{.op = MatMul{},
            .inputs = {r.floats({64, 64}), r.floats({64, 32})},
            .precision = Precision::bf16};
  EXPECT_THAT(check(r, test), IsEmpty());
  test.inputs[1] = Tensor::from({64, 32}, std::vector<float>(2048, 1));
  test.first_constant = 1;
  EXPECT_THAT(check(r, test), IsEmpty());
}

TEST(BfloatProducts, AreTakenForDeepProductsAtThatPrecisionAlone) {
  const auto best_for = [&](const Backend& cpu, int64_t depth) {
    Request request{MatMul{},
                    {dense({.shape = {256, depth}}), Random(0).floats({depth, 256})},
                    {dense({.shape = {256, 256}})}};
    request.has_trained_weights = true;
    return best_offer(cpu, request).value().algorithm;
  };
  const std::shared_ptr<const Backend> cpu = open_with_plain_tiles(1, Precision::bf16);
  EXPECT_EQ(best_for(*cpu, 256), "bf16_amx_gemm");
  EXPECT_EQ(best_for(*cpu, 15), "gemm");
  EXPECT_THAT(best_for(*open_backend({.threads = 1}), 256),
              testing::AnyOf("gemm", "split_gemm", "sme_gemm"));
}

}  // namespace
}  // namespace tilewise::test
