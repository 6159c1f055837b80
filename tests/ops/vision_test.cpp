// The image operators. tests/python/api/test_vision.py holds them to OpenCV.
#include <cmath>

#include "harness/differential.h"
#include "harness/expect.h"

namespace tilewise::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::IsNan;
using vision::Interpolation;
using vision::Neighborhood;
using vision::NonlinearFilter;

const vision::Border grey_border{vision::Border::Mode::constant, 7};

/// Successive seeds take every width up to a few vectors of bytes.
Tensor random_image(Random& r, int seed, DType integer = DType::u8) {
  Dims shape{r.between(1, 7), 1 + seed * 5 % 139};
  if (r.one_in(2)) shape.push_back(r.between(1, 5));
  return r.tensor({r.pick({integer, DType::f32}), shape});
}

vision::Border random_border(Random& r) { return r.one_in(2) ? grey_border : vision::Border{}; }

/// Bytes must come out exactly.
double for_floats(const Tensor& image, double tolerance) {
  return image.type() == DType::f32 ? tolerance : 0;
}

/// Smooth waves, moved by (dx, dy).
Tensor waves(DType type, const Dims& shape, float dx, float dy) {
  std::vector<float> values;
  for (int y = 0; y < shape[0]; ++y) {
    for (int i = 0; i < shape[1] * shape[2]; ++i) {
      const int64_t x = i / shape[2] + i % shape[2];  // each channel is a pixel further on
      const float u = static_cast<float>(x) - dx;
      const float v = static_cast<float>(y) - dy;
      values.push_back(128 + 60 * std::sin(0.21F * u + 0.05F * v) +
                       60 * std::cos(0.17F * v - 0.07F * u));
    }
  }
  return compute(Cast{type}, {Tensor::from(shape, values)});
}

TEST(VisionWarp, AnyMatrixGivesTheBitsOfTheReference) {
  sweep(100, [](Random& r, int seed) {
    Dims shape{r.between(1, 12), r.between(1, 80)};
    if (r.one_in(2)) shape.push_back(r.between(1, 5));
    const Tensor image = r.tensor({r.pick({DType::u8, DType::f32}), shape});
    const std::vector<float> n = r.floats({8}).to_vector<float>();
    const std::vector<float> matrix{0.7F + n[0] / 2, n[1],      9 * n[2], n[3] / 9, 1 + n[4],
                                    3 * n[5],        n[6] / 99, n[7] / 5, 1};
    const vision::Warp op{Size2d{r.between(1, 6), 1 + seed},
                          r.pick({Interpolation::nearest, Interpolation::linear}),
                          random_border(r)};
    EXPECT_THAT(check(r, {op, {image, Tensor::from({3, 3}, matrix).slice(0, 0, r.between(2, 3))}}),
                ran("image"));
  });
}

// Both ends of such a row are harmless, but its middle is where a wide read would leave the image.
TEST(VisionWarp, ARowMayPassThroughTheLastPixel) {
  sweep(40, [](Random& r, int /*seed*/) {
    const Tensor image = r.tensor({r.pick({DType::u8, DType::f32}), {30, 30, r.between(1, 5)}});
    const float step = r.pick({-0.25F, 0.25F, -1.0F, 1e37F});
    const Tensor matrix =
        Tensor::from<float>({2, 3}, {step, 0, 29 - 20 * step, -step, 0, 29 + 20 * step});
    const vision::Warp op{Size2d{1, r.between(40, 140)},
                          r.pick({Interpolation::nearest, Interpolation::linear}),
                          random_border(r)};
    EXPECT_THAT(check(r, {op, {image, matrix}}), ran("image"));
  });
}

TEST(VisionWarp, TheIdentityKeepsEveryPixelOfALongRow) {
  Random r(0);
  const Tensor identity = Tensor::from<float>({2, 3}, {1, 0, 0, 0, 1, 0});
  for (const int64_t channels : {1, 2, 3, 5}) {
    const Tensor bytes = r.tensor({DType::u8, {3, 300, channels}});
    const Tensor floats = r.floats(bytes.shape());
    floats.data<float>()[400] = NAN;
    for (const Tensor& image : {bytes, floats}) {
      const vision::Warp op{.border = random_border(r)};
      EXPECT_TRUE(agrees(compute(op, {image, identity}), image, 0));
      check(r, {op, {image, identity}, for_floats(image, 1e-30)});
    }
  }
}

