#include "harness/differential.h"
#include "harness/expect.h"

namespace tilewise::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::IsSupersetOf;

constexpr double allowed_error = 4e-6;

struct Layer {
  Conv2d op;
  Size2d kernel;
  int64_t group_inputs;
  int64_t group_outputs;
  Size2d image;
  int64_t batch = 1;
};

/// The image grows, if it must, until the kernel fits.
Algorithms check_layer(Random& random, Layer layer) {
  Conv2d& op = layer.op;
  op.activation = random.activation();
  // The error is measured against the largest output, and Clip would hide how large long sums are.
  const bool is_deep = layer.group_inputs * layer.kernel.height * layer.kernel.width > 2000;
  if (is_deep && op.activation.function == Unary::Function::clip) op.activation = Relu{};
  const auto fitted = [](int64_t size, int64_t kernel, int64_t dilation, int64_t pads) {
    return std::max(size, (kernel - 1) * dilation + 1 - pads);
  };
  const int64_t height = fitted(layer.image.height, layer.kernel.height, op.dilation.height,
                                op.pads.top + op.pads.bottom);
  const int64_t width = fitted(layer.image.width, layer.kernel.width, op.dilation.width,
                               op.pads.left + op.pads.right);
  const int64_t outputs = op.groups * layer.group_outputs;
  Case test{op,
            {random.floats({layer.batch, op.groups * layer.group_inputs, height, width}),
             random.floats({outputs, layer.group_inputs, layer.kernel.height, layer.kernel.width})},
            allowed_error};
  if (!random.one_in(3)) test.inputs.push_back(random.floats({outputs}));
  add_random_fusion(random, test, 1);
  return check(random, test);
}

Pads2d random_pads(Random& r) {
  return {r.between(-1, 3), r.between(-1, 3), r.between(-1, 3), r.between(-1, 3)};
}
Size2d random_size(Random& r, int64_t largest) {
  return {r.between(1, largest), r.between(1, largest)};
}

TEST(Conv2d, AnyGeometryAgreesWithTheReference) {
  Algorithms seen;
  sweep(280, [&](Random& r, int seed) {
    const Conv2d op{random_size(r, 3), random_pads(r), r.one_in(3) ? random_size(r, 3) : Size2d{},
                    r.pick({1, 1, 2, 3})};
    seen.merge(check_layer(r, {op, random_size(r, 4), r.between(1, 11), 1 + seed % 71,
                               random_size(r, 11), r.between(1, 2)}));
  });
  EXPECT_THAT(seen, AllOf(ran("gemm"), Contains("padded_gemm")));
}

TEST(Conv2d, EveryWinogradTileAgreesWithTheReference) {
  constexpr Size2d kernels[] = {{3, 3}, {5, 5}, {7, 7}, {1, 3}, {3, 1}, {1, 5}, {5, 1},
                                {1, 7}, {7, 1}, {2, 2}, {3, 5}, {4, 6}, {3, 3}};
  Algorithms seen;
  sweep(130, [&](Random& r, int seed) {
    const bool deep = seed % 2 == 0;
    seen.merge(check_layer(r, {{.pads = random_pads(r), .groups = r.pick({1, 1, 1, 2})},
                               kernels[seed % std::size(kernels)],
                               r.between(1, deep ? 70 : 9),
                               r.between(1, deep ? 9 : 70),
                               random_size(r, 15),
                               r.between(1, 2)}));
  });
  for (const std::string tile :
       {"2x2_3x3", "4x4_3x3", "6x6_3x3", "2x2_5x5", "4x4_5x5", "2x2_7x7", "1x6_1x3", "6x1_3x1",
        "1x4_1x5", "4x1_5x1", "1x2_1x7", "2x1_7x1"}) {
    EXPECT_THAT(seen, ran("winograd_f" + tile));
  }
}

