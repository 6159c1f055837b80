// GridSample, RoiAlign and CropAndResize.
#include <cmath>

#include "harness/differential.h"
#include "harness/expect.h"

namespace tilewise::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using Border = GridSample::Border;

Tensor spread_to(Random& r, const Dims& shape, float low, float high) {
  std::vector<float> values = r.floats(shape).to_vector<float>();
  for (float& value : values) value = low + (value + 1) / 2 * (high - low);
  return Tensor::from(shape, values);
}

TEST(GridSample, AnyModeBorderAndRankAgreeWithTheReference) {
  sweep(120, [](Random& r, int seed) {
    const GridSample op{static_cast<Resize::Mode>(r.between(0, 2)),
                        r.pick({Border::zeros, Border::edge, Border::reflect}), r.one_in(2)};
    const int axes = r.pick({1, 2, 2, 3});
    Dims image{r.between(1, 2), 1 + seed % 19 + (seed % 30 == 0 ? 70 : 0)};
    Dims points{image[0]};
    for (int axis = 1; axis <= axes; ++axis) {
      image.push_back(r.between(1, 6));
      points.push_back(seed % 21 == 0 && axis == axes ? 300 : r.between(1, 4));
    }
    points.push_back(axes);
    Case test{
        .op = op, .inputs = {r.floats(image), spread_to(r, points, -2, 2)}, .tolerance = 1e-6};
    if (r.one_in(3)) test.order = Dims{0, 2, 3, 1};
    test.opencl_variants = 0;
    EXPECT_THAT(check(r, test), ran("sample", false));
  });
}

TEST(GridSample, EachBorderContinuesTheInputInItsOwnWay) {
  const Tensor x = Tensor::from<float>({1, 1, 3}, {10, 20, 40});
  const Tensor grid = Tensor::from<float>({1, 4, 1}, {0.5, -1.5, 2, 4});
  const auto sampled = [&](Border border) {
    return compute(GridSample{Resize::Mode::linear, border, true}, {x, grid}).to_vector<float>();
  };
  EXPECT_THAT(sampled(Border::zeros), ElementsAre(30, 5, 0, 0));
  EXPECT_THAT(sampled(Border::edge), ElementsAre(30, 10, 40, 40));
  EXPECT_THAT(sampled(Border::reflect), ElementsAre(30, 15, 20, 20));
}

TEST(GridSample, PointsThatAreNotFiniteLieOutside) {
  const Tensor x = Tensor::from<float>({1, 1, 1, 2}, {1, 2});
  const Tensor grid = Tensor::from<float>({1, 1, 3, 2}, {NAN, 0, INFINITY, 0, 0, -1e38F});
  for (const std::string& device : cpu_variants()) {
    EXPECT_THAT(compute(GridSample{}, {x, grid}, device).to_vector<float>(), Each(0));
  }
}

TEST(RoiAlign, AnyBoxesAgreeWithTheReference) {
  sweep(60, [](Random& r, int seed) {
    const RoiAlign op{.function = r.pick({Pool2d::Function::max, Pool2d::Function::average}),
                      .size = {r.between(1, 3), r.between(1, 3)},
                      .samples = r.pick({0, 1, 2, 5}),
                      .scale = r.pick({1.0F, 0.5F}),
                      .half_pixel = r.one_in(2)};
    const Tensor x = r.floats({2, 1 + seed % 19, r.between(1, 9), r.between(1, 9)});
    const std::vector inputs{x, spread_to(r, {3, 4}, -3, 12),
                             Tensor::from<int32_t>({3}, {1, 0, -1})};
    const Case test{.op = op, .inputs = inputs, .tolerance = 2e-6, .opencl_variants = 0};
    EXPECT_THAT(check(r, test), ran("sample", false));
  });
}

TEST(RoiAlign, TheErrorOfAnAverageDoesNotGrowWithItsSamples) {
  Random r(0);
  const Tensor box = Tensor::from<float>({1, 4}, {0, 0, 2, 2});
  const Tensor image = Tensor::from<int64_t>({1}, {0});
  for (const auto& [channels, samples] : {std::pair(1, 500), std::pair(259, 65)}) {
    const Tensor x = r.positive_floats({1, channels, 2, 2});
    const RoiAlign op{.samples = samples};
    EXPECT_TRUE(
        agrees(compute(op, {x, box, image}), compute(op, {x, box, image}, "cpu:reference"), 3e-7));
  }
}

