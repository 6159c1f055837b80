// Squeeze-and-excite as one step of two launches.
#include "harness/environment.h"
#include "harness/expect.h"
#include "harness/random.h"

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
  const Value x = graph.add(Slice{1, block.first_channel, block.first_channel + shape[1]}, {all});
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
  return std::ranges::count(steps, "squeeze_excite", &StepReport::algorithm) == 1;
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
}

}  // namespace
}  // namespace tilewise::test