TEST(Conv2d, DilatedWinogradAgreesWithTheReference) {
  sweep(40, [](Random& r, int seed) {
    const Conv2d op{.pads = random_pads(r), .dilation = random_size(r, 4)};
    const Size2d kernel = seed % 4 == 0 ? Size2d{1, 3} : Size2d{3, 3};
    const Layer layer{op,          kernel, r.between(1, 9), r.between(1, 9), random_size(r, 30),
                      1 + seed % 2};
    EXPECT_THAT(check_layer(r, layer), Contains(testing::StartsWith("winograd")));
  });
}

TEST(Conv2d, LongRowsOfTapsInPiecesAgreeWithTheReference) {
  sweep(28, [](Random& r, int seed) {
    const Conv2d op{.pads = {0, r.between(-1, 20), 0, r.between(0, 20)},
                    .dilation = {1, r.pick({1, 1, 3})}};
    const Layer layer{op,
                      {1, 7 + seed / 2},
                      r.between(1, 20),
                      r.between(1, 40),
                      {r.between(1, 2), r.between(1, 70)},
                      1 + seed % 2};
    EXPECT_THAT(check_layer(r, layer), Contains("winograd_pieces"));
  });
}

TEST(Conv2d, NarrowGroupsAgreeWithTheReference) {
  Algorithms seen;
  sweep(64, [&](Random& r, int seed) {
    const int64_t width = 2 << (seed % 4);
    const Conv2d op{random_size(r, 2), random_pads(r), r.one_in(5) ? random_size(r, 3) : Size2d{},
                    r.between(2, 1 + 40 / width)};
    const Size2d kernel{r.between(1, 3), r.pick({1, 3, 3, 3, 5})};
    seen.merge(check_layer(r, {op, kernel, width, width, {r.between(1, 4), r.between(1, 20)}}));
  });
  EXPECT_THAT(seen, Contains("narrow_groups"));
}

TEST(Conv2d, FewOutputChannelsAgreeWithTheReference) {
  sweep(80, [](Random& r, int seed) {
    const Conv2d op{random_size(r, 2), random_pads(r), {}, r.pick({1, 1, 2})};
    const Layer layer{op, random_size(r, 3), 2 + seed % 37, 1 + seed % 4, random_size(r, 9)};
    EXPECT_THAT(check_layer(r, layer), Contains("dot"));
  });
}

TEST(Conv2d, PlanesOfFewChannelsAgreeWithTheReference) {
  sweep(70, [](Random& r, int seed) {
    const Conv2d op{random_size(r, 4), random_pads(r), r.one_in(3) ? random_size(r, 4) : Size2d{},
                    r.between(1, 3)};
    // The large ones have several tiles, down or across.
    const Size2d image = seed % 14 == 0   ? Size2d{150, 60}
                         : seed % 14 == 7 ? Size2d{2, 4500}
                                          : Size2d{r.between(1, 9), 1 + seed};
    EXPECT_THAT(check_layer(r, {op, random_size(r, 5), r.between(1, 3), 1 + seed % 8, image,
                                r.between(1, 2)}),
                Contains("planar"));
  });
}

TEST(Conv2d, TapsThatLieInThePaddingAgreeWithTheReference) {
  sweep(50, [](Random& r, int seed) {
    const Size2d dilation{r.between(3, 9), r.between(1, 9)};
    const Pads2d pads{dilation.height, r.between(0, 9), r.between(0, 12), dilation.width};
    const Layer layer{{random_size(r, 2), pads, dilation},
                      {r.between(2, 3), r.between(1, 4)},
                      r.between(1, 40),
                      1 + seed,
                      random_size(r, 10),
                      r.between(1, 2)};
    EXPECT_THAT(check_layer(r, layer), Contains("gemm_by_tap"));
  });
}