TEST(RoiAlign, MaxIsOfTheWeightedNeighbours) {
  const std::vector inputs{Tensor::from<float>({1, 1, 2, 2}, {4, 8, 12, 16}),
                           Tensor::from<float>({1, 4}, {0, 0, 2, 2}),
                           Tensor::from<int64_t>({1}, {0})};
  for (const std::string& device : cpu_variants()) {
    RoiAlign op{.samples = 1};
    EXPECT_THAT(compute(op, inputs, device).to_vector<float>(), ElementsAre(10));
    op.function = Pool2d::Function::max;
    EXPECT_THAT(compute(op, inputs, device).to_vector<float>(), ElementsAre(4));
  }
}

TEST(RoiAlign, AHugeBoxCostsNoMoreThanTheImageAndAWrongImageIsRefused) {
  const Tensor x = Tensor::from<float>({1, 1, 1, 1}, {1 << 24});
  const Tensor boxes = Tensor::from<float>(
      {3, 4}, {-2048, -2048, 2048, 2048, 0, 0, 0x1p30, 0x1p30, NAN, 0, 1e38, 1});
  for (const std::string& device : cpu_variants()) {
    const auto pooled = [&](int64_t image) {
      const Tensor images = Tensor::from<int64_t>({3}, {0, 0, image});
      return compute(RoiAlign{}, {x, boxes, images}, device).to_vector<float>();
    };
    // Along each axis, three samples of the first box lie within a pixel of the image, and two of
    // the second.
    EXPECT_THAT(pooled(0), ElementsAre(9, 0x4p-36, testing::FloatNear(0, 1e-4)));
    EXPECT_THAT([&] { pooled(1); }, fails_with("the index 1 is out of range"));
  }
}

TEST(CropAndResize, AnyBoxesAgreeWithTheReference) {
  sweep(40, [](Random& r, int seed) {
    const CropAndResize op{.size = {1 + seed % 20, r.between(1, 5)},
                           .mode = r.pick({Resize::Mode::nearest, Resize::Mode::linear}),
                           .outside_value = -7};
    const DType type = r.pick({DType::u8, DType::i16, DType::u16, DType::f32});
    const Tensor x = r.tensor({type, {2, r.between(1, 5), r.between(1, 9), r.between(1, 9)}});
    const Tensor boxes = spread_to(r, {3, 4}, -0.2F, 1.2F);
    if (r.one_in(3)) boxes.data<float>()[r.between(0, 11)] = r.pick({NAN, INFINITY, -1e38F, 1e30F});
    const Case test{op,
                    {x, boxes, Tensor::from<int32_t>({3}, {1, 0, -1})},
                    op.mode == Resize::Mode::nearest ? 0 : 1e-6};
    EXPECT_THAT(check(r, test), ran("sample"));
  });
}

TEST(CropAndResize, ABoxThatEndsAtTheEdgeStaysInsideAndAWrongImageIsRefused) {
  const Tensor x = compute(Fill{{DType::u8, {1, 1, 1, 32}}, int64_t{8}}, {});
  const Tensor boxes = Tensor::from<float>({3, 4}, {0, 0, 1, 1, 0, 1, 1, 0, 0, 0.1F, 1, 1});
  for (const std::string& device : all_devices()) {
    const auto cropped = [&](int64_t width, int64_t image) {
      const Tensor images = Tensor::from<int64_t>({3}, {0, 0, image});
      const CropAndResize op{.size = {1, width}, .mode = Resize::Mode::nearest};
      return compute(op, {x, boxes, images}, device).to_vector<float>();
    };
    for (int64_t width = 1; width < 32; ++width) EXPECT_THAT(cropped(width, 0), Each(8));
    EXPECT_THAT([&] { cropped(2, 1); }, fails_with("the index 1 is out of range"));
  }
}

}  // namespace
}  // namespace tilewise::test
