// The float32 products that only some Arm cores take: on SME2, and with the loop for in-order
// cores.
#include <cfenv>
#include <cmath>
#include <cstdlib>

#include "cpu/gemm/kernel_list.h"
#include "harness/differential.h"
#include "harness/expect.h"
#include "ops/random_convolution.h"
#include "os/cpu.h"

namespace tilewise::test {
namespace {

/// `./dev test --sme` names the length that it emulates, so that its tests cannot all be skipped.
TEST(SmeDetection, FindsTheKernelsAndTheVectorLength) {
  const char* bits = std::getenv("TILEWISE_TEST_SME_BITS");
  if (bits == nullptr) GTEST_SKIP() << "TILEWISE_TEST_SME_BITS is not set";
  EXPECT_TRUE(has_sme_kernels());
  EXPECT_EQ(8 * cpu_features().sme_vector_bytes, std::stoi(bits));
}

class SmeProducts : public testing::Test {
 protected:
  void SetUp() override {
    if (!has_sme_kernels()) GTEST_SKIP() << "no SME2 here";
  }

  static Algorithms check_fused(Random& r, Case test, int channel_axis) {
    add_random_fusion(r, test, channel_axis);
    test.first_constant = 1;
    test.tolerance = 1e-5;
    return check(r, test);
  }
};

TEST_F(SmeProducts, EveryRemainderAgreesWithTheReference) {
  sweep(140, [](Random& r, int seed) {
    const int64_t depth = seed % 10 == 0 ? r.between(200, 400) : r.between(8, 70);
    const int64_t columns = r.between(1, 71);
    Case test{MatMul{depth > 100 ? Unary(Relu{}) : r.activation()},
              {r.floats({r.between(1, 100), depth}), r.floats({depth, columns})}};
    if (r.one_in(2)) test.inputs.push_back(r.floats({columns}));
    EXPECT_THAT(check_fused(r, test, -1), testing::Contains("sme_gemm"));
  });
}

TEST_F(SmeProducts, AnyConvolutionAgreesWithTheReference) {
  Algorithms seen;
  sweep(70, [&](Random& r, int /*seed*/) {
    const Conv2d op = random_staged_convolution(r);
    const int64_t inputs = r.between(3, 24);
    const int64_t outputs = op.groups * r.between(3, 40);
    const Case test{
        op,
        {r.floats({r.between(1, 2), op.groups * inputs, 6, r.between(6, 9)}),
         r.floats({outputs, inputs, r.between(1, 3), r.between(1, 3)}), r.floats({outputs})}};
    seen.merge(check_fused(r, test, 1));
  });
  EXPECT_THAT(seen, testing::IsSupersetOf({"sme_gemm", "sme_padded_gemm", "sme_shifted"}));
}

TEST_F(SmeProducts, DeconvolutionsAgreeEvenInPhasesWithNoTaps) {
  sweep(21, [](Random& r, int seed) {
    const Deconv2d op{.stride = {r.between(1, 3), r.between(1, 3)}};
    const Case test{
        op,
        {r.floats({1, 9, 4, 5}), r.floats({9, 5 + seed, r.between(1, 4), r.between(1, 4)}),
         r.floats({5 + seed})}};
    EXPECT_THAT(check_fused(r, test, 1), testing::Contains("phases_sme"));
  });
}

TEST_F(SmeProducts, ANanPassesAClampAndSpoilsNoOtherRow) {
  Random r(0);
  const Tensor a = r.floats({20, 9});
  a.data<float>()[4] = NAN;
  a.data<float>()[17 * 9] = INFINITY;
  EXPECT_THAT(check(r, {MatMul{Clip(0, 6)}, {a, r.floats({9, 21})}, 1e-5, 1}),
              testing::Contains("sme_gemm"));
}

#ifdef __aarch64__

TEST_F(SmeProducts, RaiseNoExceptionFlagOfTheirOwn) {
  const cpu::GemmKernel* kernel =
      cpu::gemm_kernels(cpu::neon_kernels, {cpu::GemmFormat::f32_outer})[0];
  const cpu::StagedInputs no_inputs;
  std::feclearexcept(FE_ALL_EXCEPT);
  kernel->floats.multiply({.staged = &no_inputs});
  EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), 0);
}

/// The procedure call standard lets a caller leave ZA dormant, for whoever needs it to save.
TEST_F(SmeProducts, SaveTheDormantTilesOfACaller) {
  const int64_t slice_bytes = cpu_features().sme_vector_bytes;
  std::vector<uint8_t> saved(4 * slice_bytes, 0xFF);
  const struct alignas(16) {
    void* buffer;
    uint64_t slices;
  } lazy_save{saved.data(), 3};
  const cpu::GemmKernel* kernel =
      cpu::gemm_kernels(cpu::neon_kernels, {cpu::GemmFormat::f32_outer})[0];
  const cpu::StagedInputs no_inputs;

  // SMSTART ZA, which clears it, and TPIDR2_EL0, as an assembler without SME takes them.
  asm volatile(".inst 0xD503457F\n\tmsr s3_3_c13_c0_5, %0" : : "r"(&lazy_save) : "memory");
  kernel->floats.multiply({.staged = &no_inputs});
  const void* pending = nullptr;
  asm volatile("mrs %0, s3_3_c13_c0_5" : "=r"(pending) : : "memory");

  EXPECT_EQ(pending, nullptr);
  EXPECT_EQ(std::ranges::count(saved, 0), 3 * slice_bytes);
  EXPECT_EQ(saved.back(), 0xFF);
}

TEST(InOrderGemm, IsTakenOnSuchCoresAlone) {
  const cpu::GemmKernel* first = cpu::gemm_kernels(cpu::neon_kernels, {cpu::GemmFormat::f32})[0];
  EXPECT_EQ(first, fastest_core().is_in_order ? &cpu::in_order_gemm : &cpu::neon_gemm);
}

/// Any core can run either loop. The one that it takes is held to the reference by the other tests.
TEST(InOrderGemm, GivesTheBitsOfTheOtherLoop) {
  sweep(210, [](Random& r, int /*seed*/) {
    const int64_t rows = r.between(1, 16);
    const int64_t columns = 4 * r.between(1, 10);
    const int64_t taps = r.between(1, 3);
    const int64_t depth = r.between(1, 21);
    const Tensor a = r.floats({taps * rows, depth});
    const Tensor panels = r.floats({columns, taps * depth});
    std::vector<const float*> inputs(taps * rows);
    for (int64_t i = 0; i < taps * rows; ++i) inputs[i] = a.data<float>() + i * depth;
    const auto product_by = [&](const cpu::GemmKernel& kernel) {
      Tensor c({.shape = {rows, columns}});
      std::vector<float*> outputs(rows);
      for (int64_t i = 0; i < rows; ++i) outputs[i] = c.data<float>() + i * columns;
      kernel.floats.multiply({.rows = rows,
                              .columns = columns,
                              .taps = taps,
                              .depth = depth,
                              .a = inputs.data(),
                              .b = panels.data<float>(),
                              .b_rows = taps * depth,
                              .c = outputs.data()});
      return c;
    };
    EXPECT_TRUE(agrees(product_by(cpu::in_order_gemm), product_by(cpu::neon_gemm), 0));
  });
}

#endif

}  // namespace
}  // namespace tilewise::test
