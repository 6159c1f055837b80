#include <cmath>

#include "harness/differential.h"
#include "harness/expect.h"
#include "reference/numbers.h"

namespace tilewise::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::IsNan;

Tensor row(const std::vector<float>& values) {
  return Tensor::from({1, 1, 1, std::ssize(values)}, values);
}

Tensor with_a_nan(Random& r, const Tensor& x) {
  if (r.one_in(3)) x.data<float>()[r.between(0, x.info().elements() - 1)] = NAN;
  return x;
}

TEST(Pool2d, AnyGeometryAgreesWithTheReference) {
  sweep(160, [](Random& r, int seed) {
    const Pool2d op{.function = r.pick({Pool2d::Function::max, Pool2d::Function::average}),
                    .kernel = {r.between(1, 3), r.between(1, 3)},
                    .stride = {r.between(1, 3), r.between(1, 3)},
                    .pads = {r.between(0, 2), r.between(0, 2), r.between(0, 2), r.between(0, 2)},
                    .dilation = {r.between(1, 2), r.between(1, 2)},
                    .ceil_mode = r.one_in(2),
                    .count_pads = r.one_in(2)};
    const Tensor x = r.floats({r.between(1, 2), 1 + seed % 83, r.between(5, 8), r.between(5, 8)});
    EXPECT_THAT(check(r, {op, {with_a_nan(r, x)}, 1e-6}), AllOf(ran("fold"), Contains("planar")));
  });
}

TEST(Pool2d, WidePlanesOfSeveralBandsAgreeWithTheReference) {
  sweep(40, [](Random& r, int seed) {
    const Pool2d op{.function = r.pick({Pool2d::Function::max, Pool2d::Function::average}),
                    .kernel = {r.between(1, 5), r.between(1, 9)},
                    .stride = {r.between(1, 2), 1 + seed % 5},
                    .pads = {r.between(0, 4), r.between(0, 4), r.between(0, 4), r.between(0, 4)},
                    .ceil_mode = r.one_in(2),
                    .count_pads = r.one_in(2)};
    const Tensor x = r.floats({1, r.between(1, 2), r.between(30, 50), 90 + seed});
    const Case test{
        .op = op, .inputs = {with_a_nan(r, x)}, .tolerance = 1e-6, .opencl_variants = 0};
    EXPECT_THAT(check(r, test), Contains("planar"));
  });
}

TEST(Pool2d, CeilModeAddsAPartialWindowButNoEmptyOne) {
  Pool2d op{Pool2d::Function::average, {1, 2}, {1, 2}, {}, {}, true, true};
  EXPECT_THAT(compute(op, {row({1, 2, 3, 4, 5})}).to_vector<float>(), ElementsAre(1.5, 3.5, 5));
  op.function = Pool2d::Function::max;
  op.pads = {0, 1, 0, 1};
  EXPECT_THAT(compute(op, {row({-1, -2, -3})}).to_vector<float>(), ElementsAre(-1, -2));
}

TEST(Pool2d, MaxPropagatesNan) {
  const Pool2d op{.kernel = {1, 2}, .stride = {1, 2}};
  EXPECT_THAT(compute(op, {row({NAN, 1, 1, NAN, 2, 3})}).to_vector<float>(),
              ElementsAre(IsNan(), IsNan(), 3));
}

TEST(Pool2d, LargeWindowsAgreeWithTheReference) {
  Random r(0);
  const Pool2d op{Pool2d::Function::average, {15, 300}, {2, 9}, {1, 2, 0, 0}};
  for (const int64_t channels : {3, 259}) {
    const Case test{.op = op, .inputs = {r.floats({1, channels, 16, 307})}, .tolerance = 1e-6};
    EXPECT_THAT(check(r, test), ran("fold"));
  }
}

