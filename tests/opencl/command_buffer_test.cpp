// Runs that repeat, on a driver that can record and replay them.
#include "opencl/driver/command_buffer.h"

#include "harness/environment.h"
#include "harness/expect.h"
#include "harness/random.h"
#include "opencl/conv/convolution_parameters.h"
#include "opencl/driver/context.h"
#include "opencl/driver_spy.h"
#include "opencl/tested_hardware.h"

namespace tilewise::test {
namespace {

class OpenclCommandBuffers : public OnOpencl {
 protected:
  static constexpr int64_t steps = 8;

  void SetUp() override {
    OnOpencl::SetUp();
    if (IsSkipped()) return;
    spy.emplace();
    if (tested_hardware().limits.capped().command_buffers == 0)
      GTEST_SKIP() << "the driver has no command buffers";
  }

  static Graph softmaxes() {
    Graph graph;
    Value x = graph.input("x", DType::f32, {"rows", 8});
    for (int step = 0; step < steps; ++step) x = graph.add(Softmax{step % 2}, {x});
    graph.output("y", x);
    return graph;
  }

  /// Runs it several times on new data, each held to a model that has never run before. Gives the
  /// kernels that the last run has launched one by one.
  int64_t launches_once_warm(const Model& model, int64_t rows) {
    std::vector<Inputs> inputs;
    std::vector<Tensor> expected;
    for (int run = 0; run < 10; ++run) {
      inputs.push_back({{"x", r.floats({rows, 8})}});
      expected.push_back(Model(softmaxes(), {"opencl"}).run(inputs.back())[0]);
    }
    int64_t before = 0;
    for (size_t run = 0; run < inputs.size(); ++run) {
      before = spy->calls_of("clEnqueueNDRangeKernel");
      EXPECT_TRUE(agrees(model.run(inputs[run])[0], expected[run], 0));
    }
    return spy->calls_of("clEnqueueNDRangeKernel") - before;
  }

  /// A queue on loan that expects repeats, and launches that do nothing.
  struct Loan {
    Loan() {
      queue->use_command_buffers(functions);
      queue->expect_repeats();
    }

    void launch(int64_t count) const {
      const opencl::abi::SumSplitsParameters no_elements{};
      const std::array<Place, 4> no_tensors{};
      for (int64_t i = 0; i < count; ++i) {
        queue->launch(context->program({"sum_splits"}, {}),
                      std::as_bytes(std::span(&no_elements, 1)), no_tensors, 1, 1);
      }
    }

    cl_device_id device = tested_hardware().device;
    opencl::CommandBufferApi functions = opencl::CommandBufferApi::of(device).value();
    std::shared_ptr<opencl::Context> context = opencl::Context::of_device(device);
    std::shared_ptr<opencl::Queue> queue = context->queue();
  };

  Random r{0};
  std::optional<DriverSpy> spy;
};

TEST_F(OpenclCommandBuffers, ARepeatedRunIsReplayedOnItsNewData) {
  const Model model(softmaxes(), {"opencl"});
  for (const int64_t rows : {4, 5, 4}) EXPECT_EQ(launches_once_warm(model, rows), 0);
  const PlanReport profile = model.profile({{"x", r.floats({4, 8})}});
  EXPECT_EQ(profile.steps.back().launches.size(), 1);
}

TEST_F(OpenclCommandBuffers, OnlyTheLaunchesOnMappedTensorsStayOutside) {
  if (tested_hardware().limits.mapping == 0) GTEST_SKIP() << "it maps nothing";
  EXPECT_EQ(launches_once_warm(Model(softmaxes(), {"opencl"}), 8192), 2);
}

TEST_F(OpenclCommandBuffers, TheUserCanTurnThemOff) {
  const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", "command_buffers=0");
  EXPECT_EQ(launches_once_warm(Model(softmaxes(), {"opencl"}), 4), steps);
}

TEST_F(OpenclCommandBuffers, TheDeviceDoesNotWaitForTheEndOfALongRun) {
  const Loan loan;
  loan.context->release_spares();
  loan.launch(600);
  EXPECT_EQ(spy->calls_of("clEnqueueNDRangeKernel"), 512);
  loan.queue->finish();
  EXPECT_EQ(spy->calls_of("clEnqueueNDRangeKernel"), 600);
}

TEST_F(OpenclCommandBuffers, AQueueThatWasOnLoanWhileBuffersWereFreedDropsItsRecordings) {
  opencl::Context::of_device(tested_hardware().device)->release_spares();
  for (const bool frees_buffers : {false, true}) {
    Loan loan;
    for (int run = 0; run < 2; ++run) {
      loan.launch(steps);
      loan.queue->finish();
    }
    if (frees_buffers) loan.context->release_spares();
    const int64_t kernels = spy->live_kernels();
    loan.queue.reset();
    EXPECT_EQ(kernels - spy->live_kernels(), frees_buffers ? steps : 0);
  }
}

TEST_F(OpenclCommandBuffers, ARecordingThatTheDriverRefusesIsNotTriedAgain) {
  cl_device_id device = tested_hardware().device;
  opencl::CommandBufferApi refusing = opencl::CommandBufferApi::of(device).value();
  static int attempts;
  attempts = 0;
  refusing.create = [](cl_uint, const cl_command_queue*, const cl_ulong*, cl_int* status) -> void* {
    ++attempts;
    *status = CL_OUT_OF_RESOURCES;
    return nullptr;
  };
  const std::vector<opencl::Dispatch> dispatches(steps);
  opencl::ReplayCache cache;
  for (int run = 0; run < 4; ++run) EXPECT_FALSE(cache.replay(refusing, nullptr, dispatches));
  EXPECT_EQ(attempts, 1);
}

TEST_F(OpenclCommandBuffers, AnUnknownRevisionOrADemandOnTheQueueRulesThemOut) {
  constexpr cl_device_info extensions_with_version = 0x1060;
  constexpr cl_device_info required_queue_properties = 0x12AA;
  struct Extension {
    cl_uint version;
    char name[64] = "cl_khr_command_buffer";
  };
  cl_device_id device = tested_hardware().device;
  spy->pretend(extensions_with_version, Extension{2 << 22});
  EXPECT_FALSE(opencl::CommandBufferApi::of(device));
  spy->pretend(extensions_with_version, Extension{9 << 12 | 4});
  EXPECT_TRUE(opencl::CommandBufferApi::of(device));
  spy->pretend(required_queue_properties, cl_command_queue_properties{CL_QUEUE_PROFILING_ENABLE});
  EXPECT_FALSE(opencl::CommandBufferApi::of(device));
}

}  // namespace
}  // namespace tilewise::test