TEST(VisionWarp, BytesOfTheLastRowRoundAsIfThereWereNoOther) {
  // The step above a half is too fine to survive a sum with the row above.
  const Tensor place = Tensor::from<float>({2, 3}, {0, 0, 0.5000001F, 0, 0, 1});
  for (const int64_t channels : {1, 3}) {
    std::vector<uint8_t> pixels(16 * channels, 1);
    std::fill_n(pixels.begin(), 8 * channels, 200);
    std::fill_n(pixels.begin() + 8 * channels, channels, 0);
    const Tensor image = Tensor::from({2, 8, channels}, pixels);
    for (const std::string& device : all_devices()) {
      const Tensor warped = compute(vision::Warp{Size2d{1, 40}}, {image, place}, device);
      EXPECT_THAT(warped.to_vector<uint8_t>(), Each(1)) << device;
    }
  }
}

TEST(VisionWarp, AnInfinityThatHasNoWeightStaysOutOfItsNeighbours) {
  Random r(0);
  const Tensor shift = Tensor::from<float>({2, 3}, {1, 0, 1, 0, 1, 1});
  for (const int64_t channels : {1, 3}) {
    const Tensor image = r.floats({4, 40, channels});
    image.data<float>()[(2 * 40 + 20) * channels] = INFINITY;
    image.data<float>()[(3 * 40 + 39) * channels] = -INFINITY;
    for (const std::string& device : all_devices()) {
      const Tensor moved = compute(vision::Warp{.size = Size2d{3, 39}}, {image, shift}, device);
      EXPECT_TRUE(agrees(moved, image.slice(0, 1, 4).slice(1, 1, 40), 0)) << device;
    }
  }
}

TEST(VisionWarp, AnInfinityThatHasWeightGivesThatInfinity) {
  const Tensor shift = Tensor::from<float>({2, 3}, {1, 0, 0.5, 0, 1, 0.25});
  for (const int64_t channels : {1, 3}) {
    const Tensor image = compute(Fill{{.shape = {4, 40, channels}}, -HUGE_VAL}, {});
    for (const std::string& device : all_devices()) {
      const Tensor moved = compute(vision::Warp{.border = grey_border}, {image, shift}, device);
      EXPECT_THAT(moved.to_vector<float>(), Each(-INFINITY)) << device;
    }
  }
}

TEST(VisionWarp, PlacesThatAreNotFiniteLieOutside) {
  const Tensor image = Tensor::from<uint8_t>({2, 2}, {1, 2, 3, 4});
  for (const std::string& device : all_devices()) {
    const auto warped = [&](float x, float y, float divisor, const vision::Border& border) {
      const Tensor matrix = Tensor::from<float>({3, 3}, {0, 0, x, 0, 0, y, 0, 0, divisor});
      return compute(vision::Warp{.size = Size2d{1, 40}, .border = border}, {image, matrix}, device)
          .to_vector<uint8_t>();
    };
    EXPECT_THAT(warped(NAN, 0, 1, grey_border), Each(7));
    EXPECT_THAT(warped(1, 1, 0, grey_border), Each(7));
    EXPECT_THAT(warped(0, 0, 0, {}), Each(1));
    EXPECT_THAT(warped(3e38F, -INFINITY, 1, {}), Each(2));
  }
}

Neighborhood random_neighborhood(Random& r) {
  Neighborhood box{{r.between(1, 6), r.between(1, 6)}};
  Neighborhood mask = box;
  for (int i = 0; i < box.size.height * box.size.width; ++i)
    mask.mask.push_back(i == 0 || r.one_in(2));
  return r.pick({Neighborhood{}, Neighborhood{{5, 5}}, Neighborhood::cross(r.pick({3, 5, 13})),
                 Neighborhood::disk(5), box, mask});
}

TEST(VisionFilter, AnyNeighbourhoodGivesTheBitsOfTheReference) {
  using enum NonlinearFilter::Function;
  sweep(139, [](Random& r, int seed) {
    const NonlinearFilter op{r.pick({median, median, min, max, keep_maxima}),
                             random_neighborhood(r), random_border(r)};
    Case test{op, {random_image(r, seed)}};
    if (test.inputs[0].type() == DType::f32 && r.one_in(3)) {
      for (const float special : {NAN, INFINITY, -INFINITY}) {
        test.inputs[0].data<float>()[r.between(0, test.inputs[0].info().elements() - 1)] = special;
      }
      test.tolerance = 1e-30;  // any NaN will do
    }
    EXPECT_THAT(check(r, test), ran("image"));
  });
}