TEST(Conv2d, ColumnsOfAKernelWithFewOutputsAgreeWithTheReference) {
  Algorithms seen;
  sweep(64, [&](Random& r, int seed) {
    const Conv2d op{
        {r.between(1, 2), 1}, random_pads(r), r.one_in(3) ? random_size(r, 3) : Size2d{}};
    const int64_t width = seed % 16 == 0 ? r.between(250, 520) : r.between(1, 12);
    const Layer layer{op,           {r.between(1, 4), 3 + seed / 11}, r.between(1, 40),
                      1 + seed % 8, {r.between(1, 5), width},         r.between(1, 2)};
    const Algorithms names = check_layer(r, layer);
    EXPECT_THAT(names, Contains("gemm_by_column"));
    seen.insert(names.begin(), names.end());
  });
  EXPECT_THAT(seen,
              IsSupersetOf({"dot_by_column", "split_gemm_by_column", "split_shifted_by_column"}));
}

TEST(Conv2d, ColumnsOfAKernelGoAPatchAtATime) {
  constexpr Size2d images[] = {{2, 2500}, {70, 40}, {20, 30}};
  sweep(3, [&](Random& r, int seed) {
    const Layer layer{{.pads = {1, 3, 0, 4}}, {2, 8}, 1, 8, images[seed], seed == 2 ? 4 : 1};
    EXPECT_THAT(check_layer(r, layer), Contains("gemm_by_column"));
  });
  const TensorInfo x = channels_last({.shape = {2, 32, 2048, 2048}});
  const Kernel last = Device::open({.threads = 2})
                          .configure(Conv2d{}, {x, Random(0).floats({3, 32, 9, 9})},
                                     {.algorithm = "gemm_by_column"});
  EXPECT_LT(last.workspace_size(), 4 << 20);
}

TEST(Conv2d, DepthwiseAgreesWithTheReference) {
  sweep(150, [](Random& r, int seed) {
    const Conv2d op{random_size(r, 2), random_pads(r), r.one_in(5) ? random_size(r, 3) : Size2d{},
                    1 + seed % 37};
    const Size2d kernel{r.between(1, 5), r.pick({1, 2, 3, 3, 5, 5, 7})};
    const Size2d image{r.between(1, 6), r.between(1, 35)};
    EXPECT_THAT(check_layer(r, {op, kernel, 1, 1, image, r.between(1, 2)}), Contains("depthwise"));
  });
}

TEST(Conv2d, SquareDepthwiseKernelsAgreeWithTheReference) {
  sweep(90, [](Random& r, int seed) {
    const int64_t stride = 1 + seed % 2;
    const int64_t taps = seed < 60 ? 3 : seed % 2 == 0 ? 7 : 5;
    const Conv2d op{{stride, stride}, random_pads(r), {}, 1 + seed % 37};
    EXPECT_THAT(check_layer(r, {op, {taps, taps}, 1, 1, random_size(r, 14), r.between(1, 2)}),
                ran("depthwise"));
  });
}

/// Arm has a kernel for these, whose strips of 7 or 8 pixels overlap at the end of a row.
TEST(Conv2d, DepthwiseRowsOfThreeTapsAgreeAtAnyWidth) {
  sweep(280, [](Random& r, int seed) {
    const int64_t stride = r.between(1, 2);
    const Conv2d op{{r.between(1, 2), stride},
                    {r.between(0, 1), r.between(-1, 1), r.between(0, 1), r.between(-1, 1)},
                    {},
                    r.between(5, 18)};
    const Size2d image{4, stride * (7 + seed % 20) + r.between(0, 1)};
    EXPECT_THAT(check_layer(r, {op, {r.between(2, 3), 3}, 1, 1, image}), Contains("depthwise"));
  });
}

TEST(Conv2d, LayersOfSeveralBlocksAndPassesAgreeWithTheReference) {
  Random random(0);
  const Conv2d same{.pads = {1, 1, 1, 1}};
  check_layer(random, {same, {3, 3}, 5, 7, {70, 75}});    // many blocks of pixels and of tiles
  check_layer(random, {same, {3, 3}, 270, 133, {4, 3}});  // passes by tap, and several bands
  check_layer(random, {same, {2, 1}, 2100, 70, {1, 3}});  // passes within a tap
}

