// OpenCL in a process that has a life of its own: it exits, forks, has threads and runs for long.
#include <unistd.h>

#include <atomic>
#include <thread>

#include "harness/expect.h"
#include "harness/native.h"
#include "harness/random.h"
#include "linux/process.h"
#include "opencl/driver_spy.h"
#include "opencl/tested_hardware.h"
#include "runtime/open_backend.h"

namespace tilewise::test {
namespace {

class OpenclHost : public OnOpencl {
 protected:
  /// It has an arena, a constant, and tables that depend on the length of its input.
  static Graph network() {
    Graph graph;
    const Value x = graph.input("x", DType::f32, {"length"});
    const Value wide = graph.add(Resize{.scale = {2}}, {x});
    const Value padded = graph.add(Pad{{{1, 1}}, Pad::Mode::edge}, {wide});
    graph.output("y", graph.add(Binary{}, {padded, graph.constant(Tensor::from<float>({1}, {1}))}));
    return graph;
  }

  static Model new_model() { return Model(network(), {"opencl"}); }

  static Inputs filled(int64_t length, float value = 0) {
    return {{"x", Tensor::from({length}, std::vector(length, value))}};
  }

  static bool runs_right(const Model& model, int64_t length, float value = 0) {
    return model.run(filled(length, value))[0].to_vector<float>() ==
           std::vector(2 * length + 2, value + 1);
  }

