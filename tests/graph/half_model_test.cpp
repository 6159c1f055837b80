// Whole models with Precision::bf16 and Precision::f16, on the CPU's own instructions.
#include <cmath>
#include <set>

#include "core/strides.h"
#include "cpu/backend.h"
#include "harness/expect.h"
#include "harness/random.h"
#include "opencl/relative_error.h"
#include "os/cpu.h"

namespace tilewise::test {
namespace {

using testing::IsSupersetOf;

/// It has each kind of step that reads or writes 16-bit floats.
Graph image_network() {
  Random random(0);
  Graph graph;
  const auto weights = [&](const Dims& shape, int64_t terms) {
    const Tensor factor = Tensor::from<float>({}, {2 / std::sqrt(static_cast<float>(terms))});
    return graph.constant(
        compute(Binary{Binary::Function::multiply}, {random.floats(shape), factor}));
  };
  const auto conv = [&](const Conv2d& op, Value x, const Dims& shape) {
    return graph.add(op, {x, weights(shape, shape[1] * shape[2] * shape[3])});
  };
  const Value x = graph.input("x", DType::f32, {1, 3, {}, {}});
  const Value stem = conv({.stride = 2, .pads = 1, .activation = Relu{}}, x, {32, 3, 3, 3});
  const Value wide = conv({.activation = Relu{}}, stem, {192, 32, 1, 1});
  const Value filtered = conv({.pads = 1, .groups = 192}, wide, {192, 1, 3, 3});
  const Value block = graph.add(Binary{}, {stem, conv({}, filtered, {32, 192, 1, 1})});
  const Value branch = conv({.activation = Unary{Unary::Function::silu}}, block, {48, 32, 1, 1});
  const Value joined = graph.add(Concat{1}, {block, branch});
  const Value padded = graph.add(Pad{{{1, 0}, {0, 1}}, Pad::Mode::constant, 0.5}, {joined});
  const Value small = conv({.stride = 4}, padded, {64, 80, 3, 3});
  const Value gated = conv({}, graph.add(Unary{Unary::Function::tanh}, {small}), {64, 64, 1, 1});
  const Value large = graph.add(Deconv2d{.stride = 2}, {gated, weights({64, 32, 2, 2}, 64)});
  const Value rows = graph.add(Transpose{{0, 2, 3, 1}}, {large});
  graph.output("y", graph.add(MatMul{}, {rows, weights({32, 40}, 32)}));
  return graph;
}

void expect_close_to_floats_and_repeatable(Precision precision, double most_error) {
  const Graph graph = image_network();
  const Model floats(graph, {.threads = 1});
  const Model serial(graph, {.threads = 1, .precision = precision});
  for (const int64_t side : {9, 96, 31}) {
    const Inputs inputs{{"x", Random(0).floats({1, 3, side, side + 1})}};
    const Tensor actual = serial.run(inputs)[0];
    EXPECT_LT(relative_error(actual, floats.run(inputs)[0]), most_error);
    const Model fresh(graph, {.threads = 5, .precision = precision});
    EXPECT_TRUE(agrees(fresh.run(inputs)[0], actual, 0));
  }
}

/// The operators whose outputs have that type. No step may be a Cast, or run on the reference.
std::set<std::string> writers_of(DType type, const Graph& graph, const Options& options) {
  const Inputs inputs{{"x", Random(0).floats({1, 3, 96, 96})}};
  std::set<std::string> writers;
  for (const StepReport& step : Model(graph, options).plan(inputs).steps) {
    EXPECT_NE(step.op, "Cast");
    EXPECT_NE(step.algorithm, "reference");
    if (step.outputs[0].type == type) writers.insert(step.op);
  }
  return writers;
}

TEST(BfloatModels, AreCloseToFloatsAndGiveTheSameBitsWhateverRanBefore) {
  expect_close_to_floats_and_repeatable(Precision::bf16, 1e-2);
}

TEST(BfloatModels, StoreNarrowTensorsAndCastNothing) {
  const Options options{.threads = 1, .precision = Precision::bf16};
  const Request product{.op = MatMul{},
                        .inputs = {dense({.shape = {4, 64}}), Random(0).floats({64, 64})},
                        .outputs = {dense({.shape = {4, 64}})},
                        .has_trained_weights = true};
  if (!cpu::open("", options)->takes_halves(product)) GTEST_SKIP() << "no fast bfloat16 here";
  EXPECT_THAT(writers_of(DType::bf16, image_network(), options),
              IsSupersetOf({"Conv2d", "Deconv2d", "Pad"}));
}

TEST(BfloatModels, RunAsFloatsWithoutSuchInstructions) {
  if (cpu_features().arm_bf16) GTEST_SKIP() << "the plainest variant has them";
  const std::vector<std::string> variants = cpu_variants();
  const std::string& plain = variants[std::max<size_t>(variants.size(), 2) - 2];
  const Inputs inputs{{"x", Random(0).floats({1, 3, 9, 9})}};
  const auto result = [&](Precision precision) {
    return Model(image_network(), {plain, 1, precision}).run(inputs)[0];
  };
  EXPECT_TRUE(agrees(result(Precision::bf16), result(Precision::f32), 0));
}

TEST(Float16Models, RunAsFloatsWithoutSuchInstructions) {
  if (cpu_features().arm_f16) GTEST_SKIP() << "this CPU has them";
  const Inputs inputs{{"x", Random(0).floats({1, 3, 9, 9})}};
  const auto result = [&](Precision precision) {
    return Model(image_network(), {.threads = 1, .precision = precision}).run(inputs)[0];
  };
  EXPECT_TRUE(agrees(result(Precision::f16), result(Precision::f32), 0));
}

class Float16ModelsOnArm : public testing::Test {
 protected:
  void SetUp() override {
    if (!cpu_features().arm_f16) GTEST_SKIP() << "no arithmetic in float16 here";
  }