TEST(Conv2d, ALoneOutputPixelAgreesWithTheReference) {
  sweep(24, [](Random& r, int seed) {
    const Size2d kernel = random_size(r, 2);
    const int64_t inputs = seed % 8 == 0 ? 1100 : r.between(1, 20);
    EXPECT_THAT(check_layer(r, {{}, kernel, inputs, 256 + 13 * int64_t{seed}, kernel}),
                ran("gemm"));
  });
}

TEST(Conv2d, ThePaddedCopyIsMadeAStripAtATime) {
  sweep(2, [](Random& r, int seed) {
    const Conv2d op{.stride = {2, 20}, .pads = {3, 1, 2, 0}};
    const Layer tall{op, {3, 2}, 2, 1, {700, 400}};
    const Layer many{op, {3, 2}, 2, 1, {250, 400}, 3};
    EXPECT_THAT(check_layer(r, seed == 0 ? tall : many), Contains("padded_gemm"));
  });
  const TensorInfo x{.shape = {8, 3, 1024, 1024}};
  const Kernel stem =
      Device::open({.threads = 2})
          .configure(Conv2d{.stride = {2, 2}}, {x, Random(0).floats({64, 3, 7, 7})});
  EXPECT_THAT(stem.algorithm(), testing::EndsWith("padded_gemm"));
  EXPECT_LT(stem.workspace_size(), 4 << 20);
}

