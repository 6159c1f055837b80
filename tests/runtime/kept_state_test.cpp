#include <thread>

#include "harness/expect.h"
#include "harness/random.h"

namespace tilewise::test {
namespace {

using testing::ElementsAre;

/// Appends x to the past, and attends to all of that. The Gather comes last, and can be made to
/// fail.
Graph growing_cache() {
  Graph graph;
  const Value x = graph.input("x", DType::f32, {2, "tokens", 4});
  const Value past = graph.input("past", DType::f32, {2, "past", 4});
  const Value present = graph.add(Concat{1}, {past, graph.add(Unary{Unary::Function::abs}, {x})});
  const Value y = graph.add(Attention{}, {x, present, present});
  graph.output("y", graph.add(Gather{}, {y, graph.input("at", DType::i64, {1})}));
  graph.output("present", present);
  return graph;
}

class KeptStateOn : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (GetParam() == std::string("opencl") && !tests_opencl()) GTEST_SKIP();
    model.emplace(growing_cache(), Options{GetParam(), 1});
  }

  Model new_decoder() const { return model->with_state({{"present", "past"}}); }

  static Inputs tokens(Random& r, int64_t count, int64_t at = 1) {
    return {{"x", r.floats({2, count, 4})}, {"at", Tensor::from<int64_t>({1}, {at})}};
  }

  /// Holds each step of a new state to the bits of the model that is fed its own outputs.
  void converse(int seed, int steps) const {
    Random r(seed);
    const Model decoder = new_decoder();
    Tensor past = r.floats({2, r.between(0, 3), 4});
    for (int step = 0; step < steps; ++step) {
      Inputs inputs = tokens(r, r.pick({1, 1, 1, 2, 0, 9}));
      if (step == 0) inputs["past"] = past;
      const std::vector<Tensor> actual = decoder.run(inputs);
      inputs["past"] = past;
      const std::vector<Tensor> expected = model->run(inputs);
      ASSERT_TRUE(agrees(actual[0], expected[0], 0)) << "step " << step;
      ASSERT_TRUE(agrees(actual[1], expected[1], 0)) << "step " << step;
      ASSERT_TRUE(actual[1].info().is_dense());
      std::fill_n(actual[1].data<float>(), actual[1].info().elements(), NAN);  // it is a copy
      past = expected[1];
    }
  }

  std::optional<Model> model;
};

INSTANTIATE_TEST_SUITE_P(, KeptStateOn, testing::Values("cpu", "opencl"),
                         [](const auto& each) { return std::string(each.param); });

TEST_P(KeptStateOn, EachCallGivesTheBitsOfOneThatIsFedThePast) { converse(0, 60); }

TEST_P(KeptStateOn, ThreadsHaveStatesOfTheirOwnOnOneModel) {
  std::vector<std::jthread> threads;
  for (int seed = 1; seed <= 3; ++seed) threads.emplace_back([this, seed] { converse(seed, 20); });
}

TEST_P(KeptStateOn, ACacheGrowsWithNoCopy) {
  Random r(0);
  const Model decoder = new_decoder();
  Inputs first = tokens(r, 5);
  first["past"] = r.floats({2, 0, 4});
  decoder.run(first, {.outputs = {"y"}});
  const PlanReport report = decoder.plan(tokens(r, 1));
  const auto concat = std::ranges::find(report.steps, "Concat", &StepReport::op);
  ASSERT_NE(concat, report.steps.end());
  EXPECT_EQ(concat->algorithm, "in_place");
  EXPECT_EQ(concat->outputs[0].shape, (Dims{2, 6, 4}));
}

TEST_P(KeptStateOn, ACallThatFailsOrIsCancelledChangesNothing) {
  Random r(0);
  const Model decoder = new_decoder();
  Inputs first = tokens(r, 3);
  first["past"] = r.floats({2, 2, 4});
  const Tensor before = decoder.run(first)[1];

  EXPECT_THAT([&] { decoder.run(tokens(r, 1, /*at=*/7)); }, fails_with("the index 7"));
  Inputs restart = tokens(r, 1, /*at=*/7);
  restart["past"] = r.floats({2, 1, 4});
  EXPECT_THAT([&] { decoder.run(restart); }, fails_with("the index 7"));
  for (int steps = 0; steps < 4; ++steps) {
    int asked = 0;
    EXPECT_THAT(
        [&] { decoder.run(tokens(r, 2), {.is_cancelled = [&] { return asked++ == steps; }}); },
        fails_with("cancelled"));
  }
  EXPECT_TRUE(agrees(decoder.run(tokens(r, 0))[1], before, 0));
}

