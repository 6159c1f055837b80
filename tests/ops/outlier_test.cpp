// An output of a convolution depends on its own inputs alone: outliers, NaN and blocks of zeros
// elsewhere must not spoil it, whatever the algorithm.
#include <cmath>

#include "harness/differential.h"
#include "harness/expect.h"

namespace tilewise::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Not;

/// Relative to the L2 norm of the inputs that an output reads. The weights lie in [-1, 1).
constexpr double local_tolerance = 2e-4;

/// Calls `change(value)` in a random rectangle, of at most that side, of one image.
void change_block(Random& r, const Tensor& x, int64_t side, bool all_channels,
                  FunctionRef<float(float)> change) {
  Tensor block = x;
  for (const int axis : {0, 1, 2, 3}) {
    if (axis == 1 && all_channels) continue;
    const int64_t first = r.between(0, x.shape()[axis] - 1);
    block = block.slice(axis, first, first + (axis < 2 ? 1 : r.between(1, side)));
  }
  const Dims& shape = block.shape();
  for (int64_t c = 0; c < shape[1]; ++c) {
    for (int64_t i = 0; i < shape[2] * shape[3]; ++i) {
      float& value = block.data<float>()[c * block.strides()[1] +
                                         i / shape[3] * block.strides()[2] + i % shape[3]];
      value = change(value);
    }
  }
}

/// An image with no-data pixels, lights, shadows or holes, in any range of magnitudes.
Tensor uneven_image(Random& r, const Dims& shape) {
  Tensor x = r.floats(shape);
  const float unit = r.one_in(4) ? r.pick({1e-25F, 1e-12F, 1e12F, 1e25F}) : 1;
  for (float& value : std::span(x.data<float>(), x.info().elements())) value *= unit;
  for (int64_t count = r.between(1, 4); count > 0; --count) {
    if (r.one_in(2)) {
      const float marker =
          r.pick({30.0F, 300.0F, -9999.0F, 65535.0F, 1e20F, -3.4e38F, NAN, INFINITY});
      change_block(r, x, 2, r.one_in(2), [&](float) { return marker; });
    } else {
      const float factor = r.pick({0.0F, 0.0F, 1e-4F, 0.01F, 0.1F, 10.0F, 1e4F});
      change_block(r, x, 10, true, [&](float value) { return factor * value; });
    }
  }
  return x;
}

Tensor on_reference(const Operator& op, const std::vector<Tensor>& inputs) {
  return compute(op, inputs, "cpu:reference");
}

/// Holds each output of a Conv2d or Deconv2d to the size of its own window.
template <typename Op>
Case with_local_errors(Random& r, Op op, const Tensor& x, const Tensor& weights) {
  const auto squares = [](const Tensor& values) {
    const Tensor wide = on_reference(Cast{DType::f64}, {values});
    return on_reference(Binary{Binary::Function::multiply}, {wide, wide});
  };
  const Tensor one = Tensor::from<double>({}, {1});
  Tensor sums = on_reference(op, {squares(x), on_reference(Expand{weights.shape()}, {one})});
  if (r.one_in(2)) op.activation = Relu{};
  Case test{op, {x, weights}, local_tolerance};
  if (r.one_in(3)) test.inputs.push_back(r.floats({sums.shape()[1]}));
  add_random_fusion(r, test, 1);
  for (size_t i = 2; i < test.inputs.size(); ++i) {
    const Tensor& addend = test.inputs[i];
    const bool is_bias = addend.info().rank() == 1;
    sums = on_reference(Binary{}, {sums, squares(is_bias ? addend.reshape({-1, 1, 1}) : addend)});
  }
  test.error_scales = on_reference(Unary{Unary::Function::sqrt}, {sums});
  return test;
}

TEST(Outliers, SpoilNoOtherOutputOfAConvolution) {
  constexpr Size2d kernels[] = {{3, 3}, {5, 5}, {7, 7}, {1, 3}, {3, 1}, {1, 5}, {5, 1},
                                {1, 7}, {7, 1}, {2, 2}, {3, 5}, {4, 6}, {3, 3}};
  Algorithms seen;
  sweep(130, [&](Random& r, int seed) {
    const Size2d kernel = kernels[seed % std::size(kernels)];
    const bool is_narrow = seed % 5 == 4;
    const Conv2d op{.stride = r.one_in(12) ? Size2d{2, 1} : Size2d{},
                    .pads = {r.between(0, 3), r.between(0, 3), r.between(0, 3), r.between(0, 3)},
                    .dilation = r.one_in(5) ? Size2d{r.between(1, 2), 2} : Size2d{},
                    .groups = is_narrow ? 3 : r.pick({1, 1, 1, 2})};
    const int64_t inputs = is_narrow ? r.between(1, 2) : seed % 8 == 0 ? 67 : r.between(1, 20);
    const int64_t outputs = is_narrow ? inputs : r.between(1, 6);
    const Tensor x = uneven_image(r, {r.between(1, 2), op.groups * inputs,
                                      kernel.height * op.dilation.height + r.between(0, 10),
                                      kernel.width * op.dilation.width + r.between(0, 10)});
    const Tensor w = r.floats({op.groups * outputs, inputs, kernel.height, kernel.width});
    seen.merge(check(r, with_local_errors(r, op, x, w)));
  });
  EXPECT_THAT(seen,
              AllOf(ran("gemm"), Contains("padded_gemm"), Contains("dot"), Contains("depthwise"),
                    ran("winograd_f2x2_3x3"), ran("winograd_f4x4_3x3"), ran("winograd_f6x6_3x3")));
}

