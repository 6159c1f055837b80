// The kernels on float16, and on its mixtures with float32.
#include "harness/differential.h"
#include "harness/environment.h"
#include "harness/expect.h"
#include "reference/numbers.h"

namespace tilewise::test {
namespace {

using testing::Contains;
using testing::IsSupersetOf;

/// A sum that is a little off may round to the next float16.
constexpr double one_half_step = 0x1p-10;

class OpenclHalves : public OnOpencl {
 protected:
  static Tensor halves(Random& r, const Dims& shape) { return r.tensor({DType::f16, shape}); }

  /// Of that type, but with values that float16 holds, so that a product has nothing to round.
  static Tensor factors(Random& r, DType type, const Dims& shape) {
    Tensor tensor({type, shape});
    reference::write(reference::read(halves(r, shape)), tensor);
    return tensor;
  }

  static bool has_tensor_cores() {
    const TensorInfo matrix{DType::f16, {16, 16}};
    const auto names = Device::open("opencl").algorithms(MatMul{}, {matrix, matrix});
    return std::find(names.begin(), names.end(), "tensor_gemm") != names.end();
  }

  /// Gives it a bias, and at random constant weights, a scale of powers of 2 and a residual.
  static Algorithms check_product(Random& r, Case test, int channel_axis) {
    const DType type = test.output_type.value();
    std::vector<TensorInfo> infos;
    for (const Tensor& input : test.inputs) infos.push_back({.shape = input.shape()});
    const Dims shape = validate(test.op, infos).outputs.at(0).shape;
    test.inputs.push_back(r.floats({shape[channel_axis]}));
    if (!r.one_in(4)) test.first_constant = 1;
    const bool is_scaled = r.one_in(3);
    for (int64_t c = 0; is_scaled && c < shape[channel_axis]; ++c) {
      test.fusion.channel_scale.push_back(r.pick({1.0F, -2.0F, 4.0F}));
    }
    test.fusion.residual = r.one_in(2);
    if (test.fusion.residual) test.inputs.push_back(factors(r, type, shape));
    test.tolerance = type == DType::f16 ? one_half_step : 4e-6;
    return check(r, test);
  }

  /// Half of the cases have whole, aligned vectors of channels.
  static Algorithms check_convolution(Random& r, int seed, DType from, DType to, int64_t largest) {
    const bool has_vectors = seed % 2 == 0;
    const auto channels = [&] {
      return has_vectors ? 8 * r.between(1, largest) : r.between(1, 4 * largest);
    };
    const int64_t groups = r.pick({1, 1, 1, 2});
    const int64_t inputs = channels();
    const int64_t outputs = channels();
    const Size2d stride{r.between(1, 2), r.between(1, 2)};
    const Pads2d pads{r.between(0, 1), r.between(0, 1), r.between(0, 1), r.between(0, 1)};
    // The dilation keeps Winograd out, which has two programs for each tile.
    Case test{.op = Conv2d{stride, pads, {1, 2}, groups, Relu{}},
              .inputs = {factors(
                  r, from, {2, groups * inputs, r.between(5, largest), r.between(5, largest)})},
              .opencl_variants = SIZE_MAX,
              .output_type = to};
    Dims weights{groups * outputs, inputs, r.between(1, 3), r.between(1, 3)};
    if (seed % 3 == 2) {
      test.op = Deconv2d{.stride = stride, .pads = pads, .groups = groups};
      weights = {groups * inputs, outputs, weights[2], weights[3]};
    }
    test.inputs.push_back(factors(r, r.pick({DType::f16, DType::f32}), weights));
    if (has_vectors) test.order = {0, 2, 3, 1};
    return check_product(r, test, 1);
  }

