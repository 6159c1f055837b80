// Memory stays level, and running out of it is an error like any other.
#include "harness/expect.h"
#include "harness/native.h"
#include "harness/networks.h"
#include "harness/random.h"

namespace {

/// The call of `new` on this thread that is to fail, counting down to 1.
thread_local int64_t failing_allocation = 0;

}  // namespace

#if !TILEWISE_SANITIZED
void* operator new(size_t bytes) {
  const bool fails = failing_allocation > 0 && --failing_allocation == 0;
  void* block = fails ? nullptr : std::malloc(bytes);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }
#endif

namespace tilewise::test {
namespace {

TEST(Memory, OfAPlansOwnWeightsGoesWithTheirPackedForm) {
  WeightCache cache;
  auto weight = std::make_shared<float>(1);
  const std::weak_ptr<float> watched = weight;
  WeightCache::Packed packed =
      cache.get(Tensor::borrow({}, weight.get(), weight), {}, "", 1, [](float* to) { *to = 2; });
  weight.reset();
  EXPECT_FALSE(watched.expired());
  packed.reset();
  EXPECT_TRUE(watched.expired());
}

TEST(Memory, OfAFreedOutputServesALaterRunButNeverThatOfOneThatIsHeld) {
  Graph graph;
  graph.output("y", graph.add(Relu{}, {graph.input("x", DType::f32, {"n"})}));
  std::optional<Model> model(graph);
  const auto run = [&](int64_t count, double value) {
    return model->run({{"x", compute(Fill{{.shape = {count}}, value}, {})}})[0];
  };
  const Tensor held = run(100'000, 1);
  const void* freed = run(100'000, 2).raw_data();
  const Tensor next = run(100'100, 3);
  EXPECT_EQ(next.raw_data(), freed);
  model.reset();
  EXPECT_THAT(held.to_vector<float>(), testing::Each(1));
  EXPECT_THAT(next.to_vector<float>(), testing::Each(3));
}

TEST(MemoryLimit, RefusesWhatPassesItAndNothingElse) {
  const Model model(mixed_network(), {.threads = 2, .memory_limit = 16 * mebibyte});
  const Inputs large = broadcast_ones(1000, 1000);
  EXPECT_THAT([&] { model.plan(large); }, fails_with("the memory limit is 16.0 MiB"));
  EXPECT_THAT([&] { model.run(large); }, fails_with("the memory limit is 16.0 MiB"));
  EXPECT_TRUE(agrees(model.run(broadcast_ones(99, 99))[0],
                     Model(mixed_network()).run(broadcast_ones(99, 99))[0], 0));
}

TEST(MemoryLimit, IsTheMachinesMemoryByDefault) {
  EXPECT_THAT([] { Model(mixed_network()).run(broadcast_ones(1 << 20, 1 << 20)); },
              fails_with("the memory limit is"));
}

TEST(MemoryLimit, LeavesOutWhatTheCallerHolds) {
  Graph graph;
  graph.output("y", graph.add(Relu{}, {graph.input("x", DType::f32, {1, 16, 128, 128})}));
  const Model model(graph, {.memory_limit = 3 * mebibyte});
  std::vector<Tensor> held;
  for (int run = 0; run < 8; ++run)
    EXPECT_NO_THROW(held.push_back(model.run(broadcast_ones(128, 128))[0]));
}

TEST(MemoryLimit, CountsPackedWeightsAndSingleOperators) {
  const Tensor weights = Random(0).floats({1024, 512});
  const TensorInfo row{.shape = {1, 1024}};
  const Options small{.memory_limit = mebibyte};
  Graph graph;
  graph.output(
      "y", graph.add(MatMul{}, {graph.input("x", DType::f32, {1, 1024}), graph.constant(weights)}));
  EXPECT_THAT([&] { return Model(graph, small); }, fails_with("the memory limit is 1.0 MiB"));

  const Device device = Device::open(small);
  EXPECT_THAT([&] { device.configure(MatMul{}, {row, weights}); }, fails_with("memory limit"));
  EXPECT_THAT([&] { device.configure(Relu{}, {weights}).run({}); }, fails_with("memory limit"));
  EXPECT_THAT([&] { device.allocate(weights.info()); }, fails_with("memory limit"));
  EXPECT_THAT([] { Device::open({.memory_limit = -1}); }, fails_with("a number of bytes"));
}

TEST(MemoryLimit, CountsSharedWeightsOnceWhicheverPlanPackedThem) {
  Graph graph;
  const Value weights = graph.constant(Random(0).floats({512, 512}));  // 1 MiB
  Value y = graph.input("x", DType::f32, {"rows", 512});
  for (int layer = 0; layer < 4; ++layer) y = graph.add(MatMul{}, {y, weights});
  graph.output("y", y);
  const Model model(graph, {.threads = 1, .memory_limit = 2 * mebibyte});
  const Inputs large{{"x", Random(0).floats({200, 512})}};  // with 1.2 MiB of tensors
  EXPECT_THAT([&] { model.run(large); }, fails_with("memory limit"));
  EXPECT_NO_THROW(model.run({{"x", Random(0).floats({8, 512})}}));
  EXPECT_THAT([&] { model.run(large); }, fails_with("memory limit"));
}

TEST(MemoryLimit, LeavesOutTheModelsFilesHoweverTheyCome) {
  const std::vector<float> data(mebibyte);
  const std::string file = onnx_sum("bias.bin");
  EXPECT_NO_THROW(Model::from_files({bytes_in(file), {{"bias.bin", bytes_in(data)}}},
                                    {.memory_limit = mebibyte}));
}

/// Whether the allocation was reached. `body` may only succeed, or say that memory ran out.
bool survives_failure_of(int64_t allocation, FunctionRef<void()> body) {
  failing_allocation = allocation;
  try {
    body();
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), testing::HasSubstr("out of memory")) << "allocation " << allocation;
  }
  return std::exchange(failing_allocation, 0) == 0;
}

int64_t allocations_of(FunctionRef<void()> body) {
  failing_allocation = INT64_MAX;
  body();
  return INT64_MAX - std::exchange(failing_allocation, 0);
}

TEST(Allocations, OfAReBindAreAFewForEachStepAndThoseOfAWarmRunNone) {
  if (TILEWISE_SANITIZED) GTEST_SKIP() << "a sanitizer has its own operator new";
  constexpr int layers = 20;
  constexpr int steps = 5 * layers;
  const Model model(transformer_network(layers), {.threads = 1});
  const auto allocations_at = [&](int64_t length) {
    const Inputs inputs{{"x", Random(0).floats({length, 16})}};
    return allocations_of([&] { model.run(inputs); });
  };
  const int64_t of_first_plan = allocations_at(5);
  allocations_at(6);
  EXPECT_LT(allocations_at(7), std::min<int64_t>(5 * steps, of_first_plan / 3));
  EXPECT_LT(allocations_at(7), 12);
}

TEST(MemoryLimit, ASizeThatFitsDoesSoWhateverRanBefore) {
  Graph graph;
  const Value x = graph.input("x", DType::f32, {1, 96, "side", "side"});
  const Value weights = graph.constant(Random(0).floats({96, 96, 3, 3}));
  graph.output("y", graph.add(Conv2d{.pads = {1, 1, 1, 1}}, {x, weights}));
  const auto at = [](int64_t side) { return Inputs{{"x", Random(0).floats({1, 96, side, side})}}; };
  const std::array sides{8, 24, 12};  // which take different Winograd tiles
  int64_t needed = 0;
  for (const int64_t side : sides) {
    const PlanReport plan = Model(graph, {.threads = 1}).plan(at(side));
    needed = std::max(needed, plan.packed_bytes + plan.arena_bytes + plan.scratch_bytes);
  }
  const Model model(graph, {.threads = 1, .memory_limit = needed + mebibyte / 4});
  for (const int64_t side : sides) EXPECT_NO_THROW(model.run(at(side))) << side;
}

TEST(PackedWeights, CountOnceHoweverManyStepsReadThem) {
  Graph graph;
  const Value weights = graph.constant(Random(0).floats({64, 64}));
  Value x = graph.input("x", DType::f32, {1, 64});
  for (int i = 0; i < 10; ++i) x = graph.add(MatMul{}, {x, weights});
  graph.output("y", x);
  EXPECT_EQ(Model(graph).plan({{"x", Tensor({.shape = {1, 64}})}}).packed_bytes, 64 * 64 * 4);
}

TEST(OutOfMemory, InAReBindIsAnErrorThatTheModelSurvives) {
  if (!runs_natively()) GTEST_SKIP() << "it is slow, and a sanitizer has its own operator new";
  const Graph graph = transformer_network(2);
  const Inputs inputs{{"x", Random(0).floats({7, 16})}};
  const Tensor expected = Model(graph).run(inputs)[0];
  for (int64_t allocation = 1;; ++allocation) {
    const Model model(graph, {.threads = 1});
    model.run({{"x", Random(0).floats({5, 16})}});
    if (!survives_failure_of(allocation, [&] { model.run(inputs); })) break;
    ASSERT_TRUE(agrees(model.run(inputs)[0], expected, 0)) << "allocation " << allocation;
  }
}

TEST(OutOfMemory, AtAnyAllocationIsAnErrorThatTheModelSurvives) {
  if (!runs_natively()) GTEST_SKIP() << "it is slow, and a sanitizer has its own operator new";
  const Graph graph = mixed_network();
  const Inputs inputs = broadcast_ones(6, 6);
  const Tensor expected = Model(graph).run(inputs)[0];
  for (int64_t allocation = 1;; ++allocation) {
    const Model model(graph, {.threads = 2});
    if (!survives_failure_of(allocation, [&] { model.run(inputs); })) break;
    ASSERT_TRUE(agrees(model.run(inputs)[0], expected, 0)) << "allocation " << allocation;
  }

  const std::string file = onnx_sum();
  int64_t allocation = 1;
  while (survives_failure_of(allocation, [&] { Model::from_bytes(bytes_in(file)); })) ++allocation;
  EXPECT_GT(allocation, 20);
}

}  // namespace
}  // namespace tilewise::test
