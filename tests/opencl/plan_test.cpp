// How graphs are planned for OpenCL: fusion, placement, the CPU's help, and small devices.
#include <filesystem>

#include "harness/environment.h"
#include "harness/expect.h"
#include "harness/random.h"
#include "opencl/tested_hardware.h"

namespace tilewise::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::Field;

class OpenclPlan : public OnOpencl {
 protected:
  Value constant(const Dims& shape) { return graph.constant(random.floats(shape)); }
  Value conv(Value input, int64_t channels, int64_t outputs, int64_t kernel = 1) {
    const int64_t pad = kernel / 2;
    return graph.add(Conv2d{.pads = {pad, pad, pad, pad}},
                     {input, constant({outputs, channels, kernel, kernel})});
  }

  /// Holds the model to the reference, and gives its plan.
  PlanReport checked_plan() {
    const Model model(graph, {"opencl"});
    const std::vector<Tensor> actual = model.run(inputs);
    const std::vector<Tensor> expected = Model(graph, {"cpu:reference"}).run(inputs);
    for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(agrees(actual[i], expected[i], 2e-5));
    return model.plan(inputs);
  }

  /// But for copies, as "op+fused", with the kernels' count if it is 0 and "@cpu" for the CPU's.
  std::vector<std::string> steps() {
    std::vector<std::string> texts;
    for (const StepReport& step : checked_plan().steps) {
      if (step.op == "Copy") continue;
      std::string& text = texts.emplace_back(step.op);
      for (const std::string& fused : step.fused) text += "+" + fused;
      if (step.algorithm == "in_place" || step.algorithm == "border") text += ":" + step.algorithm;
      if (step.device == "cpu") text += "@cpu";
    }
    return texts;
  }

  Random random{0};
  Graph graph;
  Value x = graph.input("x", DType::f32, {"batch", 8, "height", "width"});
  Inputs inputs{{"x", random.floats({2, 8, 10, 12})}};
};

TEST_F(OpenclPlan, ElementwiseOperatorsFormChains) {
  using enum Binary::Function;
  Value y = graph.add(Binary{multiply}, {x, constant({8, 1, 1})});
  y = graph.add(Unary{Unary::Function::tanh}, {y});
  y = graph.add(Binary{subtract}, {constant({12}), y});
  y = graph.add(Relu{}, {y});
  y = graph.add(Binary{max}, {y, x});
  y = graph.add(Unary{Unary::Function::exp}, {y});
  graph.output("y", graph.add(Binary{divide}, {x, y}));
  EXPECT_THAT(steps(), ElementsAre("Multiply+Tanh+Subtract+Relu+Max+Exp", "Divide"));
}

TEST_F(OpenclPlan, AChainLeavesAloneWhatIsSharedOrBroadcast) {
  const Value shared = graph.add(Relu{}, {x});
  const Value small = graph.add(Relu{}, {graph.add(Reduce{.axes = {1}, .keep_dims = true}, {x})});
  graph.output("y", graph.add(Binary{}, {shared, small}));
  graph.output("shared", shared);
  EXPECT_THAT(steps(), ElementsAre("Relu", "ReduceMean", "Relu", "Add"));
}

TEST_F(OpenclPlan, ConcatAndPadAreWrittenInPlace) {
  const Value joined = graph.add(Concat{1}, {conv(x, 8, 5), conv(x, 8, 7)});
  const Value padded = graph.add(Pad{{{2, 1}, {1, 3}}, Pad::Mode::reflect}, {joined});
  graph.output("y", conv(padded, 12, 6));
  EXPECT_THAT(steps(), ElementsAre("Conv2d", "Conv2d", "Concat:in_place", "Pad:border", "Conv2d"));
}

TEST_F(OpenclPlan, AScaleAndAResidualReachAMatMulThroughATranspose) {
  const Value pixels = graph.add(Transpose{{0, 2, 3, 1}}, {x});
  const Value product = graph.add(MatMul{}, {pixels, constant({8, 8})});
  const Value image =
      graph.add(Transpose{{0, 3, 1, 2}}, {graph.add(Binary{}, {constant({8}), product})});
  const Value scaled = graph.add(Binary{Binary::Function::multiply}, {constant({8, 1, 1}), image});
  graph.output("y", graph.add(Softmax{1}, {graph.add(Binary{}, {scaled, x})}));
  EXPECT_THAT(steps(), testing::Contains("MatMul+Add+Multiply+Add"));
}