TEST(Pool2d, TheErrorOfAnAverageDoesNotGrowWithItsWindow) {
  const Tensor tenths = compute(Fill{{.shape = {1, 1, 1000, 1000}}, 0.1}, {});
  const Pool2d op{Pool2d::Function::average, {1000, 1000}};
  for (const std::string& device : all_devices()) {
    EXPECT_NEAR(compute(op, {tenths}, device).data<float>()[0], 0.1F, 5e-7F) << device;
  }
}

TEST(Reduce, AnyAxesAgreeWithTheReference) {
  sweep(240, [](Random& r, int seed) {
    const Dims shape = seed % 20 == 0 ? Dims{300, 290} : r.shape(r.axis(5));
    Reduce op{static_cast<Reduce::Function>(r.between(0, 3)), {}, r.one_in(2)};
    for (const int64_t axis : r.order(shape.size())) {
      if (r.one_in(2)) op.axes.push_back(r.one_in(2) ? axis : axis - shape.size());
    }
    EXPECT_THAT(check(r, {op, {with_a_nan(r, r.positive_floats(shape))}, 2e-6}), ran("fold"));
  });
}

TEST(Reduce, ThreadsThatShareTheTermsOfFewOutputsGiveTheBitsOfOne) {
  sweep(12, [](Random& r, int seed) {
    const Reduce op{static_cast<Reduce::Function>(seed % 4), {0, 2}};
    const Tensor x =
        with_a_nan(r, r.floats({r.between(1, 3), 2, r.between(257, 900), r.between(16, 300)}));
    const auto on = [&](int threads) {
      return Device::open({.threads = threads}).configure(op, {x.info()}).run({x})[0];
    };
    EXPECT_TRUE(agrees(on(8), on(1), 0));
    EXPECT_TRUE(agrees(on(8), compute(op, {x}, "cpu:reference"), 1e-5));
  });
}

/// Now and then with a very short axis beside a long one, which is transposed first.
Tensor numbers_of_any_type(Random& r, int seed) {
  DType type = r.type();
  while (type == DType::boolean || type == DType::f16) type = r.type();
  return r.tensor({type, seed % 20 == 0 ? Dims{2100, r.between(2, 5)} : r.shape(1 + r.axis(4))});
}

double rounding_of(const Tensor& x) {
  return x.type() == DType::f32 ? 2e-6 : x.type() == DType::f64 ? 1e-13 : 0;
}

TEST(Reduce, EveryTypeAndFunctionAgreesWithTheReference) {
  sweep(300, [](Random& r, int seed) {
    const Tensor x = numbers_of_any_type(r, seed);
    Reduce op{static_cast<Reduce::Function>(r.between(0, 4)), {}, r.one_in(2)};
    for (const int64_t axis : r.order(x.info().rank())) {
      if (r.one_in(2)) op.axes.push_back(axis);
    }
    const Case test{.op = op, .inputs = {x}, .tolerance = rounding_of(x), .opencl_variants = 0};
    EXPECT_THAT(check(r, test), Contains("fold"));
  });
}

TEST(CumulativeSum, SumsAndProductsOfEveryTypeHaveTheBitsOfTheReference) {
  sweep(140, [](Random& r, int seed) {
    const Tensor x = numbers_of_any_type(r, seed);
    Case test{.op = CumulativeSum{r.axis(x.info().rank()), r.one_in(2)}, .inputs = {x}};
    if (r.one_in(2)) test.order = r.order(x.info().rank());
    EXPECT_THAT(check(r, test), Contains("scan"));
  });
}

TEST(Reduce, TheErrorOfASumDoesNotGrowWithItsLength) {
  const Tensor tenths = compute(Fill{{.shape = {2, 1 << 20}}, 0.1}, {});
  for (const Tensor& x : {tenths, tenths.reshape({-1, 2}).transpose({1, 0})}) {
    EXPECT_THAT(compute(Reduce{.axes = {1}}, {x}).to_vector<float>(), Each(FloatNear(0.1F, 5e-7F)));
  }
}

