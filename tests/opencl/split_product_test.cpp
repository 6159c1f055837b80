// float32 products on tensor cores, as sums of products of bfloat16 halves.
#include <cmath>

#include "harness/differential.h"
#include "harness/environment.h"
#include "harness/expect.h"
#include "opencl/relative_error.h"

namespace tilewise::test {
namespace {

using testing::Contains;
using testing::IsSupersetOf;
using testing::Not;

class OpenclSplitProducts : public OnOpencl {
 protected:
  void SetUp() override {
    OnOpencl::SetUp();
    if (IsSkipped()) return;
    const TensorInfo halves{DType::f16, {16, 16}};
    if (std::ranges::count(algorithms({"opencl"}, halves, halves), "tensor_gemm") == 0)
      GTEST_SKIP() << "the device has no tensor cores";
  }

  static std::vector<std::string> algorithms(const Options& options, const TensorInfo& a,
                                             const Operand& b) {
    return Device::open(options).algorithms(MatMul{}, {a, b});
  }

  static Algorithms check_all(Random& r, Case test) {
    test.first_constant = 1;
    test.opencl_variants = SIZE_MAX;
    test.output_type = DType::f32;
    return check(r, test);
  }

  /// Each output is held to the sum of the magnitudes of its own terms.
  static void check_locally(const Tensor& a, const Tensor& b) {
    const auto sizes = [](const Tensor& x) { return compute(Unary{Unary::Function::abs}, {x}); };
    const Tensor wanted = compute(MatMul{}, {a, b}, "cpu:reference");
    const Tensor scales = compute(MatMul{}, {sizes(a), sizes(b)}, "cpu:reference");
    for (const Tensor& got : split_products(a, b))
      EXPECT_TRUE(agrees_locally(got, wanted, 1e-5, scales));
  }

