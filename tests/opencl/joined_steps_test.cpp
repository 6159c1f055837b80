// Two steps in one launch: a 1 x 1 convolution with a depthwise one, and a quantised convolution
// with its residual.
#include "opencl/joint_offers.h"

namespace tilewise::test {
namespace {

struct ExpandedBlock {
  Dims input;
  int64_t channels;
  int64_t taps;
  int64_t stride = 1;
  Pads2d pads{};
  Unary activation = Relu{};
  DType type = DType::f32;
};

void check_expanded_block(Random& r, const ExpandedBlock& block) {
  const Conv2d ops[] = {{.activation = block.activation},
                        {{block.stride, block.stride}, block.pads, {1, 1}, block.channels, Relu{}}};
  const Dims weights[] = {{block.channels, block.input[1], 1, 1},
                          {block.channels, 1, block.taps, block.taps}};
  const Tensor x = r.tensor({block.type, block.input});
  std::vector<Tensor> placed{
      laid_out(x, r.one_in(3) ? r.strides(x.info()) : channels_last(x.info()))};
  Tensor expected = compute(Cast{DType::f32}, {x});
  std::vector<Request> requests;
  for (const int step : {0, 1}) {
    std::vector operands{expected,
                         compute(Cast{DType::f32}, {r.tensor({block.type, weights[step]})})};
    if (!r.one_in(3)) operands.push_back(r.floats({block.channels}));
    expected = compute(ops[step], operands, "cpu:reference");
    Request request{ops[step],
                    {step == 0 ? placed[0].info() : requests[0].output()},
                    {channels_last({block.type, expected.shape()})}};
    request.inputs.insert(request.inputs.end(), operands.begin() + 1, operands.end());
    placed.insert(placed.end(), operands.begin() + 1, operands.end());
    note_trained_weights(request);
    requests.push_back(request);
  }
  const std::shared_ptr<const Backend> backend = open_backend({"opencl"});
  const std::optional<Offer> offer = backend->joint_offer(requests);
  ASSERT_TRUE(offer);
  const Tensor actual = run_joined(*backend->accelerator(), *offer, placed, requests[1].output());
  EXPECT_TRUE(agrees(actual, compute(Cast{block.type}, {expected}),
                     block.type == DType::f16 ? 0x1p-10 : 4e-6));
}

void check_residual(Random& r, const Dims& input, int64_t channels, int64_t groups = 1) {
  const auto bytes = [&](const Dims& shape, float scale) {
    const DType type = r.pick({DType::u8, DType::i8});
    const auto zero = static_cast<int32_t>(r.between(0, 20) + (type == DType::u8 ? 118 : -10));
    return r.tensor({type, shape, {}, Quantization{scale, zero}});
  };
  const Tensor x = bytes(input, 1);
  const Tensor weights = bytes({groups * channels, input[1] / groups, 1, 1}, 1);
  const Tensor residual = bytes({input[0], groups * channels, input[2], input[3]}, 700);
  const Quantized product{Conv2d{.groups = groups}, r.pick({DType::u8, DType::i8}), {500, 70}};
  const Quantized sum{Binary{.activation = r.one_in(2) ? Unary(Relu{}) : Unary{}},
                      r.pick({DType::u8, DType::i8}),
                      {900, 30}};
  const Tensor between = compute(product, {x, weights}, "cpu:reference");
  const Tensor expected = compute(sum, {between, residual}, "cpu:reference");

  const std::vector placed{laid_out(x, channels_last(x.info())), weights,
                           laid_out(residual, channels_last(residual.info()))};
  const Request requests[] = {
      {product, {placed[0].info(), weights}, {channels_last(between.info())}},
      {sum, {channels_last(between.info()), placed[2].info()}, {channels_last(expected.info())}}};
  const std::shared_ptr<const Backend> backend = open_backend({"opencl"});
  const std::optional<Offer> offer = backend->joint_offer(requests);
  ASSERT_TRUE(offer);
  EXPECT_TRUE(agrees(run_joined(*backend->accelerator(), *offer, placed, requests[1].output()),
                     expected, 0));
}

using OpenclJoinedSteps = OnOpencl;

TEST_F(OpenclJoinedSteps, APointwiseAndADepthwiseConvolutionAgreeWithTheReference) {
  if (!allows_large_groups()) GTEST_SKIP() << "the driver's work-groups are too small";
  sweep(60, [](Random& r, int seed) {
    // Each size of kernel has one type and activation, since each mixture is a program.
    const int64_t taps = 3 + 2 * (seed % 3);
    const auto pad = [&] { return r.between(0, taps); };
    check_expanded_block(
        r, {.input = {r.between(1, 2), r.one_in(4) ? r.between(2, 40) : 4 * r.between(1, 25),
                      r.between(taps, 24), r.between(taps, 24)},
            .channels = 4 * r.between(2, 12),
            .taps = taps,
            .stride = r.between(1, 2),
            .pads = {pad(), pad(), pad(), pad()},
            .activation = taps == 5 ? Unary{Unary::Function::silu} : Unary(Relu{}),
            .type = taps == 3 ? DType::f16 : DType::f32});
  });
}

TEST_F(OpenclJoinedSteps, AQuantisedResidualGivesTheBitsOfTheTwoSteps) {
  sweep(40, [](Random& r, int seed) {
    const int64_t groups = r.pick({1, 1, 2});
    const int64_t side = seed % 8 == 0 ? 60 : 9;
    check_residual(r, {r.between(1, 4), groups * 16 * r.between(1, 4), side, r.between(2, side)},
                   r.pick({16, 16, 4, 1}) * r.between(5, 16), groups);
  });
}

/// Small enough for Oclgrind.
using OpenclKernelsOfJoinedSteps = OnOpencl;

TEST_F(OpenclKernelsOfJoinedSteps, RunOnTheirOwn) {
  Random r(0);
  if (allows_large_groups())
    check_expanded_block(
        r, {.input = {1, 4, 3, 4}, .channels = 12, .taps = 3, .pads = 1, .type = DType::f16});
  check_residual(r, {1, 16, 2, 3}, 6);
}

TEST_F(OpenclJoinedSteps, APlanJoinsThemUnlessAnotherStepReadsTheTensorBetween) {
  for (const bool is_shown : {false, true}) {
    Random r(0);
    Graph graph;
    const Value x = graph.input("x", DType::f32, {1, 8, 7, 7});
    const Value wide = graph.add(Conv2d{}, {x, graph.constant(r.floats({16, 8, 1, 1}))});
    const Value y =
        graph.add(Conv2d{.pads = 3, .groups = 16}, {wide, graph.constant(r.floats({16, 1, 7, 7}))});
    const Value bytes = graph.add(Quantize{DType::u8, {0.1F, 128}}, {y});
    const Tensor weights = r.tensor({DType::i8, {16, 16, 1, 1}, {}, Quantization{0.01F, 0}});
    const Value product =
        graph.add(Quantized{Conv2d{}, DType::u8, {0.3F, 128}}, {bytes, graph.constant(weights)});
    const Value sum = graph.add(Quantized{Binary{}, DType::u8, {0.4F, 128}}, {bytes, product});
    graph.output("y", graph.add(Transpose{{0, 2, 3, 1}}, {y}));
    graph.output("sum", graph.add(Transpose{{0, 2, 3, 1}}, {sum}));
    if (is_shown) {
      graph.output("wide", wide);
      graph.output("product", product);
    }
    const Inputs inputs{{"x", r.floats({1, 8, 7, 7})}};
    const Model model(graph, {"opencl"});
    const std::vector<Tensor> actual = model.run(inputs);
    const std::vector<Tensor> expected = Model(graph, {"cpu:reference"}).run(inputs);
    EXPECT_TRUE(agrees(actual[0], expected[0], 4e-6));
    EXPECT_TRUE(agrees(actual[1], expected[1], 0));
    const std::vector<StepReport> steps = model.plan(inputs).steps;
    EXPECT_EQ(std::ranges::count(steps, "Conv2d", &StepReport::op),
              is_shown || !allows_large_groups() ? 2 : 1);
    EXPECT_EQ(std::ranges::count(steps, "QuantizedBinary", &StepReport::op), is_shown ? 1 : 0);
  }
}

}  // namespace
}  // namespace tilewise::test