// A network of minima and maxima that is right on zeros and ones is right on any values. The order
// within a column is soon sorted away, so only each column's count of ones matters.
TEST(VisionFilter, MediansOfSquaresAreRightForEveryCountOfOnesInEachColumn) {
  Random r(0);
  for (const int64_t side : {3, 5}) {
    const auto squares = static_cast<int64_t>(std::lround(std::pow(side + 1, side)));
    const Tensor image = r.tensor({DType::u8, {side, squares * side}});
    for (int64_t square = 0; square < squares; ++square) {
      for (int64_t x = 0, counts = square; x < side; ++x, counts /= side + 1) {
        for (int64_t y = 0; y < side; ++y) {
          image.data<uint8_t>()[(y * squares + square) * side + x] =
              y < counts % (side + 1) ? 1 : 0;
        }
      }
    }
    const NonlinearFilter median{.neighborhood = {{side, side}}};
    EXPECT_THAT(check(r, {median, {image}}), ran("image"));
  }
}

TEST(VisionFilter, MediansOfMoreBytesThanALaneCountsAreExact) {
  Random r(0);
  const Tensor image = r.tensor({DType::u8, {9, 21, 2}});
  for (const Neighborhood& cells : {Neighborhood{{15, 17}}, Neighborhood{{16, 16}},
                                    Neighborhood{{255, 3}}, Neighborhood::disk(21)}) {
    EXPECT_THAT(check(r, {NonlinearFilter{.neighborhood = cells}, {image}}), ran("image"));
  }
}

TEST(VisionGradient, GradientsAndPyramidsAgreeWithTheReference) {
  using enum vision::Gradient::Filter;
  sweep(70, [](Random& r, int seed) {
    const Tensor image = random_image(r, seed);
    const double tolerance = for_floats(image, 5e-7);
    EXPECT_THAT(
        check(r, {vision::Gradient{r.pick({sobel, scharr}), random_border(r)}, {image}, tolerance}),
        ran("image"));
    EXPECT_THAT(check(r, {vision::PyramidDown{random_border(r)}, {image}, tolerance}),
                ran("image"));
  });
}

TEST(VisionGradient, TheMagnitudeIsRightWhereItsSquareIsOutOfRange) {
  const auto times_each_power = [](float factor) {
    std::vector<float> values;
    for (int exponent = -149; exponent <= 125; ++exponent)
      values.push_back(std::ldexp(factor, exponent));
    return Tensor::from({1, std::ssize(values)}, values);
  };
  for (const std::string& device : all_devices()) {
    const Tensor lengths =
        compute(vision::Polar{}, {times_each_power(3), times_each_power(-4)}, device);
    EXPECT_TRUE(agrees(lengths, times_each_power(5), 0)) << device;
  }
}

TEST(VisionGradient, ThePolarFormAgreesWithTheReferenceOnSpecialValuesToo) {
  using enum vision::Polar::Function;
  sweep(40, [](Random& r, int seed) {
    const Tensor dx = random_image(r, seed, DType::i16);
    EXPECT_THAT(
        check(r, {vision::Polar{r.pick({magnitude, phase})}, {dx, r.tensor(dx.info())}, 3e-7}),
        ran("image"));
  });
  Random r(0);
  const Tensor values = Tensor::from<float>({1, 7}, {0, -0.0F, 1, -1, INFINITY, -INFINITY, NAN});
  const Tensor dx = compute(Expand{{7, 7}}, {values});
  for (const auto function : {magnitude, phase}) {
    check(r, {vision::Polar{function}, {dx, dx.transpose({1, 0})}, 3e-7});
  }
}

TEST(VisionStatistics, AgreeWithTheReference) {
  sweep(70, [](Random& r, int seed) {
    // Now and then, several bands of rows and several work-groups.
    const Tensor image = seed % 35 == 7 ? r.tensor({seed == 7 ? DType::u8 : DType::f32, {300, 451}})
                                        : random_image(r, seed);
    if (image.type() == DType::f32 && r.one_in(3)) {
      for (int i = 0; i < 2; ++i) {
        image.data<float>()[r.between(0, image.info().elements() - 1)] =
            r.pick({NAN, INFINITY, -INFINITY});
      }
    }
    EXPECT_THAT(check(r, {vision::MeanAndDeviation{}, {image}, 1e-6}), ran("image"));
    EXPECT_THAT(check(r, {vision::Extrema{}, {image}}), ran("image"));
    const vision::ExtremaLocations locations{r.pick({0, 1, 3, 700})};
    EXPECT_THAT(check(r, {locations, {image}}), ran("image"));
  });
}