  /// By each main loop, with a tile that does not split the depth.
  static std::vector<Tensor> split_products(const Tensor& a, const Tensor& b) {
    const Device device = Device::open("opencl");
    std::vector<Tensor> products;
    for (const std::string& name : device.algorithms(MatMul{}, {a.info(), b})) {
      if (!name.ends_with("split_gemm")) continue;
      const KernelOptions options{.algorithm = name + "/64x64x32"};
      products.push_back(device.configure(MatMul{}, {a.info(), b}, options).run({a})[0]);
    }
    EXPECT_FALSE(products.empty());
    return products;
  }
};

TEST_F(OpenclSplitProducts, EveryTileAgreesWithTheReference) {
  Algorithms seen;
  sweep(12, [&](Random& r, int seed) {
    const bool has_vectors = seed % 2 == 0;
    const auto channels = [&] { return has_vectors ? 4 * r.between(9, 35) : r.between(33, 70); };
    const int64_t groups = r.pick({1, 1, 2});
    const int64_t inputs = channels();
    const int64_t outputs = channels();
    const Size2d stride{r.between(1, 2), 2};
    const Pads2d pads{r.between(0, 1), r.between(0, 1), r.between(0, 1), r.between(0, 1)};
    Case test{Conv2d{stride, pads, {1, 2}, groups, Relu{}},
              {r.floats({2, groups * inputs, r.between(5, 14), r.between(5, 14)}),
               r.floats({groups * outputs, inputs, r.between(1, 3), r.between(1, 3)}),
               r.floats({groups * outputs})},
              4e-6};
    if (seed % 3 == 2) {
      test.op = Deconv2d{.stride = stride, .pads = pads, .groups = groups};
      test.inputs[1] = r.floats({groups * inputs, outputs, r.between(1, 3), r.between(1, 3)});
    }
    if (has_vectors) test.order = {0, 2, 3, 1};
    add_random_fusion(r, test, 1);
    seen.merge(check_all(r, test));
    const int64_t depth = 4 * r.between(8, 150);
    seen.merge(check_all(r, {MatMul{Relu{}},
                             {r.floats({2, r.between(1, 150), depth}),
                              r.floats({r.between(1, 2), depth, r.between(1, 150)})},
                             4e-6}));
  });
  EXPECT_THAT(seen, IsSupersetOf({"opencl split_gemm", "opencl phases_split_gemm"}));
}

TEST_F(OpenclSplitProducts, TakeAnInputThatIsNotAligned) {
  Random r(0);
  const Device device = Device::open("opencl");
  const Tensor all = r.floats({1 + 40 * 72});
  const auto matrix = [](const Tensor& flat) { return flat.slice(0, 1, 2881).reshape({40, 72}); };
  const Tensor b = r.floats({72, 24});
  const Tensor wanted = compute(MatMul{}, {matrix(all), b}, "cpu:reference");
  for (const Tensor& got : split_products(matrix(device.upload(all)), b))
    EXPECT_TRUE(agrees(got, wanted, 1e-5));
}

TEST_F(OpenclSplitProducts, TheErrorIsTheSameAtEveryDepth) {
  for (const int64_t depth : {32, 300, 9000}) {
    for (const bool cancels : {true, false}) {
      Random r(0);
      const Tensor a = r.positive_floats({32, depth});
      const Tensor b = cancels ? r.floats({depth, 64}) : r.positive_floats({depth, 64});
      const Tensor wanted = compute(MatMul{}, {a, b}, "cpu:reference");
      for (const Tensor& got : split_products(a, b))
        EXPECT_LT(relative_error(got, wanted), 5.5e-6) << "at a depth of " << depth;
    }
  }
}

TEST_F(OpenclSplitProducts, RowsAndColumnsOfAnyMagnitudeKeepTheirDigits) {
  for (const auto& [of_row, of_column] : {std::pair{0x1p-125F, 0x1p40F},
                                          {0x1p40F, 0x1p-125F},
                                          {0x1p-58F, 0x1p-56F},
                                          {0x1p120F, 0x1p-30F},
                                          {0x1p-30F, 0x1p120F}}) {
    Random r(0);
    const Tensor a = r.positive_floats({20, 40});
    const Tensor b = r.positive_floats({40, 20});
    for (int64_t k = 0; k < 40; ++k) {
      a.data<float>()[17 * 40 + k] *= of_row;
      b.data<float>()[k * 20 + 18] *= of_column;
    }
    check_locally(a, b);
  }
}

TEST_F(OpenclSplitProducts, AnExtremeValueOnEitherSideGivesWhatFloatsGive) {
  constexpr float largest = std::numeric_limits<float>::max();
  for (const float extreme : {INFINITY, -INFINITY, largest, -largest, NAN}) {
    for (const int side : {0, 1}) {
      Random r(side);
      const std::array operands{r.positive_floats({35, 40}), r.positive_floats({40, 35})};
      for (int64_t i = 0; i < 35 * 40; ++i) operands[1 - side].data<float>()[i] *= 0.01F;
      operands[side].data<float>()[33 * 35 + 20] = extreme;
      check_locally(operands[0], operands[1]);
    }
  }
}

TEST_F(OpenclSplitProducts, HoppersLoopIsOfferedThereUnlessItIsTurnedOff) {
  const TensorInfo a{.shape = {64, 64}};
  const Tensor trained = Random(0).floats({64, 32});
  const auto has_loop = Contains("warpgroup_split_gemm");
  const std::string name = Device::open("opencl").info().description;
  if (name.starts_with("NVIDIA H") && std::getenv("TILEWISE_OPENCL_LIMITS") == nullptr) {
    EXPECT_THAT(algorithms({"opencl"}, a, trained), has_loop);
  }
  const ScopedVariable limits("TILEWISE_OPENCL_LIMITS", "warpgroups=0");
  EXPECT_THAT(algorithms({"opencl"}, a, trained),
              testing::AllOf(Contains("split_gemm"), Not(has_loop)));
}

TEST_F(OpenclSplitProducts, NeedTrainedWeightsSomeDepthAndTheDefaultPrecision) {
  Random r(0);
  const TensorInfo a{.shape = {64, 64}};
  const Tensor trained = r.floats({64, 32});
  const Tensor ones = Tensor::from({64, 32}, std::vector<float>(2048, 1));
  const auto splits = Contains("split_gemm");
  EXPECT_THAT(algorithms({"opencl"}, a, trained), splits);
  EXPECT_THAT(algorithms({"opencl"}, a, ones), Not(splits));
  EXPECT_THAT(algorithms({"opencl"}, a, trained.info()), Not(splits));
  EXPECT_THAT(algorithms({"opencl"}, {.shape = {64, 31}}, r.floats({31, 32})), Not(splits));
  EXPECT_THAT(algorithms({.device = "opencl", .precision = Precision::strict}, a, trained),
              Not(splits));
}

}  // namespace
}  // namespace tilewise::test
