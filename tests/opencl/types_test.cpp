// The OpenCL kernels for other types than float32, and those that index or sample.
#include <cmath>

#include "core/element.h"
#include "harness/differential.h"
#include "harness/expect.h"
#include "opencl/awkward_values.h"

namespace tilewise::test {
namespace {

using testing::Contains;
using B = Binary::Function;
using U = Unary::Function;

using OpenclTypes = OnOpencl;
using OpenclSampling = OnOpencl;

constexpr DType types_with_arithmetic[] = {DType::boolean, DType::i8,  DType::u8,  DType::i16,
                                           DType::u16,     DType::i32, DType::u32, DType::i64,
                                           DType::f16,     DType::f32, DType::bf16};

/// Multiples of 1/4 up to `reach` either way, which fall on edges and between pixels.
Tensor quarters(Random& r, const Dims& shape, int64_t reach) {
  std::vector<float> values(TensorInfo{.shape = shape}.elements());
  for (float& value : values) value = static_cast<float>(r.between(-4 * reach, 4 * reach)) / 4;
  return Tensor::from(shape, values);
}

TEST_F(OpenclTypes, EveryCastFollowsTheReference) {
  Random r(0);
  for (const DType from : types_with_arithmetic) {
    Tensor x = awkward_values(from);
    for (const DType to : types_with_arithmetic) {
      // A driver need not keep the bits of a NaN, which is the last value.
      const Tensor input = is_float(to) ? x.slice(0, 0, -1) : x;
      EXPECT_THAT(check(r, {Cast{to}, {input}}), Contains("opencl typed"));
    }
    if (!is_float(from)) continue;
    for (const DType to : {DType::f16, DType::f32, DType::bf16}) {
      const Tensor nan = compute(Cast{to}, {x.slice(0, -1, INT64_MAX)}, "opencl");
      EXPECT_TRUE(std::isnan(load_as<double>(to, nan.raw_data())));
    }
  }
}

TEST_F(OpenclTypes, ACastToBfloat16RoundsOnceAndTiesToEven) {
  Random r(0);
  constexpr int64_t tie = int64_t{257} << 32;
  const Tensor integers = Tensor::from<int64_t>({4}, {tie, tie + 1, -tie - 1, 259});
  const Tensor floats = Tensor::from<float>({4}, {257, 259, 3.4e38F, 0x1.8p-133F});
  for (const Tensor& x : {integers, floats})
    EXPECT_THAT(check(r, {Cast{DType::bf16}, {x}}), Contains("opencl typed"));
}

TEST_F(OpenclTypes, ComparisonsAndIntegerArithmeticAreExact) {
  Random r(0);
  for (const DType type : types_with_arithmetic) {
    const Tensor row = awkward_values(type);
    for (int function = 0; function <= static_cast<int>(B::prelu); ++function) {
      const Binary op{static_cast<B>(function)};
      const Validation valid = validate(op, {row.info(), row.info()});
      if (!valid || is_float(valid.outputs[0].type)) continue;
      EXPECT_THAT(check(r, {op, {row.reshape({-1, 1}), row}}), Contains("opencl typed"));
    }
    if (!is_integer(type)) continue;
    for (const Unary& op :
         std::vector<Unary>{{}, Relu{}, Clip(-2.5, 300), Clip(3, 1), {U::negate}, {U::abs}}) {
      EXPECT_THAT(check(r, {op, {row}}), Contains("opencl typed"));
    }
  }
}

TEST_F(OpenclTypes, WhereBroadcastsElementsOfAnySize) {
  sweep(36, [](Random& r, int /*seed*/) {
    const Dims shape = r.shape(r.axis(4));
    const auto operand = [&](DType type) {
      Dims own = shape;
      for (int64_t& size : own) size = r.one_in(3) ? 1 : size;
      return r.tensor({type, own});
    };
    const DType type = r.type();
    EXPECT_THAT(check(r, {Where{}, {operand(DType::boolean), operand(type), operand(type)}}),
                Contains("opencl typed"));
  });
}

TEST_F(OpenclTypes, GathersTakeAnyTypeAndLayout) {
  sweep(48, [](Random& r, int seed) {
    const Tensor x = r.tensor({r.type(), r.shape(1 + r.axis(3))});
    const int axis = r.axis(x.info().rank());
    const int64_t size = x.shape()[axis];
    Dims within = x.shape();
    for (int64_t& each : within) each = r.between(1, each);
    within[axis] = r.between(1, 7);
    Case test = seed % 2 == 0 ? Case{Gather{axis}, {x, indices_below(r, size, r.shape(r.axis(3)))}}
                              : Case{GatherElements{axis}, {x, indices_below(r, size, within)}};
    if (r.one_in(2)) test.first_constant = 1;
    EXPECT_THAT(check(r, test), Contains("opencl gather"));
  });
}

TEST_F(OpenclSampling, GridSampleAgreesWithinAndBeyondTheEdges) {
  sweep(48, [](Random& r, int seed) {
    const GridSample op{r.pick({Resize::Mode::nearest, Resize::Mode::linear}),
                        static_cast<GridSample::Border>(seed % 3), r.one_in(2)};
    const Dims points{2, r.between(1, 5), r.between(1, 9), 2};
    const Tensor grid = r.one_in(3) ? r.floats(points) : quarters(r, points, 5);
    EXPECT_THAT(check(r, {op, {r.floats({2, 3, r.between(1, 6), r.between(1, 6)}), grid}, 1e-6}),
                Contains("opencl sample"));
  });
}

TEST_F(OpenclSampling, RoiAlignAgreesForBoxesOfAnySizeAndSense) {
  sweep(48, [](Random& r, int /*seed*/) {
    const RoiAlign op{.function = r.pick({Pool2d::Function::max, Pool2d::Function::average}),
                      .size = {r.pick({1, 2, 4}), r.pick({1, 2, 4})},
                      .samples = r.pick({0, 0, 1, 2}),
                      .scale = r.pick({0.5F, 1.0F}),
                      .half_pixel = r.one_in(2)};
    const Tensor x = r.floats({2, 3, r.between(1, 9), r.between(1, 9)});
    const Tensor boxes = quarters(r, {9, 4}, r.pick({10, 10, 60}));
    EXPECT_THAT(check(r, {op, {x, boxes, indices_below(r, 2, {9})}, 1e-5}),
                Contains("opencl sample"));
  });
}

}  // namespace
}  // namespace tilewise::test