TEST(VisionStatistics, NoSumOverflowsOrCancels) {
  const Tensor white = compute(Fill{{DType::u8, {2, 1 << 16, 4}}, int64_t{255}}, {});
  const Tensor far = Tensor::from<float>({2, 2}, {1e7F, 1e7F + 2, 1e7F + 2, 1e7F});
  for (const std::string& device : all_devices()) {
    EXPECT_THAT(compute(vision::MeanAndDeviation{}, {white}, device).to_vector<float>(),
                ElementsAre(255, 255, 255, 255, 0, 0, 0, 0));
    EXPECT_THAT(compute(vision::MeanAndDeviation{}, {far}, device).to_vector<float>(),
                ElementsAre(1e7F + 1, 1));
  }
}

TEST(VisionStatistics, AFarFirstPixelCostsTheMeanNoDigits) {
  Random r(0);
  const Tensor image = r.positive_floats({300, 300});
  image.data<float>()[0] = 1e5F;
  const Tensor expected = compute(vision::MeanAndDeviation{}, {image}, "cpu:reference");
  for (const std::string& device : all_devices()) {
    const Tensor moments = compute(vision::MeanAndDeviation{}, {image}, device);
    EXPECT_TRUE(agrees(moments.slice(0, 0, 1), expected.slice(0, 0, 1), 1e-6)) << device;
  }
}

TEST(VisionFlow, AnyWindowAndPyramidAgreeWithTheReference) {
  sweep(15, [](Random& r, int seed) {
    const DType type = r.pick({DType::u8, DType::f32});
    const Dims shape{r.between(30, 50), r.between(30, 70), r.pick({1, 1, 3})};
    const vision::OpticalFlow op{
        .window = 7 + 2 * (seed % 8), .levels = r.between(1, 4), .iterations = 4, .epsilon = 0};
    const Tensor points = Tensor::from<float>(
        {4, 2}, {15.3F, 14.8F, 2, 3.5F, static_cast<float>(shape[1] - 4), 20, -3, 9});
    EXPECT_THAT(
        check(r, {op, {waves(type, shape, 0, 0), waves(type, shape, 0.8F, -0.4F), points}, 2e-5}),
        ran("image"));
  });
}

TEST(VisionFlow, APointIsFoundOrElseNotANumber) {
  const Dims shape{60, 80, 1};
  const Tensor before = waves(DType::u8, shape, 0, 0);
  const Tensor after = waves(DType::u8, shape, 3.25F, -2.5F);
  const Tensor flat = compute(Fill{before.info()}, {});
  const Tensor dot = before.slice(0, 0, 1).slice(1, 0, 1);
  const Tensor points = Tensor::from<float>({5, 2}, {40, 30, 0, -0.6F, NAN, 1, 1, 1e30F, 78, 30});
  for (const std::string& device : all_devices()) {
    const auto ends = [&](const Tensor& previous, const Tensor& next) {
      return compute(vision::OpticalFlow{.levels = INT64_MAX}, {previous, next, points}, device);
    };
    const Tensor moved = ends(before, after);
    EXPECT_THAT(moved.slice(0, 0, 1).to_vector<float>(),
                ElementsAre(FloatNear(43.25F, 0.02F), FloatNear(27.5F, 0.02F)));
    EXPECT_THAT(moved.slice(0, 1, 5).to_vector<float>(), Each(IsNan()));
    EXPECT_THAT(ends(flat, flat).to_vector<float>(), Each(IsNan()));
    EXPECT_THAT(ends(dot, dot).to_vector<float>(), Each(IsNan()));
  }
}

TEST(VisionPreprocess, AnySizesAndChannelsAgreeWithTheReference) {
  sweep(60, [](Random& r, int /*seed*/) {
    const int channels = static_cast<int>(r.between(1, 4));
    const Size2d size{r.between(1, 9), r.between(1, 20)};
    vision::Preprocess op{
        .size = size,
        .resized = Size2d{size.height + r.between(0, 3), size.width + r.between(0, 9)},
        .interpolation =
            r.pick({Interpolation::nearest, Interpolation::linear, Interpolation::cubic}),
        .antialias = r.one_in(2),
        .channels_last = r.one_in(2)};
    if (r.one_in(2)) {
      op.channels = {channels - 1, r.axis(channels), 0};
      op.grey = r.one_in(3);
      op.mean = op.grey ? std::vector{0.5F} : std::vector{0.4F, 0.5F, 0.6F};
      op.deviation = {0.25F};
    }
    const Tensor image = r.tensor({DType::u8, {r.between(1, 30), r.between(1, 50), channels}});
    EXPECT_THAT(check(r, {op, {image}, 1e-6}), ran("image"));
  });
}