TEST(Reduce, TakesProductsAndTheMinAndMaxOfBool) {
  using enum Reduce::Function;
  EXPECT_THAT(compute(Reduce{product, {3}}, {row({2, -3, 4})}).to_vector<float>(),
              ElementsAre(-24));
  const Tensor flags = Tensor::from<bool>({2, 2}, {true, false, true, true});
  EXPECT_THAT(compute(Reduce{min, {1}}, {flags}).to_vector<bool>(), ElementsAre(false, true));
  const Tensor none = flags.slice(1, 0, 0);
  EXPECT_THAT(compute(Reduce{min, {1}}, {none}).to_vector<bool>(), Each(true));
  EXPECT_THAT(compute(Reduce{max, {1}}, {none}).to_vector<bool>(), Each(false));
}

TEST(CumulativeSum, RunsAlongOneAxis) {
  const Tensor x = Tensor::from<int32_t>({3, 2}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(compute(CumulativeSum{0}, {x}).to_vector<int32_t>(), ElementsAre(1, 2, 4, 6, 9, 12));
}

TEST(Reduce, OfNothingIsTheNeutralElement) {
  const Tensor empty({.shape = {1, 0}});
  EXPECT_THAT(compute(Reduce{Reduce::Function::sum, {1}}, {empty}).to_vector<float>(),
              ElementsAre(0));
  EXPECT_THAT(compute(Reduce{Reduce::Function::max, {1}}, {empty}).to_vector<float>(),
              ElementsAre(-INFINITY));
  EXPECT_THAT(compute(Reduce{Reduce::Function::product, {1}}, {empty}).to_vector<float>(),
              ElementsAre(1));
}

TEST(Softmax, AnyAxisAgreesWithTheReference) {
  sweep(100, [](Random& r, int /*seed*/) {
    const Dims shape = r.shape(1 + r.axis(4));
    EXPECT_THAT(check(r, {Softmax{r.axis(shape.size())}, {with_a_nan(r, r.floats(shape))}, 3e-7}),
                ran("rows"));
  });
}

TEST(Softmax, ItsLogarithmAndItsColumnsAgreeWithTheReference) {
  sweep(60, [](Random& r, int seed) {
    const Tensor x = r.floats({r.between(2, 20), seed % 12 == 0 ? 1100 : 2 + seed});
    const Softmax op{r.one_in(4) ? 1 : 0, seed % 2 == 0};
    const Algorithms seen = check(r, {op, {with_a_nan(r, x)}, 4e-7});
    EXPECT_THAT(seen, ran("rows"));
    if (op.axis == 0) {
      EXPECT_THAT(seen, Contains("columns"));
    }
  });
}

TEST(Softmax, ItsLogarithmStaysFiniteWhereItUnderflows) {
  for (const std::string& device : all_devices()) {
    EXPECT_THAT(compute(Softmax{-1, true}, {row({0, -1000, -INFINITY})}, device).to_vector<float>(),
                ElementsAre(0, -1000, -INFINITY));
  }
}

TEST(Softmax, CopesWithLargeAndMaskedValues) {
  for (const std::string& device : all_devices()) {
    EXPECT_THAT(compute(Softmax{}, {row({1e4, -INFINITY, 1e4, -1e4})}, device).to_vector<float>(),
                ElementsAre(0.5, 0, 0.5, 0));
    EXPECT_THAT(compute(Softmax{}, {row({-1e4, -1e4})}, device).to_vector<float>(),
                ElementsAre(0.5, 0.5));
  }
}

TEST(Normalization, EachAgreesWithTheReference) {
  sweep(80, [](Random& r, int seed) {
    const Dims shape = seed % 10 == 0 ? Dims{2, 5, 23 + 2 * seed, 31} : r.shape(2 + r.axis(3));
    const Tensor x = r.floats(shape);
    const Dims channels{shape[1]};
    const Case batch{BatchNorm{1e-3F, r.activation()},
                     {x, r.floats(channels), r.floats(channels), r.floats(channels),
                      r.positive_floats(channels)},
                     1e-6};
    EXPECT_THAT(check(r, batch), ran("elementwise"));
    const Case instance{
        InstanceNorm{1e-2F, r.activation()}, {x, r.floats(channels), r.floats(channels)}, 2e-6};
    EXPECT_THAT(check(r, instance), ran("moments"));

    const int axis = r.axis(shape.size());
    const Dims normalized(std::span(shape.begin() + axis, shape.end()));
    Case layer{LayerNorm{axis, 1e-2F}, {x, r.floats(normalized)}, 2e-6};
    if (r.one_in(2)) layer.inputs.push_back(r.floats(normalized));
    EXPECT_THAT(check(r, layer), ran("rows"));
  });
}

TEST(Normalization, TheErrorOfSoftmaxAndLayerNormDoesNotGrowWithTheRow) {
  // The row repeats a short one, so its results are those of that, repeated.
  constexpr int64_t repeats = 3 << 19;
  const auto repeated = [](const Tensor& x) { return compute(Expand{{repeats, 4}}, {x}); };
  const auto long_row = [&](const Tensor& x) { return repeated(x).reshape({-1}); };
  const auto last_four = [](const Tensor& x) { return x.slice(0, -4, INT64_MAX); };
  const Tensor x = Tensor::from<float>({4}, {0.1F, 0.7F, 1.3F, 0.3F});
  const Tensor scale = Tensor::from<float>({4}, {1, -2, 3, 0.5F});
  const Tensor times = Tensor::from<float>({}, {repeats});
  const std::vector<Tensor> rows{long_row(x), long_row(scale), long_row(x)};
  for (const std::string& device : cpu_variants()) {
    if (device == "cpu:reference") continue;
    SCOPED_TRACE(device);
    const Tensor shares = last_four(compute(Softmax{}, {rows[0]}, device));
    EXPECT_TRUE(agrees(compute(Binary{Binary::Function::multiply}, {shares, times}),
                       compute(Softmax{}, {x}), 2e-6));
    const Tensor logarithms = last_four(compute(Softmax{-1, true}, {rows[0]}, device));
    EXPECT_TRUE(agrees(logarithms, compute(Unary{Unary::Function::log}, {shares}), 2e-7));
    EXPECT_TRUE(agrees(last_four(compute(LayerNorm{}, rows, device)),
                       compute(LayerNorm{}, {x, scale, x}), 2e-6));
    EXPECT_TRUE(agrees(last_four(compute(LayerNorm{}, {rows[0], rows[1]}, device)),
                       compute(LayerNorm{}, {x, scale}), 2e-6));
  }
}

TEST(Normalization, InstancesWhoseRowsAreOneBroadcastRowAgreeWithTheReference) {
  Random r(0);
  const std::vector inputs{reference::broadcast_view(r.floats({2, 3, 1, 20}), {2, 3, 4, 20}),
                           r.floats({3}), r.floats({3})};
  for (const std::string& device : cpu_variants()) {
    EXPECT_TRUE(agrees(compute(InstanceNorm{}, inputs, device),
                       compute(InstanceNorm{}, inputs, "cpu:reference"), 2e-6))
        << device;
  }
}

TEST(Normalization, ALargeMeanDoesNotSwampTheVariance) {
  std::vector<float> values(1024);
  for (size_t i = 0; i < values.size(); ++i) values[i] = i % 2 == 0 ? 8191 : 8193;
  const Tensor x = Tensor::from({1, 1, 1024}, values);
  const Tensor one = Tensor::from<float>({1}, {1});
  EXPECT_NEAR(compute(InstanceNorm{}, {x, one, one}).to_vector<float>()[1], 2, 1e-5);
  EXPECT_NEAR(
      compute(LayerNorm{}, {x, compute(Fill{{.shape = {1024}}, 1}, {})}).to_vector<float>()[1], 1,
      1e-5);
}

}  // namespace
}  // namespace tilewise::test
