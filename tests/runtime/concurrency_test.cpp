// Many threads at once. `./dev test --threads` runs these under ThreadSanitizer.
#include <latch>
#include <thread>

#include "harness/expect.h"
#include "harness/networks.h"
#include "harness/random.h"

namespace tilewise::test {
namespace {

void on_four_threads(FunctionRef<void(Random&)> work) {
  std::latch ready(4);
  std::vector<std::jthread> threads;
  for (int seed = 0; seed < 4; ++seed) {
    threads.emplace_back([&, seed] {
      Random random(seed);
      ready.arrive_and_wait();
      work(random);
    });
  }
}

TEST(Concurrency, ThreadsShareModelsAtMoreShapesThanThereArePlans) {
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
