// Squeeze-and-excite as one step of two launches.
#include "harness/environment.h"
#include "opencl/joint_offers.h"

namespace tilewise::test {
namespace {

struct GatedBlock {
  Dims shape;
  int64_t hidden = 6;
  bool has_biases = true;
  bool gates_come_first = true;
  bool shows_gates = false;
  /// Where the block's channels begin among those of the input, which moves them off their vectors.
  int64_t first_channel = 0;
  /// Whether a 1 x 1 convolution and a depthwise one make the image.
  bool is_expanded = false;
};

/// Holds it to the reference, and says whether it was joined.
bool check_gated_block(Random& r, const GatedBlock& block) {
  Graph graph;
  const auto dense = [&](Value input, int64_t inputs, int64_t outputs, const Unary& activation) {
    std::vector operands{input, graph.constant(r.floats({outputs, inputs, 1, 1}))};
    if (block.has_biases) operands.push_back(graph.constant(r.floats({outputs})));
    return graph.add(Conv2d{.activation = activation}, operands);
  };
  const Dims& shape = block.shape;
  const Dims wide{shape[0], shape[2], shape[3], shape[1] + 4};
  const Value pixels = graph.input("x", DType::f32, {wide[0], wide[1], wide[2], wide[3]});
  const Value all = graph.add(Transpose{{0, 3, 1, 2}}, {graph.add(Relu{}, {pixels})});
  Value x = graph.add(Slice{1, block.first_channel, block.first_channel + shape[1]}, {all});
  if (block.is_expanded) {
    x = graph.add(
        Conv2d{.pads = 1, .groups = shape[1]},
        {dense(x, shape[1], shape[1], Relu{}), graph.constant(r.floats({shape[1], 1, 3, 3}))});
  }
  const Value mean = graph.add(Reduce{.axes = {2, 3}, .keep_dims = true}, {x});
  const Value hidden = dense(mean, shape[1], block.hidden, {Unary::Function::silu});
  const Value gates = dense(hidden, block.hidden, shape[1], {Unary::Function::sigmoid});
  const Value y = graph.add(Binary{Binary::Function::multiply},
                            block.gates_come_first ? std::vector{gates, x} : std::vector{x, gates});
  graph.output("y", graph.add(Transpose{{0, 2, 3, 1}}, {y}));
  if (block.shows_gates) graph.output("gates", gates);

  const Inputs inputs{{"x", r.floats(wide)}};
  const Model model(graph, {"opencl"});
  const Tensor actual = model.run(inputs)[0];
  EXPECT_TRUE(agrees(actual, Model(graph, {"cpu:reference"}).run(inputs)[0], 1e-5));
  EXPECT_TRUE(agrees(model.run(inputs)[0], actual, 0));
  const std::vector<StepReport> steps = model.plan(inputs).steps;
  return std::ranges::any_of(steps, [&](const StepReport& step) {
    return step.algorithm == (block.is_expanded ? "pointwise_depthwise" : "squeeze_excite") &&
           step.launches.size() == 2;
  });
}

using OpenclSqueezeExcite = OnOpencl;

TEST_F(OpenclSqueezeExcite, AnyBlockAgreesWithTheReference) {
  sweep(40, [](Random& r, int seed) {
    const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", seed % 3 == 0 ? "work_group=64" : "");
    const int64_t side = seed % 4 == 0 ? 40 : 9;
    EXPECT_TRUE(check_gated_block(r, {.shape = {r.between(1, 3), 4 * r.between(2, 40),
                                                r.between(2, side), r.between(1, side)},
                                      .hidden = seed % 10 == 0 ? 70 : r.between(5, 20),
                                      .has_biases = !r.one_in(3),
                                      .gates_come_first = r.one_in(2),
                                      .first_channel = r.pick({0, 0, 1})}));
  });
}

TEST_F(OpenclSqueezeExcite, TheConvolutionsBeforeABlockTakeItsSqueezeAlong) {
  if (!allows_large_groups()) GTEST_SKIP() << "the driver's work-groups are too small";
  int joined = 0;
  sweep(20, [&](Random& r, int seed) {
    const int64_t side = seed % 4 == 0 ? 30 : 8;
    joined += check_gated_block(r, {.shape = {r.between(1, 2), 4 * r.between(2, 10),
                                              r.between(3, side), r.between(3, side)},
                                    .hidden = seed % 10 == 1 ? 270 : r.between(5, 20),
                                    .has_biases = !r.one_in(3),
                                    .gates_come_first = r.one_in(2),
                                    .is_expanded = true});
  });
  EXPECT_GT(joined, 0);
}

TEST_F(OpenclSqueezeExcite, GatesThatOthersReadAndRaggedChannelsKeepTheirOwnSteps) {
  Random r(0);
  EXPECT_FALSE(check_gated_block(r, {.shape = {1, 16, 3, 3}, .shows_gates = true}));
  EXPECT_FALSE(check_gated_block(r, {.shape = {1, 18, 3, 3}}));
}

/// Small enough for Oclgrind.
using OpenclKernelsInGraphs = OnOpencl;

TEST_F(OpenclKernelsInGraphs, ImagesAreSqueezedAndExcited) {
  Random r(0);
  EXPECT_TRUE(check_gated_block(r, {.shape = {2, 12, 3, 5}}));
  if (allows_large_groups()) {
    EXPECT_TRUE(check_gated_block(r, {.shape = {1, 12, 3, 4}, .is_expanded = true}));
  }
}

}  // namespace
}  // namespace tilewise::test