TEST_F(OpenclPlan, AResidualReachesASquareMatMulThroughAReshapeAtAnySize) {
  const Value rows = graph.add(Reshape{{-1, 8}}, {graph.add(Transpose{{2, 0, 3, 1}}, {x})});
  const Value product =
      graph.add(Binary{}, {graph.add(MatMul{}, {rows, constant({8, 8})}), constant({8})});
  const Value split = graph.add(Reshape{{-1, 2, 12, 8}}, {product});
  graph.output("y", graph.add(Binary{}, {x, graph.add(Transpose{{1, 3, 0, 2}}, {split})}));
  EXPECT_THAT(steps(), testing::Contains("MatMul+Add+Add"));
  const Model model(graph, {"opencl"});
  for (const int64_t height : {10, 7, 1}) {
    inputs["x"] = random.floats({2, 8, height, 12});
    EXPECT_TRUE(agrees(model.run(inputs)[0], Model(graph, {"cpu:reference"}).run(inputs)[0], 2e-5));
  }
}

TEST_F(OpenclPlan, ATransposeThatOthersReadStaysWhereItIs) {
  const Value product = graph.add(MatMul{}, {x, constant({12, 12})});
  const Value swapped = graph.add(Transpose{{0, 1, 3, 2}}, {product});
  graph.output("y", graph.add(Binary{Binary::Function::multiply}, {swapped, constant({12, 1})}));
  graph.output("swapped", swapped);
  EXPECT_THAT(steps(), ElementsAre("MatMul", "Transpose", "Multiply"));
}

TEST_F(OpenclPlan, TheCpuRunsWhatHasNoKernelBetweenOnePairOfTransfers) {
  const Value y = conv(x, 8, 8);
  const Value whole = graph.add(Cast{DType::f32}, {graph.add(Cast{DType::f64}, {y})});
  graph.output("y", graph.add(Binary{}, {whole, y}));
  EXPECT_THAT(steps(), ElementsAre("Conv2d", "Download", "Cast@cpu", "Cast@cpu", "Upload", "Add"));
}

TEST_F(OpenclPlan, AnErrorOnEitherSideLeavesTheModelUsable) {
  const Value taken = graph.input("taken", DType::i64, {});
  const Value put = graph.input("put", DType::i64, {1, 1, 1});
  const Value y = graph.add(Gather{1}, {conv(x, 8, 8), taken});
  const Value wide = graph.add(Cast{DType::f64}, {y});
  const Value update = graph.constant(Tensor::from<double>({1, 1, 1}, {1}));
  graph.output("y", graph.add(ScatterElements{1, Binary::Function::add}, {wide, put, update}));
  const Model model(graph, {"opencl"});
  const auto run = [&](int64_t channel, int64_t row) {
    inputs["taken"] = Tensor::from<int64_t>({}, {channel});
    inputs["put"] = Tensor::from<int64_t>({1, 1, 1}, {row});
    return model.run(inputs)[0];
  };
  EXPECT_THAT([&] { run(8, 0); }, fails_with("Gather: the index 8 is out of range"));
  EXPECT_THAT([&] { run(0, 10); }, fails_with("ScatterElements: the index 10 is out of range"));
  const Tensor result = run(7, 9);
  EXPECT_TRUE(agrees(result, Model(graph).run(inputs)[0], 1e-5));
  EXPECT_THAT(steps(), testing::IsSupersetOf({"Gather", "ScatterElements@cpu"}));
}

TEST_F(OpenclPlan, MasksAndIndicesStayOnTheDeviceAndJoinNoChain) {
  using enum Binary::Function;
  const Value mask = graph.add(Binary{less}, {graph.add(Relu{}, {x}), constant({12})});
  const Value ones = graph.add(Relu{}, {graph.add(Cast{DType::f32}, {mask})});
  const Value chosen = graph.add(Where{}, {mask, x, ones});
  const Value best = graph.add(TopIndices{1}, {chosen});
  const Value from_end = graph.add(Unary{Unary::Function::negate}, {best});
  graph.output("y", graph.add(GatherElements{1}, {x, from_end}));
  EXPECT_THAT(steps(), ElementsAre("Relu", "Less", "Cast", "Relu", "Where", "TopIndices", "Negate",
                                   "GatherElements"));
}

TEST_F(OpenclPlan, EmptyTensorsAndConstantOutputsPassThrough) {
  graph.output("y", graph.add(Concat{0}, {conv(x, 8, 8), constant({1, 8, 10, 12})}));
  graph.output("x", x);
  graph.output("constant", constant({3}));
  inputs["x"] = random.floats({0, 8, 10, 12});
  checked_plan();
}

