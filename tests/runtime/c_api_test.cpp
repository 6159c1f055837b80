#include <tilewise/c_api.h>

#include "harness/expect.h"
#include "harness/networks.h"

namespace tilewise::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string message_of(TilewiseError* error) {
  std::string message = error != nullptr ? error->message : "no error";
  tilewise_free_error(error);
  return message;
}

std::vector<int64_t> sizes_of(const TilewiseTensor& tensor) {
  return {tensor.shape, tensor.shape + tensor.rank};
}

class CApi : public testing::Test {
 protected:
  ~CApi() override {
    tilewise_free_model(model);
    tilewise_free_outputs(outputs);
  }

  std::string load(std::vector<const char*> options = {}) {
    options.push_back(nullptr);
    const std::string file = onnx_sum();
    return message_of(tilewise_load_bytes(file.data(), file.size(), options.data(), &model));
  }
  std::string run(const std::vector<TilewiseTensor>& inputs) {
    return message_of(tilewise_run(model, inputs.data(), inputs.size(), &outputs));
  }

  TilewiseModel* model = nullptr;
  TilewiseTensors* outputs = nullptr;
  const int64_t shape[2] = {2, 2};
  const float values[4] = {1, 2, 3, 4};
  const TilewiseTensor x{"x", TILEWISE_F32, 2, shape, values};
};

TEST_F(CApi, DescribesAModel) {
  ASSERT_EQ(load(), "no error");
  ASSERT_EQ(tilewise_inputs(model)->count, 1U);
  const TilewiseTensor& input = tilewise_inputs(model)->items[0];
  EXPECT_STREQ(input.name, "x");
  EXPECT_EQ(input.type, TILEWISE_F32);
  EXPECT_THAT(sizes_of(input), ElementsAre(-1, 2));
  EXPECT_STREQ(tilewise_outputs(model)->items[0].name, "y");
  EXPECT_STREQ(tilewise_version(), version());
}

TEST_F(CApi, OutputsOutliveTheModel) {
  ASSERT_EQ(load({"device=cpu", "threads=2", "precision=f16", "winograd=0", "map_files=1"}),
            "no error");
  ASSERT_EQ(run({x}), "no error");
  tilewise_free_model(std::exchange(model, nullptr));
  ASSERT_EQ(outputs->count, 1U);
  const TilewiseTensor& y = outputs->items[0];
  EXPECT_STREQ(y.name, "y");
  EXPECT_THAT(sizes_of(y), ElementsAre(2, 2));
  const auto* sums = static_cast<const float*>(y.data);
  EXPECT_THAT(std::vector(sums, sums + 4), ElementsAre(11, 22, 13, 24));
}

TEST_F(CApi, GivesTheMetadata) {
  ASSERT_EQ(load(), "no error");
  const TilewiseMetadata& metadata = *tilewise_metadata(model);
  ASSERT_EQ(metadata.count, 1U);
  EXPECT_STREQ(metadata.keys[0], "task");
  EXPECT_STREQ(metadata.values[0], "sum");
}

TEST_F(CApi, AModelOutlivesItsDeviceAndWritesIntoTheCallersMemory) {
  TilewiseDevice* device = nullptr;
  ASSERT_EQ(message_of(tilewise_open_device(nullptr, &device)), "no error");
  const std::string file = onnx_sum();
  ASSERT_EQ(message_of(tilewise_load_bytes_on(device, file.data(), file.size(), &model)),
            "no error");
  tilewise_free_device(device);

  float sums[4] = {};
  const TilewiseOutput y{"y", TILEWISE_F32, 2, shape, sums};
  ASSERT_EQ(message_of(tilewise_run_with(model, &x, 1, &y, 1, nullptr, nullptr, &outputs)),
            "no error");
  EXPECT_THAT(sums, ElementsAre(11, 22, 13, 24));
  EXPECT_EQ(outputs->items[0].data, sums);
}