/// The sizes go past a work-group's tiles, output channels and step of input channels.
TEST(Outliers, SpoilNoOtherOutputOfTheFusedWinogradKernel) {
  if (!tests_opencl()) GTEST_SKIP() << "it is a kernel of OpenCL";
  sweep(24, [&](Random& r, int /*seed*/) {
    const Conv2d op{.pads = {r.between(0, 2), r.between(0, 2), r.between(0, 2), r.between(0, 2)}};
    const int64_t inputs = r.between(1, 35);
    const Tensor x = uneven_image(r, {r.between(1, 2), inputs, r.between(3, 16), r.between(3, 16)});
    const Tensor w = r.floats({r.between(1, 70), inputs, 3, 3});
    EXPECT_THAT(check(r, with_local_errors(r, op, x, w)),
                Contains("opencl fused_winograd_f2x2_3x3"));
  });
}

TEST(Outliers, SpoilNoOtherOutputOfADeconvolution) {
  Algorithms seen;
  sweep(35, [&](Random& r, int) {
    const Deconv2d op{.stride = {r.between(1, 2), r.between(1, 3)},
                      .pads = {r.between(0, 1), r.between(0, 1), r.between(0, 1), r.between(0, 1)},
                      .groups = r.pick({1, 1, 2})};
    const int64_t inputs = op.groups * r.between(1, 18);
    const Tensor x = uneven_image(r, {1, inputs, r.between(3, 12), r.between(3, 12)});
    const Tensor w = r.floats({inputs, r.between(1, 4), r.between(1, 6), r.between(3, 6)});
    seen.merge(check(r, with_local_errors(r, op, x, w)));
  });
  EXPECT_THAT(seen, AllOf(ran("phases_gemm"), Contains("phases_winograd")));
}

/// Several lists of pixels on the CPU. On OpenCL, safe and unsafe blocks, and chunks of channels.
TEST(Outliers, SpoilNoOtherOutputOfALargeLayer) {
  sweep(2, [](Random& r, int seed) {
    const Tensor x = r.floats(seed == 0 ? Dims{1, 4, 70, 75} : Dims{1, 530, 7, 9});
    for (int64_t count = seed == 0 ? 150 : 1; count > 0; --count) {
      change_block(r, x.slice(2, 0, 50), 1, false, [](float) { return 1e9F; });
    }
    const Tensor w = r.floats({5, x.shape()[1], 3, 3});
    EXPECT_THAT(check(r, with_local_errors(r, Conv2d{.pads = {1, 1, 1, 1}}, x, w)),
                ran("winograd_f6x6_3x3"));
  });
}

Tensor convolve(const std::string& device, const std::string& algorithm, const Tensor& x,
                const Tensor& weights) {
  return Device::open(device)
      .configure(Conv2d{}, {x.info(), weights}, {.algorithm = algorithm})
      .run({x})[0];
}

TEST(Outliers, AreFoundBesideAChannelOfLargeValuesAndSmallWeights) {
  Random r(0);
  const Tensor x = r.floats({1, 8, 8, 8});
  const Tensor w = r.floats({8, 8, 3, 3});
  std::fill_n(x.data<float>(), 64, 1e6F);
  for (int i = 0; i < 8 * 9; ++i) w.data<float>()[i / 9 * 8 * 9 + i % 9] *= 1e-6F;
  x.data<float>()[64 + 2 * 8 + 2] = -9999;
  const auto far_rows = [](const Tensor& y) { return y.slice(2, 3, 6); };
  const Tensor expected = far_rows(on_reference(Conv2d{}, {x, w}));
  for (const std::string& device : all_devices()) {
    if (device == "cpu:reference") continue;
    EXPECT_TRUE(agrees(far_rows(convolve(device, "winograd_f6x6_3x3", x, w)), expected, 4e-6))
        << device;
  }
}

