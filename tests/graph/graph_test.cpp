// What the passes do to small graphs, and what they must leave alone.
#include "harness/expect.h"
#include "harness/networks.h"
#include "harness/random.h"
#include "runtime/plan/arena.h"
#include "runtime/plan/choose.h"

namespace tilewise::test {
namespace {

using testing::ElementsAre;

class GraphTest : public testing::Test {
 protected:
  Value constant(const Dims& shape) { return graph.constant(random.positive_floats(shape)); }
  Value conv(Value input, int64_t inputs, int64_t outputs, const std::string& name = "") {
    return graph.add(Conv2d{}, {input, graph.constant(random.floats({outputs, inputs, 1, 1}))},
                     name);
  }
  Value batch_norm(Value input, int64_t channels) {
    const Dims shape{channels};
    return graph.add(BatchNorm{},
                     {input, constant(shape), constant(shape), constant(shape), constant(shape)});
  }

  /// Holds the model to the reference, and gives its steps but for the copies of its input and
  /// outputs, as "op+fused:algorithm>writes_into". Only idle steps and borders name an algorithm.
  std::vector<std::string> steps(const std::vector<Value>& outputs) {
    for (const Value output : outputs) graph.output("y" + std::to_string(output.id), output);
    const Inputs inputs{{"x", random.floats({2, 4, 5, 6})}};
    const Model model(graph);
    const std::vector<Tensor> actual = model.run(inputs);
    const std::vector<Tensor> expected = Model(graph, {.device = "cpu:reference"}).run(inputs);
    for (size_t i = 0; i < outputs.size(); ++i) EXPECT_TRUE(agrees(actual[i], expected[i], 1e-5));

    std::vector<std::string> texts;
    for (const StepReport& step : model.plan(inputs).steps) {
      if (step.op == "Copy") continue;
      std::string& text = texts.emplace_back(step.op);
      for (const std::string& fused : step.fused) text += "+" + fused;
      for (const char* idle : {"view", "in_place", "border"})
        text += step.algorithm == idle ? ":" + step.algorithm : "";
      if (!step.writes_into.empty()) text += ">" + step.writes_into;
    }
    return texts;
  }

