// Many threads at once. `./dev test --threads` runs these under ThreadSanitizer.
#include <atomic>
#include <thread>

#include "harness/expect.h"
#include "harness/networks.h"
#include "harness/random.h"

namespace tilewise::test {
namespace {

/// As std::latch, which in GCC 12 loses wake-ups on Windows.
class Latch {
 public:
  explicit Latch(int count) : count_(count) {}

  void count_down() { --count_; }
  void wait() const {
    while (count_ > 0) std::this_thread::yield();
  }

 private:
  std::atomic<int> count_;
};

void on_four_threads(FunctionRef<void(Random&)> work) {
  Latch ready(4);
  std::vector<std::jthread> threads;
  for (int seed = 0; seed < 4; ++seed) {
    threads.emplace_back([&, seed] {
      Random random(seed);
      ready.count_down();
      ready.wait();
      work(random);
    });
  }
}

TEST(Concurrency, ThreadsShareModelsAtManyShapes) {
  const Graph graph = mixed_network();
  const Model alone(graph, {.threads = 1});
  Random source(0);
  std::vector<std::pair<Inputs, Tensor>> cases;
  for (int width = 1; width <= 24; ++width) {
    const Inputs inputs{{"x", source.floats({width % 3, 16, 5, width})}};
    cases.emplace_back(inputs, alone.run(inputs)[0]);
  }

  const Model models[] = {Model(graph, {.threads = 1}), Model(graph, {.threads = 3})};
  on_four_threads([&](Random& random) {
    for (int round = 0; round < 60; ++round) {
      const auto& [inputs, expected] = cases[random.between(0, std::ssize(cases) - 1)];
      const Model& model = models[random.between(0, 1)];
      if (random.one_in(8)) model.profile(inputs);
      EXPECT_TRUE(agrees(model.run(inputs)[0], expected, 0));
    }
  });
}

TEST(Concurrency, OneShapeIsPlannedWhileAnotherIsHeldUpInItsPlanning) {
  // Only the large size has a use for Winograd's weights, and packing them goes to the executor.
  std::atomic<bool> holds_up = false;
  Latch is_held_up(1);
  Latch may_go_on(1);
  const Executor executor = [&](int count, const std::function<void(int)>& job) {
    if (holds_up.exchange(false)) {
      is_held_up.count_down();
      may_go_on.wait();
    }
    for (int i = 0; i < count; ++i) job(i);
  };
  Random random(0);
  Graph graph;
  const Value x = graph.input("x", DType::f32, {"batch", 128, "height", "width"});
  graph.output("y",
               graph.add(Conv2d{.pads = 1}, {x, graph.constant(random.floats({128, 128, 3, 3}))}));
  const Model model(graph, {.threads = 2, .executor = executor});
  const auto of_shape = [](const Dims& shape) { return Inputs{{"x", Tensor({.shape = shape})}}; };
  model.plan(of_shape({1, 128, 1, 1}));

  holds_up = true;
  const std::jthread slow([&] { model.plan(of_shape({1, 128, 48, 48})); });
  is_held_up.wait();
  EXPECT_EQ(model.plan(of_shape({2, 128, 1, 1})).steps.back().outputs[0].shape[0], 2);
  may_go_on.count_down();
}

TEST(Concurrency, ThreadsAskForOtherOutputsOfModelsOnOneDevice) {
  Graph graph;
  Value x = graph.input("x", DType::f32, {"n"});
  constexpr int outputs = 12;  // more than a model keeps specialisations for
  for (int i = 0; i < outputs; ++i) {
    x = graph.add(Binary{}, {x, graph.constant(Tensor::from<float>({}, {1}))});
    graph.output(std::to_string(i), x);
  }
  const Device device = Device::open({.threads = 2});
  const Model models[] = {Model(graph, device), Model(graph, device)};
  on_four_threads([&](Random& random) {
    for (int round = 0; round < 100; ++round) {
      const int64_t index = random.between(0, outputs - 1);
      const int64_t size = random.between(1, 9);
      const Inputs inputs{{"x", Tensor::from({size}, std::vector<float>(size))}};
      const Tensor y = models[round % 2].run(inputs, {.outputs = {std::to_string(index)}})[0];
      EXPECT_EQ(y.to_vector<float>(), std::vector<float>(size, index + 1));
    }
  });
}

TEST(Concurrency, ThreadsMakeAndDestroyModelsOfOneGraph) {
  const Graph graph = mixed_network();
  const Inputs inputs{{"x", Random(0).floats({1, 16, 8, 8})}};
  const Tensor expected = Model(graph).run(inputs)[0];
  on_four_threads([&](Random&) {
    for (int round = 0; round < 10; ++round) {
      EXPECT_TRUE(agrees(Model(graph, {.threads = 2}).run(inputs)[0], expected, 0));
    }
  });
}

TEST(Concurrency, SomeThreadsFeedADefaultAndOthersFail) {
  const Model model = Model::from_bytes(bytes_in(onnx_sum()));
  const Tensor x = Tensor::from<float>({1, 2}, {1, 2});
  const Tensor bias = Tensor::from<float>({2}, {3, 4});
  on_four_threads([&](Random&) {
    for (int round = 0; round < 50; ++round) {
      EXPECT_EQ(model.run({{"x", x}, {"bias", bias}})[0].data<float>()[1], 6);
      EXPECT_EQ(model.run({{"x", x}})[0].data<float>()[1], 22);
      EXPECT_THROW(model.run({{"x", bias}}), Error);
    }
  });
}

TEST(Concurrency, ThreadsShareAKernel) {
  Random source(0);
  const Tensor x = source.floats({2, 16, 12, 12});
  const Kernel kernel =
      Device::open({.threads = 2}).configure(Conv2d{}, {x.info(), source.floats({16, 16, 3, 3})});
  const Tensor expected = kernel.run({x})[0];
  on_four_threads([&](Random&) {
    for (int round = 0; round < 30; ++round) EXPECT_TRUE(agrees(kernel.run({x})[0], expected, 0));
  });
}

}  // namespace
}  // namespace tilewise::test