TEST_F(OpenclPlan, AProfileHasTheDevicesTimeForEachKernel) {
  const auto tick = opencl::query<size_t>(opencl::api().clGetDeviceInfo, tested_hardware().device,
                                          CL_DEVICE_PROFILING_TIMER_RESOLUTION);
  if (tick == 0) GTEST_SKIP() << "the driver has no clock";
  graph.output("y", graph.add(Softmax{1}, {conv(x, 8, 8)}));
  double last_start = -1;
  std::vector<std::string> kernels;
  for (const StepReport& step : Model(graph, {"opencl"}).profile(inputs).steps) {
    double seconds = 0;
    for (const LaunchReport& launch : step.launches) {
      EXPECT_GT(launch.start, std::exchange(last_start, launch.start));
      EXPECT_GT(launch.seconds, 0);
      seconds += launch.seconds;
      kernels.push_back(launch.kernel);
    }
    EXPECT_EQ(step.seconds, seconds);
  }
  EXPECT_THAT(kernels, testing::Contains("softmax"));
}

TEST_F(OpenclPlan, SmallDevicesGetSmallerVariants) {
  Value y = graph.add(Relu{}, {conv(x, 8, 40, 3)});
  y = graph.add(InstanceNorm{}, {conv(y, 40, 40, 3), constant({40}), constant({40})});
  graph.output("y", graph.add(Softmax{1}, {graph.add(Pool2d{.kernel = {2, 2}}, {y})}));
  for (const char* limits :
       {"work_group=64,local_memory=8192", "work_group=32", "work_group=3,local_memory=1024"}) {
    const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", limits);
    EXPECT_THAT(checked_plan().steps, Each(Field(&StepReport::device, testing::Ne("cpu"))))
        << limits;
  }
}

TEST_F(OpenclPlan, SumsDoWithoutAFusedMultiplyAdd) {
  const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", "fma=0");
  graph.output("y", graph.add(Reduce{.axes = {1}}, {conv(x, 8, 8)}));
  checked_plan();
}

TEST_F(OpenclPlan, NoBufferIsLargerThanTheDeviceAllows) {
  const Value first = conv(x, 8, 32, 3);
  const Value second = conv(first, 32, 32, 1);
  graph.output("y", conv(graph.add(Binary{}, {first, graph.add(Relu{}, {second})}), 32, 4));
  constexpr int64_t one_tensor = 2 * 32 * 10 * 12 * sizeof(float);
  {
    const ScopedVariable capped("TILEWISE_OPENCL_LIMITS",
                                "allocation=" + std::to_string(one_tensor));
    const PlanReport plan = checked_plan();
    EXPECT_GT(plan.arena_bytes, one_tensor);
    EXPECT_LE(plan.scratch_bytes, one_tensor);
    EXPECT_THAT(plan.steps, Each(Field(&StepReport::device, testing::Ne("cpu"))));
  }
  {
    const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", "allocation=10000");
    EXPECT_THAT(steps(), testing::Contains("Conv2d@cpu"));
  }
  const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", "allocation=1000");
  EXPECT_THAT([&] { Model(graph, {"opencl"}).plan(inputs); },
              fails_with("an output is float32[2,4,10,12], but no buffer"));
}

TEST_F(OpenclPlan, AViewOfATensorThatIsTooLargeComesBackToTheDevice) {
  const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", "allocation=7700");
  const Value part = graph.add(Slice{3, 0, 2}, {graph.add(Concat{3}, {x, x, x, x})});
  const Value gate = graph.add(Unary{Unary::Function::sigmoid}, {part});
  graph.output("y", graph.add(Binary{Binary::Function::multiply}, {gate, constant({2})}));
  EXPECT_THAT(steps(),
              ElementsAre("Download", "Concat@cpu", "Slice@cpu", "Upload", "Sigmoid+Multiply"));
}

TEST_F(OpenclPlan, ABroadcastThatIsTooLargeIsLeftToTheCpu) {
  const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", "allocation=7700");
  const Value many = graph.add(Expand{{3, 1, 1, 1, 1}}, {x});
  graph.output("y", graph.add(Reduce{.axes = {0}}, {many}));
  graph.output("z", graph.add(Reduce{.axes = {0}}, {graph.add(Reshape{{-1}}, {many})}));
  EXPECT_THAT(steps(), testing::Not(testing::Contains("ReduceMean")));
}

TEST_F(OpenclPlan, WinogradGoesInRoundsWhereScratchIsShort) {
  const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", "allocation=65536");
  const Conv2d op{.pads = {1, 1, 1, 1}};
  const Tensor image = random.floats({3, 8, 21, 18});
  const Tensor weights = random.floats({8, 8, 3, 3});
  const Kernel kernel = Device::open("opencl").configure(op, {image.info(), weights},
                                                         {.algorithm = "winograd_f4x4_3x3"});
  EXPECT_LT(kernel.workspace_size(), 32768);
  EXPECT_TRUE(agrees(kernel.run({image})[0], compute(op, {image, weights}, "cpu:reference"), 2e-5));
}

}  // namespace
}  // namespace tilewise::test
