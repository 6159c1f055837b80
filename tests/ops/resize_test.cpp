#include <cmath>
#include <limits>

#include "harness/differential.h"
#include "harness/expect.h"

namespace tilewise::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;
using enum Resize::Mode;
using enum Resize::Coordinates;
using enum Resize::Rounding;

constexpr float infinity = std::numeric_limits<float>::infinity();

Resize random_resize(Random& r, const Dims& shape) {
  Resize op{.mode = static_cast<Resize::Mode>(r.between(0, 2)),
            .coordinates = static_cast<Resize::Coordinates>(r.between(0, 6)),
            .rounding = static_cast<Resize::Rounding>(r.between(0, 3)),
            .exclude_outside = r.one_in(2),
            .cubic_coefficient = r.pick({-0.75, -0.5})};
  op.antialias = op.mode != nearest && r.one_in(2);
  const bool by_scale = r.one_in(2);
  for (int axis = r.axis(shape.size()); axis < shape.size(); ++axis) {
    const bool keeps = r.one_in(3);
    if (by_scale) {
      op.scale.push_back(keeps ? 1 : r.pick({0.4F, 0.75F, 1.1F, 1.5F, 2.0F}));
    } else {
      op.size.push_back(keeps ? shape[axis] : r.between(1, 9));
    }
    if (op.coordinates == crop) {
      op.regions.push_back({r.pick({0.0, 0.3, -0.2, 1.0}), r.pick({1.0, 0.6, 1.3, 0.0})});
      op.outside_value = 7;
    }
  }
  return op;
}

double tolerance_of(const Resize& op) { return op.mode == nearest ? 0 : 2e-6; }

TEST(Resize, AnyModeRankAndLayoutAgreesWithTheReference) {
  Algorithms seen;
  sweep(500, [&](Random& r, int /*seed*/) {
    const Tensor x = r.floats(r.shape(1 + r.axis(5)));
    const Resize op = random_resize(r, x.shape());
    if (validate(op, {x.info()}).outputs.at(0).elements() == 0) return;
    if (r.one_in(3)) x.data<float>()[r.between(0, x.info().elements() - 1)] = NAN;
    seen.merge(check(r, {op, {x}, tolerance_of(op)}));
  });
  EXPECT_THAT(seen, AllOf(ran("separable"), Contains("nearest")));
}

TEST(Resize, IntegersAndDoublesHaveTheValuesOfTheReference) {
  Algorithms seen;
  sweep(300, [&](Random& r, int seed) {
    const Tensor x = r.tensor({r.type(), seed % 10 == 0 ? Dims{2, 9, 70} : r.shape(1 + r.axis(4))});
    Resize op = random_resize(r, x.shape());
    if (x.type() == DType::boolean) op.outside_value.reset();
    const Validation valid = validate(op, {x.info()});
    if (!valid || valid.outputs[0].elements() == 0 || x.type() == DType::f32) return;
    Case test{.op = op, .inputs = {x}, .opencl_variants = 0};
    if (r.one_in(2)) test.order = r.order(x.info().rank());
    seen.merge(check(r, test));
  });
  EXPECT_THAT(seen, testing::IsSupersetOf({"separable", "nearest"}));
}

TEST(Resize, RepeatedSmallPixelsOfAnyTypeAreCopiedExactly) {
  sweep(72, [](Random& r, int seed) {
    const Tensor x = r.tensor({r.type(), {r.between(1, 3), 3 + seed, r.between(1, 4)}});
    const Resize op{.scale = {2, r.pick({1.3F, 2.0F, 3.0F, 8.0F}), 1}};
    const Case test{.op = op, .inputs = {x}, .order = Dims{0, 1, 2}, .opencl_variants = 0};
    EXPECT_THAT(check(r, test), Contains("nearest"));
  });
}

TEST(Resize, ImagesOfSeveralTilesAgreeWithTheReference) {
  sweep(12, [](Random& r, int seed) {
    const Resize op{.scale = {2, 2}, .mode = static_cast<Resize::Mode>(seed % 3)};
    const bool planar = seed % 2 == 0;
    const Tensor x = r.floats(planar ? Dims{1, 1, 19, 1030} : Dims{1, 67, 19, 17});
    Case test{op, {x}, tolerance_of(op)};
    if (seed < 6) test.order = planar ? Dims{0, 1, 2, 3} : Dims{0, 2, 3, 1};
    check(r, test);
  });
}

template <typename T = float>
std::vector<T> resized(const Resize& op, const std::vector<T>& values) {
  return compute(op, {Tensor::from({std::ssize(values)}, values)}).template to_vector<T>();
}

TEST(Resize, EachKindOfCoordinatesGivesKnownPositions) {
  const auto positions = [](Resize::Coordinates coordinates, float scale) {
    return resized({.scale = {scale}, .mode = linear, .coordinates = coordinates}, {0, 1, 2, 3, 4});
  };
  EXPECT_THAT(positions(half_pixel, 0.5), ElementsAre(0.5, 2.5));
  EXPECT_THAT(positions(half_pixel_symmetric, 0.5), ElementsAre(1, 3));
  EXPECT_THAT(positions(tf_half_pixel, 0.5), ElementsAre(1, 3));
  EXPECT_THAT(positions(asymmetric, 0.5), ElementsAre(0, 2));
  EXPECT_THAT(positions(align_corners, 0.5), ElementsAre(0, 4));
  EXPECT_THAT(positions(half_pixel, 0.25), ElementsAre(1.5));
  EXPECT_THAT(positions(pytorch_half_pixel, 0.25), ElementsAre(0));
  EXPECT_THAT(positions(crop, 0.25), ElementsAre(2));
}