TEST(Outliers, AnInfiniteWeightGivesInfinities) {
  Random r(0);
  const Tensor x = r.positive_floats({1, 4, 6, 6});
  const Tensor w = r.floats({4, 4, 3, 3});
  w.data<float>()[4] = INFINITY;
  for (const std::string& device : all_devices()) {
    if (device == "cpu:reference") continue;
    EXPECT_TRUE(
        agrees(convolve(device, "winograd_f4x4_3x3", x, w), on_reference(Conv2d{}, {x, w}), 4e-6))
        << device;
  }
}

/// Each filter reads a part of its window, and no-data values lie in the rest.
TEST(Outliers, UnderWeightsOfZeroSpoilNothing) {
  Random r(0);
  const Tensor causal = r.floats({8, 8, 3, 3});
  for (int i = 0; i < 64; ++i) std::fill_n(causal.data<float>() + 9 * i + 4, 5, 0);
  const Tensor below = r.floats({1, 8, 8, 8});
  for (int c = 0; c < 8; ++c) std::fill_n(below.data<float>() + 64 * c + 16, 48, 65535);

  const Tensor blocks = r.floats({8, 8, 3, 3});
  for (int k = 0; k < 8; ++k) std::fill_n(blocks.data<float>() + 72 * k + (k < 4 ? 36 : 0), 36, 0);
  const Tensor beside = r.floats({1, 8, 8, 8});
  std::fill_n(beside.data<float>() + 4 * 64, 4 * 64, 65535);
  beside.data<float>()[4 * 8 + 4] = 65535;

  for (const auto& [x, w] : {std::pair(below, causal), {beside, blocks}}) {
    const auto clean = [](const Tensor& y) { return y.slice(1, 0, 4).slice(2, 0, 1); };
    const Tensor expected = clean(on_reference(Conv2d{}, {x, w}));
    for (const std::string& device : all_devices()) {
      if (device == "cpu:reference") continue;
      EXPECT_TRUE(agrees(clean(convolve(device, "winograd_f6x6_3x3", x, w)), expected, 4e-6))
          << device;
    }
  }
}

TEST(Outliers, TinyWeightsKeepTheirDigits) {
  Random r(0);
  const Tensor x = r.floats({1, 8, 8, 8});
  const Tensor w = r.floats({8, 8, 3, 3});
  for (float& weight : std::span(w.data<float>(), 8 * 8 * 9)) weight = (weight + 2) * 1e-34F;
  for (const std::string& device : all_devices()) {
    if (device == "cpu:reference") continue;
    EXPECT_TRUE(
        agrees(convolve(device, "winograd_f6x6_3x3", x, w), on_reference(Conv2d{}, {x, w}), 1e-5))
        << device;
  }
}

/// An error above that of a direct product shows that a tile went through the transforms.
TEST(Outliers, OrdinaryDataStaysOnWinograd) {
  Random r(0);
  const Tensor x = on_reference(Unary{Relu{}}, {r.floats({1, 16, 14, 14})});
  const Tensor w = r.floats({16, 16, 3, 3});
  const Tensor expected = on_reference(Conv2d{}, {x, w});
  for (const std::string& device : all_devices()) {
    if (device == "cpu:reference") continue;
    const Tensor y = convolve(device, "winograd_f6x6_3x3", x, w);
    for (const int64_t corner : {0, 6}) {
      const auto tile = [&](const Tensor& all) {
        return all.slice(2, corner, corner + 6).slice(3, corner, corner + 6);
      };
      EXPECT_TRUE(agrees(tile(y), tile(expected), 2e-5)) << device;
      EXPECT_FALSE(agrees(tile(y), tile(expected), 6e-7)) << device;
    }
  }
}

TEST(Conv2d, CountsExactlyWithRoundOrFedWeights) {
  Random r(0);
  const auto whole = [&](const Dims& shape) {
    return on_reference(Unary{Unary::Function::round}, {r.floats(shape)});
  };
  const Tensor x = whole({1, 32, 30, 30});
  const Tensor w = on_reference(Binary{Binary::Function::multiply},
                                {whole({32, 32, 4, 4}), Tensor::from<float>({}, {0x1p-12F})});
  for (const Operator& op : {Operator(Conv2d{}), Operator(Deconv2d{.stride = {2, 2}})}) {
    const Tensor expected = on_reference(op, {x, w});
    for (const std::string& device : all_devices()) {
      if (device == "cpu:reference") continue;
      EXPECT_THAT(Device::open(device).algorithms(op, {x.info(), w}).front(),
                  Not(testing::HasSubstr("winograd")));
      EXPECT_TRUE(agrees(compute(op, {x, w}, device, 1), expected, 1e-30)) << device;
      const Kernel fed = Device::open(device).configure(op, {x.info(), w.info()});
      EXPECT_TRUE(agrees(fed.run({x, w})[0], expected, 1e-30)) << device;
    }
  }
}

}  // namespace
}  // namespace tilewise::test