TEST(VisionPreprocess, AnyYuvFrameAgreesWithTheReference) {
  using enum vision::PixelFormat;
  using enum vision::YuvEncoding::Matrix;
  sweep(72, [](Random& r, int seed) {
    const Size2d size{r.between(1, 9), r.between(1, 20)};
    const vision::Preprocess op{
        .size = size,
        .resized = Size2d{size.height + r.between(0, 3), size.width + r.between(0, 9)},
        .interpolation = static_cast<Interpolation>(r.between(0, 2)),
        .antialias = r.one_in(2),
        .channels = {2, 1, 0},
        .format = r.pick({nv12, nv21, yuyv}),
        .encoding = {r.pick({bt601, bt709}), r.one_in(2)}};
    const int64_t half_height = r.between(1, 9);
    const int64_t pairs = 1 + seed % 36;
    const auto bytes = [&](const Dims& shape) { return r.tensor({DType::u8, shape}); };
    std::vector frame{bytes({3 * half_height, 2 * pairs})};
    if (r.one_in(2)) frame = {bytes({2 * half_height, 2 * pairs}), bytes({half_height, pairs, 2})};
    if (op.format == yuyv) frame = {bytes({half_height, 2 * pairs, 2})};
    EXPECT_THAT(check(r, {op, frame, 1e-6}), ran("image"));
  });
}

TEST(VisionGraph, ImageOperatorsJoinTheOthers) {
  Random r(0);
  const Inputs inputs{{"image", r.tensor({DType::u8, {19, 70, 3}})},
                      {"matrix", Tensor::from<float>({2, 3}, {0.9F, 0.1F, 1, 0, 1.1F, -2})}};
  const auto outputs_on = [&](const std::string& device) {
    Graph graph;
    const Value image = graph.input("image", DType::u8, {"height", "width", 3});
    const Value aligned =
        graph.add(vision::Warp{}, {image, graph.input("matrix", DType::f32, {2, 3})});
    const Value clean = graph.add(NonlinearFilter{}, {graph.add(Slice{1, 2, -2}, {aligned})});
    const Value batch = graph.add(vision::Preprocess{.size = {8, 8}}, {clean});
    graph.output("pooled", graph.add(Pool2d{.kernel = {2, 2}}, {batch}));
    const Value half = graph.add(vision::PyramidDown{}, {clean});
    graph.output("wide", graph.add(Concat{1}, {half, graph.add(NonlinearFilter{}, {half})}));
    return Model(graph, {.device = device}).run(inputs);
  };
  const std::vector<Tensor> expected = outputs_on("cpu:reference");
  for (const std::string& device : all_devices()) {
    const std::vector<Tensor> outputs = outputs_on(device);
    EXPECT_TRUE(agrees(outputs[0], expected[0], 1e-6)) << device;
    EXPECT_TRUE(agrees(outputs[1], expected[1], 0)) << device;
  }
}

TEST(VisionValidation, NamesWhatIsWrong) {
  const TensorInfo image{DType::u8, {4, 5, 3}};
  const auto refuses = [](const Operator& op, const std::vector<TensorInfo>& inputs,
                          const char* cause) {
    EXPECT_THAT(validate(op, inputs).error, testing::HasSubstr(cause));
  };
  refuses(vision::Warp{}, {image, {DType::f64, {2, 3}}}, "Warp: the matrix must be float32");
  refuses(vision::Extrema{}, {{DType::u8, {1, 1 << 25}}}, "its sides must be from 0 to 16777216");
  refuses(vision::PyramidDown{}, {{DType::u8, {4, 5}, {}, Quantization{}}}, "quantised");
  refuses(NonlinearFilter{.neighborhood = {{2, 2}, {true}}}, {image}, "1 cells, not 2 x 2");
  refuses(vision::Preprocess{.mean = {}}, {image}, "the mean must be one number");
}

}  // namespace
}  // namespace tilewise::test
