// What a caller can ask of a run, and what models can share.
#include "harness/expect.h"
#include "harness/networks.h"
#include "harness/random.h"

namespace tilewise::test {
namespace {

using testing::ElementsAre;

auto fails_as(ErrorKind kind) {
  return testing::Throws<Error>(testing::Property(&Error::kind, kind));
}

/// Gives -x, |-x|, and the elements of x at some indices.
Graph three_outputs() {
  Graph graph;
  const Value x = graph.input("x", DType::f32, {"n"});
  const Value negated = graph.add(Unary{Unary::Function::negate}, {x});
  graph.output("negated", negated);
  graph.output("size", graph.add(Unary{Unary::Function::abs}, {negated}));
  graph.output("picked", graph.add(Gather{}, {x, graph.input("at", DType::i64, {1})}));
  return graph;
}

class RunOptionsOn : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (GetParam() == std::string("opencl") && !tests_opencl()) GTEST_SKIP();
    device = Device::open(GetParam());
    model.emplace(three_outputs(), *device);
  }

  std::optional<Device> device;
  std::optional<Model> model;
  Inputs inputs{{"x", Tensor::from<float>({3}, {1, -2, 3})},
                {"at", Tensor::from<int64_t>({1}, {2})}};
};

INSTANTIATE_TEST_SUITE_P(, RunOptionsOn, testing::Values("cpu", "opencl"),
                         [](const auto& each) { return std::string(each.param); });

TEST_P(RunOptionsOn, OnlyTheNamedOutputsAreComputed) {
  inputs["at"] = Tensor::from<int64_t>({1}, {7});
  EXPECT_THAT([&] { model->run(inputs); }, fails_with("Gather: the index 7"));
  const std::vector<Tensor> results = model->run(inputs, {.outputs = {"size", "negated", "size"}});
  ASSERT_EQ(results.size(), 3U);
  EXPECT_THAT(results[0].to_vector<float>(), ElementsAre(1, 2, 3));
  EXPECT_THAT(results[1].to_vector<float>(), ElementsAre(-1, 2, -3));
  EXPECT_THAT(results[2].to_vector<float>(), ElementsAre(1, 2, 3));
  EXPECT_THAT([&] { model->run(inputs, {.outputs = {"y"}}); }, fails_with("no output \"y\""));
}

TEST_P(RunOptionsOn, OutputsGoIntoTheCallersTensors) {
  const Tensor spaced = Tensor::from<float>({6}, {9, 9, 9, 9, 9, 9});
  const Tensor resident = device->allocate({.shape = {3}});
  const std::vector<Tensor> results =
      model->run(inputs, {.into = {{"negated", spaced.slice(0, 0, 6, 2)}, {"size", resident}}});
  EXPECT_THAT(spaced.to_vector<float>(), ElementsAre(-1, 9, 2, 9, -3, 9));
  EXPECT_THAT(resident.to_vector<float>(), ElementsAre(1, 2, 3));
  EXPECT_EQ(results[0].raw_data(), spaced.raw_data());
  EXPECT_THAT(results[2].to_vector<float>(), ElementsAre(3));
}

TEST_P(RunOptionsOn, AnOutputMayOverwriteAnInput) {
  inputs["x"] = device->upload(inputs["x"]);
  const std::vector<Tensor> results = model->run(inputs, {.into = {{"negated", inputs["x"]}}});
  EXPECT_THAT(inputs["x"].to_vector<float>(), ElementsAre(-1, 2, -3));
  EXPECT_THAT(results[2].to_vector<float>(), ElementsAre(3));
}

TEST_P(RunOptionsOn, ATensorThatCannotReceiveItsOutputIsRefused) {
  const auto run_into = [&](const char* name, const Tensor& tensor) {
    return [=, this] { model->run(inputs, {.outputs = {"size"}, .into = {{name, tensor}}}); };
  };
  const Tensor three({.shape = {3}});
  EXPECT_THAT(run_into("size", Tensor({.shape = {4}})), fails_with("\"size\" is float32[3], but"));
  EXPECT_THAT(run_into("size", Tensor({DType::i32, {3}})), fails_with("is int32[3]"));
  EXPECT_THAT(run_into("size", Tensor({.shape = {3}, .strides = {0}})), fails_with("overlap"));
  EXPECT_THAT(run_into("negated", three), fails_with("not asked for"));
  EXPECT_THAT(run_into("other", three), fails_with("no output \"other\""));
}

TEST_P(RunOptionsOn, ARunCanBeCancelledBeforeAnyOfItsSteps) {
  int questions = 0;
  model->run(inputs, {.is_cancelled = [&] { return ++questions < 0; }});
  ASSERT_GE(questions, 3);
  for (int last = 1; last <= questions; ++last) {
    const auto run = [&] {
      int asked = 0;
      model->run(inputs, {.is_cancelled = [&] { return ++asked == last; }});
    };
    EXPECT_THAT(run, fails_as(ErrorKind::cancelled));
    EXPECT_THAT(model->run(inputs)[1].to_vector<float>(), ElementsAre(1, 2, 3));
  }
}

TEST(ErrorKinds, SayWhoseFaultItIs) {
  const std::string file = onnx_sum();
  const std::string cut = file.substr(0, file.size() / 2);
  const Model model = Model::from_bytes(bytes_in(file), {.memory_limit = 1 << 20});
  const Inputs large{{"x", Tensor({.shape = {1 << 20, 2}})}};
  EXPECT_THAT([&] { Model::from_bytes(bytes_in(cut)); }, fails_as(ErrorKind::bad_model));
  EXPECT_THAT([&] { Model::from_bytes(bytes_in(file), {"tpu"}); }, fails_as(ErrorKind::device));
  EXPECT_THAT([&] { Model::from_bytes(bytes_in(file), {.threads = -1}); },
              fails_as(ErrorKind::bad_input));
  EXPECT_THAT([&] { model.run({}); }, fails_as(ErrorKind::bad_input));
  EXPECT_THAT([&] { model.run(large); }, fails_as(ErrorKind::out_of_memory));
}

TEST(SharedDevice, LendsItsExecutorToEveryModelAndMayGoFirst) {
  int calls = 0;
  const Executor executor = [&](int count, const std::function<void(int)>& job) {
    ++calls;
    for (int i = 0; i < count; ++i) job(i);
  };
  std::optional<Device> device = Device::open({.threads = 3, .executor = executor});
  const Model models[] = {Model(mixed_network(), *device), Model(mixed_network(), *device)};
  device.reset();
  const Inputs inputs{{"x", Random(0).floats({1, 16, 20, 20})}};
  for (const Model& model : models) {
    calls = 0;
    EXPECT_TRUE(agrees(model.run(inputs)[0], Model(mixed_network()).run(inputs)[0], 0));
    EXPECT_GT(calls, 0);
  }
}

}  // namespace
}  // namespace tilewise::test
