// The files of the cache folder as release 0.1 wrote them. They are spelled out here, byte by byte,
// so that a change to the library's own writer cannot hide a change of format.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "core/fail.h"
#include "harness/environment.h"
#include "harness/expect.h"
#include "harness/random.h"
#include "opencl/driver/cache_file.h"
#include "opencl/tested_hardware.h"
#include "runtime/open_backend.h"
#include "runtime/plan/choose.h"

namespace tilewise::test {
namespace {

class OpenclStoredFiles : public OnOpencl {
 protected:
  OpenclStoredFiles() { std::filesystem::create_directories(folder); }
  ~OpenclStoredFiles() override { std::filesystem::remove_all(folder); }

  static std::string fnv1a(const std::string& bytes) {
    uint64_t hash = 0xCBF29CE484222325;
    for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001B3;
    return fmt::format("{:016x}", hash);
  }

  static std::string device_key() {
    const auto text = [](cl_device_info name) {
      return opencl::query<std::string>(opencl::api().clGetDeviceInfo, tested_hardware().device,
                                        name);
    };
    return text(CL_DEVICE_NAME) + "; " + text(CL_DEVICE_VENDOR) + "; " + text(CL_DEVICE_VERSION) +
           "; " + text(CL_DRIVER_VERSION);
  }

  void store(const std::string& kind, const std::string& key, const std::string& contents) const {
    const std::string body = key + "\n" + contents;
    std::ofstream(folder / (fnv1a(key + "\n") + "." + kind), std::ios::binary)
        << "tilewise 1 " << fnv1a(body) << "\n"
        << body;
  }

  std::shared_ptr<const Backend> open_device() const {
    const ScopedVariable cache("TILEWISE_CACHE_DIR", folder);
    return open_backend({"opencl"});
  }

  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / fmt::format("tilewise-stored-{}", getpid());
};

TEST_F(OpenclStoredFiles, EachWinnerOfATuningFileTakesEffect) {
  Random r(0);
  struct Tuned {
    Operator op;
    std::vector<Operand> operands;
    std::string key;
    std::string winner;
  };
  const TensorInfo image{.shape = {1, 8, 12, 12}};
  const TensorInfo bytes{DType::u8, {1, 16, 4, 4}, {}, Quantization{1, 0}};
  const Tuned steps[] = {
      {Conv2d{.pads = 1},
       {image, r.floats({8, 8, 3, 3})},
       "Conv2d float32[1,8,12,12] =float32[8,8,3,3] -> float32[1,8,12,12] stride 1x1 dilation 1x1",
       "winograd_f4x4_3x3/64x32x16"},
      {Conv2d{.stride = {2, 2}, .groups = 8},
       {image, r.floats({8, 1, 3, 3})},
       "Conv2d float32[1,8,12,12] =float32[8,1,3,3] -> float32[1,8,5,5] stride 2x2 dilation 1x1",
       "depthwise/4x4:256"},
      {MatMul{},
       {TensorInfo{.shape = {3, 128}}, r.floats({128, 8})},
       "MatMul float32[3,128] =float32[128,8] -> float32[3,8]",
       "gemm/64x32x16:2"},
      {Quantized{Conv2d{}, DType::u8, {99, 0}},
       {bytes, r.tensor({DType::i8, {8, 16, 1, 1}, {}, Quantization{1, 0}})},
       "QuantizedConv2d uint8[1,16,4,4] =int8[8,16,1,1] -> uint8[1,8,4,4] stride 1x1 dilation 1x1",
       "gemm/128x64x64"},
      {Softmax{}, {image}, "Softmax float32[1,8,12,12] -> float32[1,8,12,12]", "rows/64"}};
  std::string lines;
  for (const Tuned& step : steps) lines += step.key + "\t" + step.winner + "\n";
  const auto untuned = open_device();
  store("tuning", device_key(), lines);
  const auto tuned = open_device();

  const auto choice_of = [](const Backend& device, const Tuned& step) {
    Request request{step.op, step.operands};
    std::vector<TensorInfo> infos;
    for (Operand& operand : request.inputs)
      infos.push_back(operand.info = with_strides(operand.info));
    request.outputs = {with_strides(validate(step.op, infos).outputs.at(0))};
    return best_offer(device, request).value().full_name();
  };
  for (const Tuned& step : steps) {
    EXPECT_NE(choice_of(*untuned, step), step.winner);
    EXPECT_EQ(choice_of(*tuned, step), step.winner);
  }
}

TEST_F(OpenclStoredFiles, AStepThatHasAWinnerIsNotJoinedWithAnother) {
  Random r(0);
  Graph graph;
  const Value x = graph.input("x", DType::f32, {1, 8, 7, 7});
  const Value wide = graph.add(Conv2d{}, {x, graph.constant(r.floats({16, 8, 1, 1}))});
  graph.output("y", graph.add(Conv2d{.pads = 3, .groups = 16},
                              {wide, graph.constant(r.floats({16, 1, 7, 7}))}));
  store("tuning", device_key(),
        "Conv2d float32[1,8,7,7] =float32[16,8,1,1] -> float32[1,16,7,7] stride 1x1 dilation 1x1"
        "\tgemm/64x32x16\n");
  const ScopedVariable cache("TILEWISE_CACHE_DIR", folder);
  const PlanReport plan = Model(graph, {"opencl"}).plan({{"x", r.floats({1, 8, 7, 7})}});
  EXPECT_EQ(std::ranges::count(plan.steps, "Conv2d", &StepReport::op), 2);
  EXPECT_EQ(std::ranges::count(plan.steps, "64x32x16", &StepReport::variant), 1);
}

/// The key holds the source, so a program is found again for as long as its kernel is unchanged.
TEST_F(OpenclStoredFiles, AProgramIsFoundUnderItsKey) {
  const std::string key = device_key() + "\n-cl-std=CL1.2 -w\n#define ROWS 4\nkernel void k() {}";
  const std::string binary("\0\n\xFF binary", 10);
  store("program", key, binary);
  const ScopedVariable cache("TILEWISE_CACHE_DIR", folder);
  EXPECT_EQ(opencl::CacheFile("program", key).read(), binary);
  EXPECT_EQ(opencl::CacheFile("program", key + " ").read(), std::nullopt);
}

}  // namespace
}  // namespace tilewise::test