TEST_P(KeptStateOn, TheCallersTensorsAreNeitherKeptNorWritten) {
  Random r(0);
  const Model decoder = new_decoder();
  const Tensor whole = r.floats({2, 9, 4});
  const Tensor original = whole.clone();
  const Tensor received({.shape = {2, 4, 4}});
  Inputs first = tokens(r, 1);
  first["past"] = whole.slice(1, 0, 3);
  decoder.run(first, {.outputs = {"present"}, .into = {{"present", received}}});
  EXPECT_TRUE(agrees(whole, original, 0));
  const Tensor expected = received.clone();
  for (const Tensor& own : {whole, received})
    std::fill_n(own.data<float>(), own.info().elements(), NAN);
  EXPECT_TRUE(agrees(decoder.run(tokens(r, 0))[1], expected, 0));
}

TEST(KeptState, AShortWideCacheTakesLittleRoomToGrow) {
  constexpr int64_t rows = 1 << 18;  // a MiB for each column
  Graph graph;
  const Value x = graph.input("x", DType::f32, {rows, 1});
  const Value past = graph.input("past", DType::f32, {rows, "past"});
  graph.output("present", graph.add(Concat{1}, {past, graph.add(Relu{}, {x})}));
  graph.output("y", graph.add(Unary{Unary::Function::abs}, {x}));
  const Model model(graph, Options{.threads = 1, .memory_limit = 16 << 20});
  const Model decoder = model.with_state({{"present", "past"}});
  Random r(0);
  const Tensor column = r.floats({rows, 1});
  decoder.run({{"x", column}, {"past", column}}, {.outputs = {"y"}});
  const PlanReport report = decoder.plan({{"x", column}});
  const auto concat = std::ranges::find(report.steps, "Concat", &StepReport::op);
  ASSERT_NE(concat, report.steps.end());
  EXPECT_EQ(concat->algorithm, "in_place");
}

TEST(KeptState, ValuesMayPassThroughOrChangePlaces) {
  Graph graph;
  const Value a = graph.input("a", DType::f32, {"n"});
  const Value b = graph.input("b", DType::f32, {"m"});
  graph.output("next_a", graph.add(Concat{}, {a, b}));
  graph.output("next_b", a);
  graph.output("same_c", graph.input("c", DType::f32, {1}));
  const Model words = Model(graph).with_state({{"next_a", "a"}, {"next_b", "b"}, {"same_c", "c"}});
  const auto letter = [](float value) { return Tensor::from<float>({1}, {value}); };
  const Tensor c = letter(7);
  words.run({{"a", letter(0)}, {"b", letter(1)}, {"c", c}});
  *c.data<float>() = 8;
  words.run({});
  words.run({});
  const std::vector<Tensor> last = words.run({});
  EXPECT_THAT(last[0].to_vector<float>(), ElementsAre(0, 1, 0, 0, 1, 0, 1, 0));
  EXPECT_THAT(last[1].to_vector<float>(), ElementsAre(0, 1, 0, 0, 1));
  EXPECT_THAT(last[2].to_vector<float>(), ElementsAre(7));
}

TEST(KeptState, MistakesAreNamed) {
  Random r(0);
  const Model model(growing_cache());
  EXPECT_THAT(([&] { model.with_state({{"z", "past"}}); }), fails_with("no output \"z\""));
  EXPECT_THAT(([&] { model.with_state({{"y", "z"}}); }), fails_with("no input \"z\""));
  EXPECT_THAT(([&] {
                model.with_state({{"y", "x"}, {"present", "x"}});
              }),
              fails_with("two outputs"));
  const Model decoder = model.with_state({{"present", "past"}});
  Inputs inputs{{"x", r.floats({2, 1, 4})}, {"at", Tensor::from<int64_t>({1}, {0})}};
  EXPECT_THAT([&] { decoder.run(inputs); }, fails_with("\"past\" is missing"));
  inputs["past"] = r.floats({2, 1, 4});
  const auto runs_again = [&] { return decoder.run(inputs).empty(); };
  EXPECT_THAT([&] { decoder.run(inputs, {.is_cancelled = runs_again}); },
              fails_with("another call"));
}

}  // namespace
}  // namespace tilewise::test