TEST_F(CApi, AStateCarriesAnOutputOverAndOutlivesItsModel) {
  ASSERT_EQ(load(), "no error");
  const char* const from[] = {tilewise_outputs(model)->items[0].name, nullptr};
  const char* const to[] = {"x", "x"};
  TilewiseModel* stateful = nullptr;
  EXPECT_THAT(message_of(tilewise_with_state(model, from, to, 2, &stateful)), HasSubstr("null"));
  ASSERT_EQ(message_of(tilewise_with_state(model, from, to, 1, &stateful)), "no error");
  tilewise_free_model(std::exchange(model, stateful));
  ASSERT_EQ(run({x}), "no error");
  tilewise_free_outputs(outputs);
  ASSERT_EQ(run({}), "no error");
  const auto* sums = static_cast<const float*>(outputs->items[0].data);
  EXPECT_THAT(std::vector(sums, sums + 4), ElementsAre(21, 42, 23, 44));
}

TEST_F(CApi, ErrorsHaveKinds) {
  const auto kind_of = [](TilewiseError* error) {
    const int32_t kind = error != nullptr ? error->kind : -1;
    tilewise_free_error(error);
    return kind;
  };
  EXPECT_EQ(kind_of(tilewise_load_bytes("junk", 4, nullptr, &model)), TILEWISE_BAD_MODEL);
  EXPECT_EQ(kind_of(tilewise_load_on(nullptr, "a.onnx", &model)), TILEWISE_BAD_INPUT);
  ASSERT_EQ(load(), "no error");
  int answer = 1;
  const auto is_cancelled = [](void* context) { return *static_cast<int*>(context); };
  EXPECT_EQ(kind_of(tilewise_run_with(model, &x, 1, nullptr, 0, is_cancelled, &answer, &outputs)),
            TILEWISE_CANCELLED);
}

TEST_F(CApi, AFailedLoadNamesItsCause) {
  EXPECT_THAT(load({"threads"}), HasSubstr("name=value"));
  EXPECT_THAT(load({"threads=2x"}), HasSubstr("\"threads=2x\": its value must be a whole number"));
  EXPECT_THAT(load({"thread=2"}), HasSubstr("the options are device, threads"));
  EXPECT_THAT(load({"precision=f8"}), HasSubstr(R"("f32", "bf16", "f16" or "strict")"));
  EXPECT_THAT(load({"winograd=no"}), HasSubstr("0 or 1"));
  EXPECT_THAT(load({"device=tpu"}), HasSubstr("there is no device \"tpu\""));
  EXPECT_THAT(load({"memory_limit=-1"}), HasSubstr("must be a number of bytes"));
  EXPECT_THAT(message_of(tilewise_load("no such.onnx", nullptr, &model)),
              HasSubstr("no such.onnx"));
  EXPECT_THAT(message_of(tilewise_load(nullptr, nullptr, &model)), HasSubstr("the path is null"));
  EXPECT_THAT(message_of(tilewise_load("a", nullptr, nullptr)), HasSubstr("the result is null"));
  EXPECT_EQ(model, nullptr);
}

TEST_F(CApi, AFailedRunNamesItsCause) {
  EXPECT_THAT(run({x}), HasSubstr("the model is null"));
  ASSERT_EQ(load(), "no error");
  EXPECT_THAT(run({}), HasSubstr("\"x\""));
  EXPECT_THAT(run({x, x}), HasSubstr("given twice"));
  EXPECT_THAT(run({{nullptr, TILEWISE_F32, 2, shape, values}}), HasSubstr("name of input 0"));
  EXPECT_THAT(run({{"x", TILEWISE_I32, 2, shape, values}}), HasSubstr("int32"));
  EXPECT_THAT(run({{"x", 99, 2, shape, values}}), HasSubstr("element type 99"));
  EXPECT_THAT(run({{"x", TILEWISE_F32, -1, shape, values}}), HasSubstr("its rank"));
  EXPECT_THAT(run({{"x", TILEWISE_F32, 2, nullptr, values}}), HasSubstr("its shape is null"));
  EXPECT_THAT(run({{"x", TILEWISE_F32, 2, shape, nullptr}}), HasSubstr("null pointer"));
  EXPECT_EQ(outputs, nullptr);
}

}  // namespace
}  // namespace tilewise::test