  /// Each tile is a program for each mixture of types. These limits leave one, where that is slow
  /// to compile.
  static ScopedVariable few_tiles() {
    return {"TILEWISE_OPENCL_LIMITS", has_tensor_cores() ? "tensor_cores=0" : "work_group=8"};
  }
};

TEST_F(OpenclHalves, ConvolutionsAgreeWithTheReference) {
  const ScopedVariable limits = few_tiles();
  Algorithms seen;
  sweep(18, [&](Random& r, int seed) {
    seen.merge(check_convolution(r, seed, DType::f16, DType::f16, 6));
  });
  EXPECT_THAT(seen, IsSupersetOf({"opencl gemm", "opencl direct"}));
}

/// Each tile is a program for each mixture of types, with and without vectors. A test for each of
/// those lets them compile side by side.
class OpenclTensorCores : public OpenclHalves, public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(, OpenclTensorCores, testing::Range(0, 8));

TEST_P(OpenclTensorCores, EveryTileAgreesWithTheReference) {
  if (!has_tensor_cores()) GTEST_SKIP() << "the device has no tensor cores";
  Algorithms seen;
  for (int seed = GetParam(); seed < 24; seed += 8) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Random r(seed);
    const DType from = seed / 2 % 4 == 3 ? DType::f32 : DType::f16;
    const DType to = seed / 2 % 4 == 1 ? DType::f32 : DType::f16;
    seen.merge(check_convolution(r, seed, from, to, 17));
    const int64_t depth = seed % 2 == 0 ? 8 * r.between(1, 150) : r.between(1, 300);
    const Case product{.op = MatMul{Relu{}},
                       .inputs = {factors(r, from, {2, r.between(1, 150), depth}),
                                  halves(r, {r.between(1, 2), depth, r.between(1, 150)})},
                       .order = Dims{0, 1, 2},
                       .opencl_variants = SIZE_MAX,
                       .output_type = to};
    seen.merge(check_product(r, product, 2));
  }
  EXPECT_THAT(seen, IsSupersetOf({"opencl tensor_gemm", "opencl phases_tensor_gemm"}));
}

TEST_F(OpenclHalves, TensorCoresTakeAnInputThatIsNotAligned) {
  if (!has_tensor_cores()) GTEST_SKIP() << "the device has no tensor cores";
  Random r(0);
  const Device device = Device::open("opencl");
  const Tensor all = halves(r, {1 + 40 * 72});
  const auto matrix = [](const Tensor& flat) { return flat.slice(0, 1, 2881).reshape({40, 72}); };
  const Tensor b = halves(r, {72, 24});
  const Kernel kernel =
      device.configure(MatMul{}, {matrix(all).info(), b}, {.algorithm = "tensor_gemm"});
  EXPECT_TRUE(agrees(kernel.run({matrix(device.upload(all))})[0],
                     compute(MatMul{}, {matrix(all), b}, "cpu:reference"), one_half_step));
}

TEST_F(OpenclHalves, SumsGoBeyondTheRangeAndTheDigitsOfFloat16) {
  // Half of the terms add up to 2 million, and the others take all but 512 away again.
  std::vector<double> terms(2048, 2048);
  std::fill(terms.begin() + 1024, terms.end(), -2048);
  terms.back() += 512;
  const Tensor row({DType::f16, {1, 2048}});
  const Tensor ones({DType::f16, {2048, 1}});
  reference::write(terms, row);
  reference::write(std::vector<double>(2048, 1), ones);
  EXPECT_EQ(reference::read(compute(MatMul{}, {row, ones}, "opencl"))[0], 512);
  EXPECT_EQ(reference::read(compute(Reduce{Reduce::Function::sum, {1}}, {row}, "opencl"))[0], 512);
}

TEST_F(OpenclHalves, WinogradKeepsItsTilesInFloat32) {
  // In float16, the sums of a transform would overflow.
  Random r(0);
  const auto scaled = [&](const Dims& shape, double factor) {
    std::vector<double> values = reference::read(r.positive_floats(shape));
    for (double& value : values) value = std::min(value, 1.0) * factor;
    Tensor tensor({DType::f16, shape});
    reference::write(values, tensor);
    return tensor;
  };
  const Tensor x = scaled({1, 4, 1, 19}, 60000);
  const Tensor w = scaled({3, 4, 1, 3}, 0.05);
  const Kernel kernel =
      Device::open("opencl").configure(Conv2d{}, {x.info(), w}, {.algorithm = "winograd_f1x6_1x3"});
  EXPECT_TRUE(
      agrees(kernel.run({x})[0], compute(Conv2d{}, {x, w}, "cpu:reference"), one_half_step));
}

TEST_F(OpenclHalves, EveryOtherKernelAgreesWithTheReference) {
  sweep(4, [](Random& r, int seed) {
    const int64_t channels = seed % 2 == 0 ? 16 : r.between(1, 19);
    const Tensor x = halves(r, {2, channels, r.between(3, 9), r.between(3, 9)});
    const Tensor each = halves(r, {channels});
    const auto expect_kernel = [&](const Operator& op, const std::vector<Tensor>& inputs,
                                   const std::string& algorithm) {
      const Case test{
          .op = op, .inputs = inputs, .tolerance = one_half_step, .output_type = DType::f16};
      EXPECT_THAT(check(r, test), Contains("opencl " + algorithm));
    };
    if (seed == 0) {
      const ScopedVariable limits = few_tiles();
      expect_kernel(Conv2d{.pads = {1, 1, 0, 2}, .groups = channels},
                    {x, halves(r, {channels, 1, 3, 3}), r.floats({channels})}, "depthwise");
    }
    expect_kernel(Binary{.activation = r.activation()}, {x, each.reshape({-1, 1, 1})},
                  "elementwise");
    expect_kernel(Pool2d{r.pick({Pool2d::Function::max, Pool2d::Function::average}), {3, 2}}, {x},
                  "fold");
    expect_kernel(Reduce{.axes = {2, 3}}, {x}, "fold");
    expect_kernel(Softmax{r.axis(4)}, {x}, "rows");
    expect_kernel(LayerNorm{}, {x, halves(r, {x.shape()[3]})}, "rows");
    expect_kernel(InstanceNorm{}, {x, each, each}, "moments");
    expect_kernel(Resize{.size = {7, 11}, .mode = Resize::Mode::linear}, {x}, "separable");
    expect_kernel(GridSample{}, {x, halves(r, {2, 3, 4, 2})}, "sample");
    expect_kernel(RoiAlign{.size = {2, 2}, .scale = 4},
                  {x, halves(r, {2, 4}), Tensor::from<int64_t>({2}, {1, 0})}, "sample");
  });
}

}  // namespace
}  // namespace tilewise::test