  Random random{0};
  Graph graph;
  Value x = graph.input("x", DType::f32, {"batch", 4, "height", "width"});
};

TEST_F(GraphTest, BatchNormResidualAndActivationFuseIntoAConvolution) {
  const Value sum = graph.add(Binary{}, {x, batch_norm(conv(x, 4, 4), 4)});
  EXPECT_THAT(steps({graph.add(Relu{}, {sum})}), ElementsAre("Conv2d+BatchNorm+Add+Relu"));
}

TEST_F(GraphTest, TheyFuseIntoAConvolutionOfLinesToo) {
  const Value line = graph.add(Reshape{{2, 4, -1}}, {x});
  const Value image = conv(graph.add(Reshape{{2, 4, 1, -1}}, {line}), 4, 4);
  const Value biased =
      graph.add(Binary{}, {constant({4, 1}), graph.add(Reshape{{2, 4, -1}}, {image})});
  EXPECT_THAT(steps({graph.add(Relu{}, {graph.add(Binary{}, {line, batch_norm(biased, 4)})})}),
              testing::Contains("Conv2d+Add+BatchNorm+Add+Relu"));
}

TEST_F(GraphTest, ASpelledOutLayerNormIsOneStep) {
  using enum Binary::Function;
  const Reduce mean{.axes = {-1}, .keep_dims = true};
  const Value deviation = graph.add(Binary{subtract}, {x, graph.add(mean, {x})});
  const Value variance = graph.add(mean, {graph.add(Binary{multiply}, {deviation, deviation})});
  const Value root =
      graph.add(Unary{Unary::Function::sqrt}, {graph.add(Binary{add}, {variance, constant({})})});
  const Value standard = graph.add(Binary{divide}, {deviation, root});
  const Value scaled = graph.add(Binary{multiply}, {constant({6}), standard});
  const Value by_row = graph.add(Binary{multiply}, {standard, constant({5, 1})});
  EXPECT_THAT(steps({graph.add(Binary{add}, {scaled, constant({6})})}), ElementsAre("LayerNorm"));
  EXPECT_THAT(steps({by_row}),
              ElementsAre("ReduceMean", "Subtract", "RmsNorm", "Multiply", "LayerNorm"));
}

TEST_F(GraphTest, GeluIsRecognisedWhereverItsHalfStands) {
  using enum Binary::Function;
  const auto with = [&](Binary::Function function, Value value, float number) {
    return graph.add(Binary{function}, {value, graph.constant(Tensor::from<float>({}, {number}))});
  };
  const auto times = [&](Value a, Value b) { return graph.add(Binary{multiply}, {a, b}); };
  const auto half = [&](Value value) { return with(multiply, value, 0.5F); };
  const Value erf = graph.add(Unary{Unary::Function::erf}, {with(divide, x, std::sqrt(2.0F))});
  const Value gate = with(add, erf, 1);
  EXPECT_THAT(steps({half(times(x, gate)), times(half(x), gate), times(x, half(gate))}),
              ElementsAre("Gelu", "Gelu", "Gelu"));
}

TEST_F(GraphTest, DivisionByAConstantFoldsOnlyWhereItsLastBitIsLost) {
  const Binary divide{Binary::Function::divide};
  const Value positive =
      graph.add(Conv2d{}, {graph.add(Unary{Unary::Function::exp}, {x}), constant({4, 4, 1, 1})});
  const auto quotient = [&] { return graph.add(divide, {conv(x, 4, 4), constant({})}); };
  EXPECT_THAT(
      steps({conv(graph.add(divide, {constant({}), positive}), 4, 4), conv(quotient(), 4, 4)}),
      testing::UnorderedElementsAre("Exp", "Conv2d", "Divide", "Conv2d", "Conv2d+Divide",
                                    "Conv2d"));
}

TEST_F(GraphTest, DivisionStaysBeforeAnOutput) {
  const Value quotient = graph.add(Binary{Binary::Function::divide}, {conv(x, 4, 4), constant({})});
  EXPECT_THAT(steps({quotient}), ElementsAre("Conv2d", "Divide"));
}

TEST_F(GraphTest, SigmoidTimesItsInputIsOneActivation) {
  const Value y = conv(x, 4, 4);
  const Value gate = graph.add(Unary{Unary::Function::sigmoid}, {y});
  EXPECT_THAT(steps({graph.add(Binary{Binary::Function::multiply}, {y, gate})}),
              ElementsAre("Conv2d+Silu"));
}

TEST_F(GraphTest, AnOutputCountsAsAReader) {
  const Value y = conv(x, 4, 4);
  EXPECT_THAT(steps({y, graph.add(Relu{}, {y})}), ElementsAre("Conv2d", "Relu"));
}

TEST_F(GraphTest, SharedWeightsTakeDifferentBatchNorms) {
  const Value w = constant({3, 4, 1, 1});
  const Value a = batch_norm(graph.add(Conv2d{}, {x, w}), 3);
  const Value b = batch_norm(graph.add(Conv2d{}, {x, w}), 3);
  EXPECT_THAT(steps({a, b}), ElementsAre("Conv2d+BatchNorm", "Conv2d+BatchNorm"));
}

TEST_F(GraphTest, ConstantsFoldAndDeadStepsGo) {
  conv(x, 4, 4);
  const Value sum = graph.add(Binary{}, {constant({6}), graph.add(Relu{}, {constant({6})})});
  EXPECT_THAT(steps({graph.add(Binary{}, {x, sum})}), ElementsAre("Add"));
}

TEST_F(GraphTest, OnlyAPadOfZerosFoldsAndOnlyIntoAConvolution) {
  const std::vector<Pad::Amount> amounts{{1, 0}, {2, 1}};
  const Value zeros = conv(graph.add(Pad{amounts}, {x}), 4, 2);
  const Value ones = conv(graph.add(Pad{.amounts = amounts, .value = 1}, {x}), 4, 2);
  const Value cropped = conv(graph.add(Pad{{{-1, 1}}}, {x}), 4, 2);
  const Value pooled = graph.add(Pool2d{.kernel = {2, 2}}, {graph.add(Pad{amounts}, {x})});
  EXPECT_THAT(steps({zeros, ones, cropped, pooled}),
              ElementsAre("Conv2d+Pad", "Pad", "Conv2d", "Pad", "Conv2d", "Pad", "MaxPool2d"));
}

TEST_F(GraphTest, AProducerWritesIntoThePadThatFollows) {
  const Value padded =
      graph.add(Pad{{{1, 1}, {2, 2}}, Pad::Mode::reflect}, {conv(x, 4, 3)}, "mirror");
  EXPECT_THAT(steps({conv(padded, 3, 2)}), ElementsAre("Conv2d>mirror", "Pad:border", "Conv2d"));
}

TEST_F(GraphTest, ConcatsThatArePrefixesShareOneBuffer) {
  const Value a = conv(x, 4, 3);
  const Value b = conv(a, 3, 2);
  const Value c = conv(graph.add(Concat{1}, {a, b}, "short"), 5, 2);
  EXPECT_THAT(steps({conv(graph.add(Concat{1}, {a, b, c}, "long"), 7, 2)}),
              ElementsAre("Conv2d>long", "Conv2d>long", "Concat:in_place>long", "Conv2d>long",
                          "Concat:in_place", "Conv2d"));
}

TEST_F(GraphTest, ATensorThatAConcatTakesTwiceIsCopiedOnce) {
  const Value a = conv(x, 4, 3);
  EXPECT_THAT(steps({conv(graph.add(Concat{1}, {a, a}, "twice"), 6, 2)}),
              ElementsAre("Conv2d>twice", "Concat", "Conv2d"));
}

TEST_F(GraphTest, AProducerWritesIntoAConcatThroughViews) {
  const auto head = [&](int64_t channels) {
    const Value pixels = graph.add(Transpose{{0, 2, 3, 1}}, {conv(x, 4, channels)});
    return graph.add(Reshape{{2, -1, 4}}, {pixels});
  };
  EXPECT_THAT(steps({graph.add(Concat{1}, {head(4), head(8)}, "boxes")}),
              ElementsAre("Conv2d>boxes", "Transpose:view", "Reshape:view", "Conv2d>boxes",
                          "Transpose:view", "Reshape:view", "Concat:in_place"));
}

TEST_F(GraphTest, ACostlyConstantIsLeftToTheDevice) {
  const Value square = constant({200, 200});
  EXPECT_THAT(steps({graph.add(MatMul{}, {square, square})}), ElementsAre("MatMul"));
}

TEST(Constants, AnAlignedCopyIsSharedAndStaysABroadcast) {
  const Tensor bytes = Tensor::from<uint8_t>({5}, {0, 0, 0, 0x80, 0x3F});
  const Tensor ones =
      Tensor::borrow({.shape = {2, 3}, .strides = {0, 0}}, bytes.data<uint8_t>() + 1);
  WeightCache cache;
  const Tensor aligned = arranged_constant(ones, {}, nullptr, cache);
  EXPECT_NE(aligned.raw_data(), ones.raw_data());
  EXPECT_EQ(aligned.info(), ones.info());
  EXPECT_EQ(aligned.to_vector<float>(), std::vector<float>(6, 1));
  EXPECT_EQ(arranged_constant(ones, {}, nullptr, cache).raw_data(), aligned.raw_data());
}

TEST(Constants, ACopyThatStaysABroadcastIsNotTakenForAWholeOne) {
  const Tensor bytes = Tensor::from<uint8_t>({5}, {0, 0, 0, 0x80, 0x3F});
  const Tensor ones =
      Tensor::borrow({.shape = {6, 1}, .strides = {0, 1}}, bytes.data<uint8_t>() + 1);
  WeightCache cache;
  const Tensor broadcast = arranged_constant(ones, {}, nullptr, cache);
  const Tensor whole = arranged_constant(ones, Layout::dense(), nullptr, cache);
  ASSERT_NE(whole.raw_data(), broadcast.raw_data());
  EXPECT_TRUE(whole.info().is_dense());
  EXPECT_EQ(whole.to_vector<float>(), std::vector<float>(6, 1));
}

TEST_F(GraphTest, SlicesAndTransposesAreViews) {
  const Value pixels =
      graph.add(Transpose{{0, 2, 3, 1}}, {graph.add(Slice{1, 1, 4}, {conv(x, 4, 5)})});
  EXPECT_THAT(steps({graph.add(Softmax{}, {pixels})}),
              ElementsAre("Conv2d", "Slice:view", "Transpose:view", "Softmax"));
}

TEST_F(GraphTest, OutputsAreTheCallersOwn) {
  const Value y = graph.add(Relu{}, {x});
  graph.output("input", x);
  graph.output("first", y);
  graph.output("again", y);
  graph.output("constant", constant({2}));
  const Model model(graph);
  const Tensor input = random.floats({1, 4, 1, 1});
  std::set<const void*> addresses{input.raw_data()};
  const std::vector<std::vector<Tensor>> runs{model.run({{"x", input}}), model.run({{"x", input}})};
  for (const std::vector<Tensor>& outputs : runs) {
    for (const Tensor& output : outputs) EXPECT_TRUE(addresses.insert(output.raw_data()).second);
  }
}

TEST_F(GraphTest, MisuseNamesItsCause) {
  graph.output("y", conv(x, 3, 2, "stem"));
  const Model model(graph);
  const Tensor image = random.floats({1, 4, 2, 2});
  EXPECT_THAT(
      [&] {
        model.run({{"x", image}});
      },
      fails_with("Conv2d \"stem\": the input has 4 channels, but weights [2,3,1,1] expect 3"));
  EXPECT_THAT(
      [&] {
        model.run({{"image", image}});
      },
      fails_with("no input \"image\": it takes \"x\" float32[batch,4,height,width]"));
  EXPECT_THAT([&] { model.run({}); }, fails_with("the input \"x\" is missing"));
  EXPECT_THAT(
      [&] {
        model.run({{"x", image.slice(1, 0, 3)}});
      },
      fails_with("has the shape [1,3,2,2]"));
  EXPECT_THAT(
      [&] {
        model.run({{"x", Tensor({DType::f64, image.shape()})}});
      },
      fails_with("has the type float64"));
  EXPECT_THAT([&] { graph.output("y", x); }, fails_with("already has an output called \"y\""));
  EXPECT_THAT([&] { graph.add(Relu{}, {Value{}}); }, fails_with("no value -1"));
}

TEST(ModelFiles, MakeTheSameModelAgain) {
  const std::string file = onnx_sum("bias.bin");
  const float bias[] = {5, 6};
  EXPECT_THAT([&] { Model::from_bytes(bytes_in(file)); }, fails_with("\"bias.bin\""));
  const Model again = Model::from_files(
      Model::from_files({bytes_in(file), {{"bias.bin", bytes_in(bias)}}}).files());
  const Tensor y = again.run({{"x", Tensor::from<float>({1, 2}, {1, 2})}})[0];
  EXPECT_THAT(y.to_vector<float>(), ElementsAre(6, 8));
  EXPECT_TRUE(Model(mixed_network()).files().onnx.empty());
}

TEST(Arena, BuffersThatAreAliveAtOnceStayApart) {
  sweep(100, [](Random& r, int seed) {
    const bool is_crowded = seed == 0;
    std::vector<Lifetime> buffers;
    for (int step = 0; step < 1000; step += is_crowded ? 1 : 40)
      buffers.push_back({r.between(0, 100000), step, step + r.axis(is_crowded ? 2000 : 200)});
    const int64_t largest_block =
        is_crowded ? INT64_MAX : r.pick<int64_t>({102400, 200000, INT64_MAX});
    const Arena arena = plan_arena(buffers, largest_block);
    EXPECT_THAT(arena.block_bytes, testing::Each(testing::Le(largest_block)));
    for (size_t a = 0; a < buffers.size(); ++a) {
      const auto [block, offset] = arena.spots[a];
      const int64_t end = offset + buffers[a].bytes;
      EXPECT_LE(end, arena.block_bytes.at(block));
      for (size_t b = a + 1; b < buffers.size() && buffers[b].first_step <= buffers[a].last_step;
           ++b) {
        if (arena.spots[b].block != block) continue;
        EXPECT_GE(std::max(offset, arena.spots[b].offset),
                  std::min(end, arena.spots[b].offset + buffers[b].bytes));
      }
    }
  });
}

TEST(Arena, ReusesMemoryAmongThousandsOfBuffersThatLiveLong) {
  constexpr int steps = 16000;
  std::vector<Lifetime> buffers;
  for (int step = 0; step < steps; ++step) {
    buffers.push_back({4096, step, step % 8 == 7 ? steps : step + 1});
  }
  const Arena arena = plan_arena(buffers, INT64_MAX);
  EXPECT_LT(arena.bytes(), arena.live_bytes * 11 / 10);
  std::map<int64_t, int> free_from;
  for (size_t i = 0; i < buffers.size(); ++i) {
    int& step = free_from[arena.spots[i].offset];
    ASSERT_LE(step, buffers[i].first_step);
    step = buffers[i].last_step + 1;
  }
}

TEST(Arena, FindsWhatLargestFirstMisses) {
  constexpr int64_t unit = 1 << 20;
  const Arena arena = plan_arena(
      {{4 * unit, 0, 1}, {3 * unit, 1, 2}, {3 * unit, 2, 3}, {4 * unit, 3, 4}}, INT64_MAX);
  EXPECT_EQ(arena.bytes(), 7 * unit);
}

TEST(Arena, AChainNeedsRoomForTwo) {
  const Arena arena = plan_arena({{640, 0, 1}, {640, 1, 2}, {640, 2, 3}, {640, 3, 4}}, INT64_MAX);
  EXPECT_EQ(arena.bytes(), 1280);
  EXPECT_EQ(arena.live_bytes, 1280);
}

}  // namespace
}  // namespace tilewise::test