  /// A 1x1 convolution, whose weights are up to that magnitude.
  Value pointwise(Value input, int64_t channels, float magnitude = 0.2F) {
    const Tensor weights =
        compute(Binary{Binary::Function::multiply},
                {random.floats({32, channels, 1, 1}), Tensor::from<float>({}, {magnitude})});
    return graph.add(Conv2d{}, {input, graph.constant(weights)});
  }

  double error_of(Value y) {
    graph.output("y", y);
    const Inputs inputs{{"x", random.floats({1, 3, 8, 8})}};
    return relative_error(Model(graph, options).run(inputs)[0], Model(graph).run(inputs)[0]);
  }

  const Options options{.threads = 1, .precision = Precision::f16};
  Random random{0};
  Graph graph;
  const Value x = graph.input("x", DType::f32, {1, 3, {}, {}});
};

TEST_F(Float16ModelsOnArm, AreCloseToFloatsAndGiveTheSameBitsWhateverRanBefore) {
  expect_close_to_floats_and_repeatable(Precision::f16, 4e-3);
}

TEST_F(Float16ModelsOnArm, StoreNarrowTensorsAndCastNothing) {
  EXPECT_THAT(writers_of(DType::f16, image_network(), options),
              IsSupersetOf({"Conv2d", "Deconv2d", "Pad"}));
  const Value features = pointwise(pointwise(x, 3), 32);
  const Value gated =
      graph.add(Binary{Binary::Function::multiply}, {features, pointwise(features, 32)});
  const Value pooled = graph.add(Pool2d{.kernel = {2, 2}, .stride = {2, 2}}, {gated});
  graph.output("y", pointwise(pooled, 32));
  EXPECT_THAT(writers_of(DType::f16, graph, options), testing::SizeIs(3));
}

TEST_F(Float16ModelsOnArm, RunAModelThatIsInFloat16) {
  const auto halves = [&](const Dims& shape) {
    return compute(Cast{DType::f16}, {random.floats(shape)});
  };
  Graph narrow;
  const Value input = narrow.input("x", DType::f16, {1, 16, 6, 64});
  const Value features =
      narrow.add(Conv2d{.activation = Relu{}},
                 {input, narrow.constant(halves({24, 16, 1, 1})), narrow.constant(halves({24}))});
  const Value rows = narrow.add(Binary{Binary::Function::multiply},
                                {features, narrow.constant(halves({24, 1, 1}))});
  narrow.output("y", narrow.add(MatMul{}, {rows, narrow.constant(halves({64, 72})),
                                           narrow.constant(halves({72}))}));
  const Inputs inputs{{"x", halves({1, 16, 6, 64})}};
  const Model model(narrow, options);
  EXPECT_TRUE(agrees(model.run(inputs)[0], Model(narrow).run(inputs)[0], 4e-3));
  for (const StepReport& step : model.plan(inputs).steps) {
    EXPECT_EQ(step.outputs[0].type, DType::f16) << step.op;
    EXPECT_NE(step.algorithm, "reference") << step.op;
  }
}

TEST_F(Float16ModelsOnArm, LeaveWeightsBeyondTheRangeToFloats) {
  const Value large = pointwise(pointwise(x, 3), 32, 1e6F);
  EXPECT_LT(error_of(pointwise(large, 32, 1e-7F)), 1e-5);
}

TEST_F(Float16ModelsOnArm, LeaveAnInputThatMayBeBeyondTheRangeToFloats) {
  const Value large = graph.add(Unary{Unary::Function::exp}, {pointwise(x, 3, 10)});
  EXPECT_LT(error_of(pointwise(large, 32)), 1e-5);
}

}  // namespace
}  // namespace tilewise::test