  /// Any later call of OpenCL ends the process.
  static void forbid_calls() {
    DriverSpy::current->on_call = [] { _exit(3); };
  }
};

TEST_F(OpenclHost, TheDefaultDeviceIsTheFirstGpuThatCanRunTheKernels) {
  std::vector<opencl::Hardware> all(4, tested_hardware());
  all[0].is_gpu = false;
  all[1].is_gpu = all[2].is_gpu = all[3].is_gpu = true;
  all[1].obstacle = "it is big-endian";
  EXPECT_EQ(opencl::default_index(all), 2);
  all[2].obstacle = all[3].obstacle = all[1].obstacle;
  EXPECT_EQ(opencl::default_index(all), 0);
}

TEST_F(OpenclHost, ADeviceThatCannotRunTheKernelsIsRefusedWithTheReason) {
  cl_device_id device = tested_hardware().device;
  EXPECT_EQ(opencl::Hardware(device).obstacle, "");
  DriverSpy spy;
  spy.pretend(CL_DEVICE_MAX_PARAMETER_SIZE, size_t{256});
  EXPECT_THAT(opencl::Hardware(device).obstacle, testing::HasSubstr("256 bytes of arguments"));
  spy.pretend(CL_DEVICE_PROFILE, "EMBEDDED_PROFILE");
  EXPECT_THAT(opencl::Hardware(device).obstacle, testing::HasSubstr("no 64-bit integers"));
}

TEST_F(OpenclHost, BuffersCountTowardsTheMemoryLimitIfTheyLieInTheHostsMemory) {
  const bool is_shared = open_backend({"opencl"})->accelerator()->shares_host_memory();
  Graph graph;
  const Value x = graph.input("x", DType::f32, {"length"});
  const Value wide = graph.add(Unary{Unary::Function::exp}, {graph.add(Expand{{64, 1}}, {x})});
  graph.output("y", graph.add(Reduce{.axes = {0}}, {wide}));
  const Model model(graph, {.device = "opencl", .memory_limit = 4 << 20});
  const auto run_large = [&] { model.run(filled(20'000)); };  // `wide` is 5 MB
  if (is_shared) {
    EXPECT_THAT(run_large, fails_with("the memory limit is 4.0 MiB"));
  } else {
    EXPECT_NO_THROW(run_large());
  }
  // Nothing stays on the account.
  for (int run = 0; run < 3; ++run) EXPECT_EQ(model.run(filled(10'000))[0].data<float>()[0], 1);
}

/// Each statement runs in a process that starts anew.
class OpenclExit : public OpenclHost {
 protected:
  OpenclExit() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  struct Holder {
    void fill() {
      model = new_model();
      tensor = model->run_on_device(filled(5))[0];
    }
    std::optional<Model> model;
    Tensor tensor;
  };
};

TEST_F(OpenclExit, IsCleanWhateverHoldsAModel) {
  const auto program = [] {
    static Holder older_than_the_driver;
    std::atexit(forbid_calls);  // for by then the driver has shut down
    older_than_the_driver.fill();
    static DriverSpy* const spy = new DriverSpy;

    static Holder younger;
    static Holder* const leaked = new Holder;
    thread_local Holder of_thread;
    younger.fill();
    leaked->fill();
    of_thread.fill();
    std::thread([] { of_thread.fill(); }).join();
    std::exit(spy->live_buffers() > 0 ? 0 : 1);
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(0), "");
}

TEST_F(OpenclExit, MakesNoCallOfTheLibrarysOwn) {
  const auto program = [] {
    static DriverSpy* const spy = new DriverSpy;
    const Model model = new_model();  // which exit() does not destroy
    const bool ran = runs_right(model, 5) && spy->calls_of("clEnqueueNDRangeKernel") > 0;
    forbid_calls();
    std::exit(ran ? 0 : 1);
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(0), "");
}

TEST_F(OpenclExit, AChildThatWasForkedFirstHasOpenclOfItsOwn) {
  const auto program = [] {
    const bool on_cpu = runs_right(Model(network()), 5);
    std::exit(on_cpu && holds_in_child([] { return runs_right(new_model(), 5); }) ? 0 : 1);
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(0), "");
}

TEST_F(OpenclHost, AForkedChildIsRefusedAndCanDestroyWhatItInherits) {
  if (!runs_natively()) GTEST_SKIP() << "a sanitizer's own locks do not survive a fork";
  std::optional<Model> model = new_model();
  std::optional<Tensor> tensor = model->run_on_device(filled(5))[0];
  const std::jthread busy([&](const std::stop_token& stop) {
    for (int64_t length = 1; !stop.stop_requested(); ++length) model->run(filled(length % 40 + 1));
  });
  const auto is_refused = [](const std::function<void()>& call) {
    return testing::Value(call, fails_with("forked after its parent had used it"));
  };
  for (int round = 0; round < 20; ++round) {
    ASSERT_TRUE(holds_in_child([&] {
      const bool refused = is_refused([&] { model->run(filled(5)); }) &&
                           is_refused([&] { model->run(filled(99)); }) &&
                           is_refused([&] { tensor->to_host(); }) && is_refused(new_model);
      model.reset();
      tensor.reset();
      return refused && devices().size() == 1 && runs_right(Model(network()), 5);
    }));
  }
  EXPECT_TRUE(runs_right(*model, 5));
}

TEST_F(OpenclHost, EverNewShapesLeaveNoMoreOfTheDriversObjects) {
  DriverSpy spy;
  std::optional<Model> model = new_model();
  int64_t length = 100;
  const auto objects_after = [&](int runs) {
    for (int run = 0; run < runs; ++run) EXPECT_TRUE(runs_right(*model, ++length));
    const int64_t launches = spy.calls_of("clEnqueueNDRangeKernel");
    const int64_t events = spy.calls_of("clReleaseEvent");
    model->profile(filled(length));
    EXPECT_EQ(spy.calls_of("clReleaseEvent") - events,
              spy.calls_of("clEnqueueNDRangeKernel") - launches);
    return std::vector{spy.live_kernels(), spy.calls_of("clBuildProgram"),
                       spy.calls_of("clCreateCommandQueue")};
  };
  constexpr int64_t most_spares = 32;
  const std::vector<int64_t> level = objects_after(150);
  const int64_t buffers = spy.live_buffers();
  EXPECT_EQ(objects_after(100), level);
  EXPECT_LE(spy.live_buffers(), buffers + most_spares);
  model.reset();
  EXPECT_LE(spy.live_buffers(), most_spares);
}

TEST_F(OpenclHost, ANewSizeMakesNoKernelAndNoBuffer) {
  Random r(0);
  Graph graph;
  const Value ids = graph.input("ids", DType::i64, {"length"});
  const Value x = graph.add(Gather{}, {graph.constant(r.floats({4, 8})), ids});
  const Value norm = graph.add(LayerNorm{}, {x, graph.constant(r.floats({8}))});
  const Value y =
      graph.add(MatMul{}, {norm, graph.constant(r.floats({8, 8})), graph.constant(r.floats({8}))});
  graph.output("y", graph.add(Softmax{}, {graph.add(Pad{{{1, 1}}}, {y})}));
  const Model model(graph, {"opencl"});
  const auto run_at = [&](int64_t length) {
    model.run({{"ids", Tensor::from({length}, std::vector<int64_t>(length, 3))}});
  };
  run_at(12);
  DriverSpy spy;
  for (const int64_t length : {11, 9, 10}) run_at(length);
  EXPECT_EQ(spy.calls_of("clCreateKernel"), 0);
  EXPECT_EQ(spy.calls_of("clCreateBuffer"), 0);
}

TEST_F(OpenclHost, MoreKeysCompileNoProgramAndMakeNoBuffer) {
  Random r(0);
  Graph graph;
  const Value keys = graph.input("keys", DType::f32, {2, "length", 8});
  graph.output("y", graph.add(Attention{}, {graph.constant(r.floats({2, 1, 8})), keys, keys}));
  const Model model(graph, {"opencl"});
  const Tensor cache = Device::open("opencl").upload(r.floats({2, 3000, 8}));
  const auto run_at = [&](int64_t length) { model.run({{"keys", cache.slice(1, 0, length)}}); };
  run_at(20);
  DriverSpy spy;
  for (const int64_t length : {21, 400, 401, 3000}) run_at(length);
  EXPECT_EQ(spy.calls_of("clBuildProgram"), 0);
  EXPECT_EQ(spy.calls_of("clCreateBuffer"), 0);
}

TEST_F(OpenclHost, ARepeatedRunFindsItsArgumentsInPlace) {
  Graph graph;
  Value x = graph.input("x", DType::f32, {4, 8});
  for (int step = 0; step < 12; ++step) x = graph.add(Softmax{step % 2}, {x});
  graph.output("y", x);
  const Model model(graph, {"opencl"});
  const Inputs inputs{{"x", Device::open("opencl").upload(Random(0).floats({4, 8}))}};
  const Tensor first = model.run(inputs)[0];
  for (int run = 0; run < 3; ++run) model.run(inputs);
  DriverSpy spy;
  EXPECT_TRUE(agrees(model.run(inputs)[0], first, 0));
  EXPECT_LE(spy.calls_of("clSetKernelArg"), 1);  // the output's buffer
}

TEST_F(OpenclHost, AFullDeviceGivesUpItsSparesAndThenAnErrorThatTheModelSurvives) {
  constexpr int64_t length = 10000;
  constexpr int64_t input_bytes = 4 * length;
  DriverSpy spy;
  spy.limit_memory(20 * input_bytes);
  const Model model = new_model();
  {
    const Device device = Device::open("opencl");
    for (int64_t i = 0; i < 5; ++i) device.allocate({DType::u8, {15 * input_bytes + i}});
    EXPECT_TRUE(runs_right(model, length));
  }
  EXPECT_THAT([&] { model.run(filled(30 * length)); },
              fails_with(" bytes: the device is out of memory"));
  EXPECT_TRUE(runs_right(model, length));
  EXPECT_TRUE(runs_right(model, 7));
}

using ConcurrencyOnOpencl = OpenclHost;

TEST_F(ConcurrencyOnOpencl, ThreadsShareSomeModelsAndMakeOthers) {
  const Model shared[] = {new_model(), new_model()};
  std::vector<std::jthread> threads;
  for (int seed = 0; seed < 6; ++seed) {
    threads.emplace_back([&shared, seed] {
      Random random(seed);
      for (int round = 0; round < 100; ++round) {
        const Model model = random.one_in(10) ? new_model() : shared[random.between(0, 1)];
        const int64_t length = random.between(1, 24);
        if (random.one_in(10)) model.profile(filled(length));
        EXPECT_TRUE(runs_right(model, length, static_cast<float>(100 * seed + round)));
      }
    });
  }
}

}  // namespace
}  // namespace tilewise::test