TEST(Resize, EachRoundingGivesKnownIndices) {
  const auto indices = [](Resize::Rounding rounding) {
    return resized({.size = {5}, .coordinates = align_corners, .rounding = rounding}, {0, 1});
  };
  EXPECT_THAT(indices(half_down), ElementsAre(0, 0, 0, 1, 1));
  EXPECT_THAT(indices(half_up), ElementsAre(0, 0, 1, 1, 1));
  EXPECT_THAT(indices(down), ElementsAre(0, 0, 0, 0, 1));
  EXPECT_THAT(indices(up), ElementsAre(0, 1, 1, 1, 1));
}

TEST(Resize, AScaleIsTheFractionThatItStandsFor) {
  const Resize third{.scale = {1.0F / 3}, .coordinates = asymmetric, .rounding = down};
  EXPECT_THAT(resized(third, {0, 1, 2, 3, 4, 5, 6}), ElementsAre(0, 3));
  EXPECT_EQ(validate(Resize{.scale = {0.7F}}, {{.shape = {10}}}).outputs.at(0).shape, Dims{7});
}

TEST(Resize, FiltersGiveKnownWeights) {
  EXPECT_THAT(resized({.size = {2}, .mode = cubic}, {32, 0, 0, 0}), ElementsAre(16, 0));
  Resize op{.size = {2}, .mode = linear, .antialias = true};
  EXPECT_THAT(resized(op, {0, 0, 56, 0}), ElementsAre(7, 21));
  op.exclude_outside = true;
  EXPECT_THAT(resized<double>(op, {0, 0, 56, 0}), ElementsAre(8, 24));
}

TEST(Resize, ARegionMayRunBackwardsAndBeyondTheInput) {
  const Resize op{.size = {4},
                  .mode = linear,
                  .coordinates = crop,
                  .regions = {{1.25, 0.5}},
                  .outside_value = 9};
  EXPECT_THAT(resized(op, {0, 2, 4}), ElementsAre(9, 4, 3, 2));
}

TEST(Resize, AnInputWithNoWeightBringsInNoNanOrInfinity) {
  Resize op{.size = {5}, .mode = linear, .coordinates = align_corners};
  EXPECT_THAT(resized(op, {1, infinity, 3}), ElementsAre(1, infinity, infinity, infinity, 3));
  op.mode = cubic;
  EXPECT_THAT(resized(op, {1, NAN, 3}), ElementsAre(1, IsNan(), IsNan(), IsNan(), 3));
}

TEST(Resize, NearestCopiesTheBitsOfAnyType) {
  Random r(0);
  for (const DType type : all_types) {
    const Tensor x = r.tensor({type, {3, 5}});
    EXPECT_TRUE(agrees(compute(Resize{.scale = {2}}, {x}).slice(1, 1, 10, 2), x, 0));
  }
  const Tensor delicate = Tensor::from<float>({3}, {-0.0F, 1e-42F, -infinity});
  EXPECT_TRUE(agrees(compute(Resize{.scale = {2}}, {delicate}).slice(0, 0, 6, 2), delicate, 0));
}

TEST(Resize, IntegersRoundToEvenAndSaturate) {
  EXPECT_THAT(resized<uint8_t>({.size = {2}, .mode = linear}, {0, 1, 1, 2}), ElementsAre(0, 2));
  EXPECT_THAT(resized<uint8_t>({.size = {1}, .mode = cubic}, {0, 255, 255, 0}), ElementsAre(255));
  EXPECT_THAT(resized<uint8_t>({.size = {1}, .mode = cubic}, {255, 0, 0, 255}), ElementsAre(0));
}

TEST(Resize, ARefusalNamesItsCause) {
  const auto refusal = [](const Resize& op, const TensorInfo& x = {.shape = {2, 3}}) {
    return validate(op, {x}).error;
  };
  EXPECT_THAT(refusal({}), HasSubstr("a size or a scale"));
  EXPECT_THAT(refusal({.size = {1, 2, 3}}), HasSubstr("lists 3 axes"));
  EXPECT_THAT(refusal({.size = {-1}}), HasSubstr("negative"));
  EXPECT_THAT(refusal({.scale = {NAN}}), HasSubstr("positive and finite"));
  EXPECT_THAT(refusal({.scale = {1e30F}}), HasSubstr("too large"));
  EXPECT_THAT(refusal({.size = {1 << 30}}), HasSubstr("weights, but the limit is"));
  EXPECT_THAT(refusal({.size = {1}, .scale = {1e-30F}, .mode = linear, .antialias = true}),
              HasSubstr("weights, but the limit is"));
  EXPECT_THAT(refusal({.size = {2}, .antialias = true}), HasSubstr("antialias"));
  EXPECT_THAT(refusal({.size = {2}, .regions = {{0, 1}}}), HasSubstr("only the crop"));
  EXPECT_THAT(refusal({.size = {2}, .coordinates = crop, .regions = {{0, NAN}}}),
              HasSubstr("out of range"));
  EXPECT_THAT(refusal({.size = {2}}, {.shape = {0}}), HasSubstr("no elements"));
  EXPECT_THAT(refusal({.size = {2}, .mode = linear}, {DType::boolean, {3}}), HasSubstr("bool"));
  EXPECT_EQ(refusal({.size = {4}}, {.shape = {0, 3}}), "");
}

}  // namespace
}  // namespace tilewise::test
