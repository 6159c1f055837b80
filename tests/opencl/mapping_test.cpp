// Inputs and outputs that a device reaches in the host's memory.
#include "harness/environment.h"
#include "harness/expect.h"
#include "harness/random.h"
#include "opencl/driver_spy.h"
#include "opencl/tested_hardware.h"

namespace tilewise::test {
namespace {

class OpenclMapping : public OnOpencl {
 protected:
  static constexpr int64_t large = 100'003;

  void SetUp() override {
    OnOpencl::SetUp();
    if (IsSkipped()) return;
    spy.emplace();
    if (tested_hardware().limits.capped().mapping == 0)
      GTEST_SKIP() << "the device has memory of its own";
  }

  static Graph difference() {
    Graph graph;
    const Value a = graph.input("a", DType::f32, {"n"});
    const Value b = graph.input("b", DType::f32, {"n"});
    graph.output("y", graph.add(Binary{Binary::Function::subtract}, {a, b}));
    return graph;
  }

  /// Holds a run to the reference, and gives the number of its uploads and downloads.
  int64_t copies_for(const Tensor& a, const Tensor& b) {
    const auto copies = [&] {
      return spy->calls_of("clEnqueueWriteBuffer") + spy->calls_of("clEnqueueReadBuffer");
    };
    const int64_t before = copies();
    const Tensor y = Model(difference(), {"opencl"}).run({{"a", a}, {"b", b}})[0];
    EXPECT_TRUE(agrees(y, compute(Binary{Binary::Function::subtract}, {a, b}, "cpu:reference"), 0));
    return copies() - before;
  }

  /// With a gap on either side, so that it shares no page with another tensor.
  Tensor apart(int64_t length, int64_t first = 0) {
    constexpr int64_t gap = 1 << 14;
    return r.floats({length + 3 * gap}).slice(0, gap + first, gap + first + length);
  }

  Random r{0};
  std::optional<DriverSpy> spy;
};

TEST_F(OpenclMapping, LargeTensorsAreNotCopied) {
  EXPECT_EQ(copies_for(apart(large), apart(large, 4)), 0);
  EXPECT_EQ(copies_for(apart(large + 1).slice(0, large, -large - 2, -1), apart(large + 1)), 0);
}

TEST_F(OpenclMapping, SmallMisalignedAndOverlappingTensorsAreCopied) {
  EXPECT_EQ(copies_for(apart(100), apart(100)), 3);
  EXPECT_EQ(copies_for(apart(large), apart(large, 1)), 1);
  const Tensor both = apart(large + 8);
  EXPECT_EQ(copies_for(both.slice(0, 0, large), both.slice(0, 8, large + 8)), 1);
}

TEST_F(OpenclMapping, TheUserOrTheDriverCanRefuseIt) {
  {
    const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", "mapping=0");
    EXPECT_EQ(copies_for(apart(large), apart(large)), 3);
  }
  DriverSpy::refuse_to_pin();
  EXPECT_EQ(copies_for(apart(large), apart(large)), 3);
  DriverSpy::refuse_host_memory();
  EXPECT_EQ(copies_for(apart(large), apart(large)), 3);
}

TEST_F(OpenclMapping, EachRunReadsTheInputAnewAndKeepsNothingOfIt) {
  const Model model(difference(), {"opencl"});
  const Inputs inputs{{"a", apart(large)}, {"b", Tensor::from({large}, std::vector(large, 0.0F))}};
  std::vector<Tensor> outputs;
  for (int run = 0; run < 6; ++run) {
    inputs.at("a").data<float>()[large - 1] = static_cast<float>(run);
    outputs.push_back(run % 2 == 0 ? model.run(inputs)[0] : model.run_on_device(inputs)[0]);
  }
  for (int run = 0; run < 6; ++run) {
    EXPECT_EQ(outputs[run].is_on_host(), run % 2 == 0);
    EXPECT_EQ(outputs[run].to_vector<float>().back(), run);
  }
}

TEST_F(OpenclMapping, AKeptStateDoesNotFollowTheTensorThatStartedIt) {
  Graph graph;
  const Value state = graph.input("state", DType::f32, {large});
  graph.output("next", state);
  graph.output("y", graph.add(Binary{}, {state, state}));
  const Model model = Model(graph, {"opencl"}).with_state({{"next", "state"}});
  const Tensor start = apart(large);
  const Tensor first = model.run({{"state", start}})[1];
  start.data<float>()[0] += 1;
  EXPECT_TRUE(agrees(model.run({})[1], first, 0));
}

TEST_F(OpenclMapping, OnlyTheOutputCountsTowardsTheMemoryLimit) {
  const Inputs inputs{{"a", apart(large)}, {"b", apart(large)}};
  const auto run_within = [&](int64_t bytes) {
    return [=] { Model(difference(), {.device = "opencl", .memory_limit = bytes}).run(inputs); };
  };
  EXPECT_NO_THROW(run_within(6 * large)());
  EXPECT_THAT(run_within(3 * large), fails_with("the memory limit is"));
  const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", "mapping=0");
  EXPECT_THAT(run_within(6 * large), fails_with("the memory limit is"));
}

}  // namespace
}  // namespace tilewise::test