TEST(Conv2d, GivesKnownValues) {
  const Tensor x = Tensor::from<float>({1, 1, 2, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor w = Tensor::from<float>({1, 1, 2, 2}, {1, 10, 100, 1000});
  const Tensor y = compute(Conv2d{.stride = {1, 2}, .pads = {1, 0, 0, 1}},
                           {x, w, Tensor::from<float>({1}, {0.5})});
  EXPECT_EQ(y.shape(), (Dims{1, 1, 2, 2}));
  EXPECT_THAT(y.to_vector<float>(), ElementsAre(2100.5, 300.5, 5421.5, 603.5));
}

TEST(Conv2d, EmptyTensorsGiveNothingOrTheBias) {
  Random random(0);
  const Tensor bias = Tensor::from<float>({2}, {3, -4});
  EXPECT_EQ(compute(Conv2d{}, {random.floats({0, 3, 4, 4}), random.floats({2, 3, 3, 3})}).shape(),
            (Dims{0, 2, 2, 2}));
  EXPECT_THAT(compute(Conv2d{}, {random.floats({1, 0, 1, 1}), random.floats({2, 0, 1, 1}), bias})
                  .to_vector<float>(),
              ElementsAre(3, -4));
}

TEST(Conv2d, TheCostModelPicksWhatPays) {
  const auto chosen = [](const Options& options, int64_t channels, int64_t size, int64_t kernel,
                         int64_t groups = 1) {
    const TensorInfo x{.shape = {1, channels, size, size}};
    const TensorInfo w{.shape = {64, channels / groups, kernel, kernel}};
    return Device::open(options).algorithms(Conv2d{.groups = groups}, {x, w}).front();
  };
  EXPECT_THAT(chosen({}, 64, 58, 3), testing::StartsWith("winograd"));
  EXPECT_THAT(chosen({}, 64, 60, 5), testing::StartsWith("winograd"));
  EXPECT_EQ(chosen({.winograd = false}, 64, 58, 3), "gemm");
  EXPECT_EQ(chosen({}, 64, 3, 3), "gemm");
  EXPECT_EQ(chosen({}, 3, 226, 3), "padded_gemm");
  EXPECT_EQ(chosen({}, 64, 58, 3, 64), "depthwise");
}

TEST(Deconv2d, AnyGeometryAgreesWithTheReference) {
  Algorithms seen;
  sweep(280, [&](Random& r, int seed) {
    Deconv2d op{.stride = random_size(r, 4),
                .pads = random_pads(r),
                .dilation = r.one_in(3) ? random_size(r, 4) : Size2d{},
                .groups = r.pick({1, 1, 2, 5}),
                .activation = r.activation()};
    op.output_padding = {r.between(0, op.stride.height - 1), r.between(0, op.stride.width - 1)};
    const bool depthwise = seed % 4 == 0;
    const int64_t inputs = op.groups * (depthwise ? 1 : r.between(1, 9));
    const int64_t group_outputs = depthwise ? 1 : r.between(1, 20);
    Case test{op,
              {r.floats({r.between(1, 2), inputs, r.between(1, 6), r.between(1, 6)}),
               r.floats({inputs, group_outputs, r.between(1, 5), r.between(1, 5)})},
              allowed_error};
    if (!validate(op, {test.inputs[0].info(), test.inputs[1].info()})) return;  // all cropped away
    if (r.one_in(2)) test.inputs.push_back(r.floats({op.groups * group_outputs}));
    add_random_fusion(r, test, 1);
    seen.merge(check(r, test));
  });
  EXPECT_THAT(seen, IsSupersetOf({"phases_gemm", "phases_depthwise", "phases_winograd"}));
  EXPECT_THAT(seen, ran("phases_gemm"));
}

TEST(Deconv2d, AKernelAsLargeAsTheStrideAgreesWithTheReference) {
  sweep(70, [](Random& r, int seed) {
    const Size2d stride{r.between(1, 3), r.between(2, 4)};
    const int64_t inputs = r.between(1, 9);
    const int64_t outputs = r.between(1, 9);
    Case test{Deconv2d{.stride = stride, .activation = r.activation()},
              {r.floats({r.between(1, 2), inputs, r.between(1, 3), 1 + seed * 3 % 149}),
               r.floats({inputs, outputs, stride.height, stride.width})},
              allowed_error};
    if (r.one_in(2)) test.inputs.push_back(r.floats({outputs}));
    add_random_fusion(r, test, 1);
    EXPECT_EQ(check(r, test).contains("planar_gemm"), !test.fusion.residual);
  });
}

/// These may run as one batch of products.
TEST(Deconv2d, PhasesOfOneShapeAgreeWithTheReference) {
  Algorithms seen;
  sweep(40, [&](Random& r, int seed) {
    const Size2d stride{r.between(1, 3), r.between(2, 4)};
    const Size2d taps = random_size(r, 2);
    const int64_t top = r.between(0, stride.height * (taps.height - 1));
    const int64_t left = r.between(0, stride.width * (taps.width - 1));
    const Deconv2d op{.stride = stride,
                      .pads = {top, left, stride.height * (taps.height - 1) - top,
                               stride.width * (taps.width - 1) - left},
                      .groups = r.pick({1, 1, 3}),
                      .activation = r.activation()};
    const int64_t inputs = op.groups * r.between(2, 40);
    const int64_t group_outputs = 5 + 2 * seed;
    Case test{.op = op,
              .inputs = {r.floats({r.between(1, 2), inputs, r.between(2, 5), r.between(2, 7)}),
                         r.floats({inputs, group_outputs, stride.height * taps.height,
                                   stride.width * taps.width}),
                         r.floats({op.groups * group_outputs})},
              .tolerance = allowed_error,
              .opencl_variants = 0};
    add_random_fusion(r, test, 1);
    seen.merge(check(r, test));
  });
  EXPECT_THAT(seen, IsSupersetOf({"phases_gemm", "phases_split"}));
}

TEST(Deconv2d, ALonePixelAgreesWithTheReference) {
  sweep(20, [](Random& r, int seed) {
    const Size2d stride{r.between(1, 3), r.between(1, 3)};
    const Deconv2d op{
        stride,        {r.between(0, 1), 0, 0, r.between(0, 1)}, {stride.height - 1, 0}, {}, 1,
        r.activation()};
    const int64_t inputs = r.between(1, 20);
    const int64_t outputs = 1 + 2 * seed;
    const Case test{.op = op,
                    .inputs = {r.floats({r.between(1, 2), inputs, 1, 1}),
                               r.floats({inputs, outputs, r.between(2, 4), r.between(2, 5)}),
                               r.floats({outputs})},
                    .tolerance = allowed_error,
                    .first_constant = 1,
                    .opencl_variants = 0};
    EXPECT_THAT(check(r, test), Contains("phases_gemm"));
  });
}

TEST(Deconv2d, FewOutputsWhoseStrideDividesTheKernelAgreeWithTheReference) {
  sweep(70, [](Random& r, int seed) {
    const Size2d stride{r.between(1, 3), r.between(2, 5)};
    const Deconv2d op{
        stride, random_pads(r), {r.between(0, stride.height - 1), r.between(0, 1)}, {},
        1,      r.activation()};
    const int64_t inputs = r.between(1, 20);
    const int64_t outputs = 1 + seed % 3;
    Case test{op,
              {r.floats({r.between(1, 2), inputs, r.between(7, 9), r.between(4, 20)}),
               r.floats({inputs, outputs, stride.height * r.between(1, 3),
                         stride.width * r.between(1, 3)})},
              allowed_error};
    if (r.one_in(2)) test.inputs.push_back(r.floats({outputs}));
    add_random_fusion(r, test, 1);
    test.opencl_variants = 0;
    EXPECT_EQ(check(r, test).contains("subpixel_gemm"), !test.fusion.residual);
  });
}

TEST(Deconv2d, OutputPaddingHoldsData) {
  const Deconv2d op{.stride = {1, 2}, .pads = {0, 1, 0, 1}, .output_padding = {0, 1}};
  const Tensor y = compute(op, {Tensor::from<float>({1, 1, 1, 2}, {1, 2}),
                                Tensor::from<float>({1, 1, 1, 3}, {1, 10, 100})});
  EXPECT_THAT(y.to_vector<float>(), ElementsAre(10, 102, 20, 200));
}

TEST(Deconv2d, NeverMultipliesAnInsertedZero) {
  // Zero times infinity would be NaN.
  const Tensor y =
      compute(Deconv2d{.stride = {1, 2}}, {Tensor::from<float>({1, 1, 1, 2}, {1, 2}),
                                           Tensor::from<float>({1, 1, 1, 2}, {INFINITY, 1})});
  EXPECT_THAT(y.to_vector<float>(), ElementsAre(INFINITY, 1, INFINITY, 2));
}

TEST(Deconv2d, VeryManyPhasesAreLeftToTheReference) {
  const Tensor w = Random(0).floats({1, 1, 300, 300});
  Graph graph;
  const Value x = graph.input("x", DType::f32, {1, 1, 1, 1});
  const Value y = graph.add(Deconv2d{}, {x, graph.constant(w)});
  graph.output("y", graph.add(Binary{Binary::Function::multiply},
                              {y, graph.constant(Tensor::from<float>({}, {2}))}));
  EXPECT_TRUE(agrees(Model(graph).run({{"x", Tensor::from<float>({1, 1, 1, 1}, {0.5})}})[0], w, 0));
}

TEST(Deconv2d, ScratchDoesNotGrowWithTheImage) {
  const Device device = Device::open({.threads = 2});
  const Tensor w = Random(0).floats({32, 32, 4, 4});
  for (const char* algorithm : {"phases_gemm", "phases_winograd"}) {
    const TensorInfo x = channels_last({.shape = {1, 32, 2048, 2048}});
    const Kernel kernel =
        device.configure(Deconv2d{.stride = {2, 2}}, {x, w}, {.algorithm = algorithm});
    EXPECT_LT(kernel.workspace_size(), 4 << 20) << algorithm;
  }
}

std::vector<float> inner_border(const InnerBorder& form, bool along_row) {
  const Tensor x =
      Tensor::from<float>({2}, {1, 2}).reshape({1, 1, along_row ? 1 : -1, along_row ? -1 : 1});
  const Tensor w = Tensor::from<float>({3}, {1, 10, 100})
                       .reshape({1, 1, along_row ? 1 : -1, along_row ? -1 : 1});
  const MappedDeconv2d mapped = deconv2d_inner_border(form, w);
  const Tensor y = compute(mapped.op, {x, mapped.weights}, "cpu", 1);
  for (const std::string& device : all_devices()) {
    EXPECT_TRUE(agrees(compute(mapped.op, {x, mapped.weights}, device, 1), y, 0)) << device;
  }
  return y.to_vector<float>();
}

TEST(Deconv2d, InnerBorderGoesAboveAndToTheRight) {
  EXPECT_THAT(inner_border({.stride = {1, 2}, .pad = {0, 1}, .right = 1}, true),
              ElementsAre(10, 201, 20, 2));
  EXPECT_THAT(inner_border({.stride = {2, 1}, .pad = {1, 0}, .top = 1}, false),
              ElementsAre(100, 10, 201, 20));
  EXPECT_THAT(inner_border({.stride = {1, 2}, .right = 1}, true), ElementsAre(201, 20));
  EXPECT_THAT(inner_border({.stride = {2, 1}, .top = 1}, false), ElementsAre(10, 201));
  EXPECT_THAT([] { inner_border({.stride = {2, 1}, .top = 2}, false); }, fails_with("top is 2"));
}

TEST(MatMul, ProductsThatPackNothingAgreeWithTheReference) {
  sweep(120, [](Random& r, int seed) {
    const DType type = r.pick({DType::i32, DType::u32, DType::i64, DType::f32, DType::f64});
    const auto side = [&] { return r.one_in(2) ? r.between(1, 4) : r.between(5, 70); };
    const int64_t depth = side();
    const Dims a{r.between(1, 2), 1, seed % 12 == 0 ? 1100 : side(), depth};
    const Dims b{r.between(1, 3), depth, seed % 12 == 6 ? 1100 : side()};
    const Case test{.op = MatMul{},
                    .inputs = {r.tensor({type, a}), r.tensor({type, b})},
                    .tolerance = type == DType::f32   ? allowed_error
                                 : type == DType::f64 ? 1e-14
                                                      : 0,
                    .opencl_variants = 0};
    EXPECT_THAT(check(r, test), Contains("direct"));
  });
}

TEST(MatMul, AnyBroadcastAgreesWithTheReference) {
  sweep(200, [](Random& r, int seed) {
    Dims a;
    Dims b;
    for (int64_t axes = r.between(0, 2); axes > 0; --axes) {
      const int64_t size = r.between(1, 3);
      if (!a.empty() || !r.one_in(4)) a.push_back(r.one_in(4) ? 1 : size);
      if (!b.empty() || r.one_in(2)) b.push_back(r.one_in(4) ? 1 : size);
    }
    const int64_t depth = r.between(1, 30);
    const int64_t columns = 1 + seed % 137;
    for (const int64_t size : {r.between(1, 20), depth}) a.push_back(size);
    for (const int64_t size : {depth, columns}) b.push_back(size);
    Case test{MatMul{r.activation()}, {r.floats(a), r.floats(b)}, allowed_error};
    if (r.one_in(2)) test.inputs.push_back(r.floats({columns}));
    add_random_fusion(r, test, -1);
    EXPECT_THAT(check(r, test), ran("gemm"));
  });
}

TEST(MatMul, ALargeProductAgreesWithTheReference) {
  Random r(0);
  check(r, {MatMul{Relu{}},
            {r.floats({13, 1100}), r.floats({1100, 150}), r.floats({150})},
            allowed_error,
            1});
  check(r, {MatMul{}, {r.floats({700, 9}), r.floats({9, 33})}, allowed_error});
}

TEST(MatMul, IntegersAreExact) {
  constexpr int64_t large = (int64_t{1} << 53) + 1;
  const Tensor y = compute(MatMul{}, {Tensor::from<int64_t>({1, 2}, {large, 2}),
                                      Tensor::from<int64_t>({2, 1}, {3, -1})});
  EXPECT_THAT(y.to_vector<int64_t>(), ElementsAre(3 * large - 2));
}

}  // namespace
}  // namespace tilewise::test
