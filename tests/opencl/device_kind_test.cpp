// What follows from a device's kind and extensions: the GEMM's tile, and arithmetic in float16.
#include "harness/environment.h"
#include "harness/expect.h"
#include "harness/random.h"
#include "opencl/conv/gemm_tiles.h"
#include "opencl/driver_spy.h"
#include "opencl/relative_error.h"
#include "opencl/tested_hardware.h"

namespace tilewise::test {
namespace {

using testing::Contains;
using testing::Not;

constexpr uint32_t amd_id = 0x1002;
constexpr uint32_t arm_id = 0x13B5;
constexpr uint32_t intel_id = 0x8086;
constexpr uint32_t nvidia_id = 0x10DE;

std::vector<opencl::Tiling> tilings_on(const opencl::ComputeUnits& units, int64_t rows,
                                       int64_t depth, int64_t columns,
                                       bool allows_half_sums = false) {
  const opencl::Gpu gpu{
      .context = nullptr,
      .limits = {.work_group = 256, .local_memory = 32 << 10, .allocation = 1 << 30},
      .units = units};
  const opencl::Convolution conv{.channels = depth,
                                 .columns = columns,
                                 .output_size = {1, rows},
                                 .parts = {opencl::pointwise(1, rows)},
                                 .allows_half_sums = allows_half_sums};
  return opencl::tilings_for(gpu, conv, true);
}

template <typename... Arguments>
opencl::Tiling default_tiling(const Arguments&... arguments) {
  return std::ranges::min(tilings_on(arguments...), {}, &opencl::Tiling::cost);
}

/// Tuning files name splits that are bounded by the driver's own count.
TEST(OpenclDefaultTile, IntelsSubslicesOfferTheSplitsOfTheirExecutionUnits) {
  const auto count_on = [](uint32_t vendor) {
    return tilings_on(opencl::compute_units_of(true, vendor, 96), 392, 4608, 512).size();
  };
  EXPECT_EQ(count_on(intel_id), count_on(amd_id));
}

TEST(OpenclDefaultTile, KeepsItsSumsInTheRegistersOfEachKindOfGpu) {
  const auto sums_on = [](uint32_t vendor) {
    const opencl::GemmTile& tile =
        *default_tiling(opencl::compute_units_of(true, vendor, 32), 4096, 1024, 1024).tile;
    return tile.item_rows * tile.item_columns;
  };
  EXPECT_EQ(sums_on(amd_id), 64);
  EXPECT_EQ(sums_on(intel_id), 32);
  EXPECT_EQ(sums_on(arm_id), 16);
}

TEST(OpenclDefaultTile, SharesOutTheDepthOnlyWhereThereAreWaitsToHide) {
  const auto sharers_on = [](bool is_gpu, uint32_t vendor) {
    const opencl::Tiling tiling =
        default_tiling(opencl::compute_units_of(is_gpu, vendor, 4), 64, 1024, 128);
    return tiling.tile->slices * tiling.splits;
  };
  EXPECT_GT(sharers_on(true, nvidia_id), 1);
  EXPECT_EQ(sharers_on(false, intel_id), 1);
}

TEST(OpenclDefaultTile, SumsHalvesOnAGpuButNotOnACpu) {
  for (const bool is_gpu : {false, true}) {
    const opencl::ComputeUnits units = opencl::compute_units_of(is_gpu, intel_id, 96);
    EXPECT_EQ(default_tiling(units, 4096, 256, 256, true).sums_halves, is_gpu);
  }
}

/// Intel's CPU runtime has the extension, but no denormals, which these cases can do without. A
/// context of the test's own asks the driver anew.
class OpenclHalfSums : public OnOpencl {
 protected:
  static constexpr cl_device_info half_config = 0x1033;
  static constexpr cl_device_fp_config least_config = CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST;

  void SetUp() override {
    OnOpencl::SetUp();
    if (IsSkipped()) return;
    id = tested_hardware().device;
    spy.emplace().pretend(half_config, least_config | CL_FP_DENORM);
    if (opencl::Hardware(id).limits.capped().half_arithmetic == 0)
      GTEST_SKIP() << "the device has no cl_khr_fp16";
    context = opencl::create("", opencl::api().clCreateContext, nullptr, 1, &id, nullptr, nullptr);
    queue = opencl::create("", opencl::api().clCreateCommandQueue, context.get(), id, 0);
  }

  Device open(Precision precision) const {
    return Device::open({.device = "opencl", .precision = precision, .opencl_queue = queue.get()});
  }

  std::vector<std::string> algorithms(Precision precision, const Tensor& weights) const {
    const TensorInfo input{weights.type(), {4, weights.shape()[0]}};
    return open(precision).algorithms(MatMul{}, {input, weights});
  }

  Random r{0};
  cl_device_id id = nullptr;
  std::optional<DriverSpy> spy;
  opencl::Handle<cl_context> context;
  opencl::Handle<cl_command_queue> queue;
};

TEST_F(OpenclHalfSums, ADeviceWithoutDenormalsHasNone) {
  spy->pretend(half_config, least_config);
  EXPECT_THAT(algorithms(Precision::f16, r.tensor({DType::f16, {32, 8}})),
              Not(Contains("half_gemm")));
}

TEST_F(OpenclHalfSums, OnlyThatPrecisionAllowsItAndOnlyForTrainedWeights) {
  const Tensor weights = r.tensor({DType::f16, {32, 8}});
  EXPECT_THAT(algorithms(Precision::f16, weights), Contains("half_gemm"));
  EXPECT_THAT(algorithms(Precision::f32, weights), Not(Contains("half_gemm")));
  EXPECT_THAT(algorithms(Precision::f16, r.floats({32, 8})), Not(Contains("half_gemm")));
  const Tensor whole = compute(Fill{{DType::f16, {32, 8}}, 3}, {});
  EXPECT_THAT(algorithms(Precision::f16, whole), Not(Contains("half_gemm")));
  const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", "half_arithmetic=0");
  EXPECT_THAT(algorithms(Precision::f16, weights), Not(Contains("half_gemm")));
}

TEST_F(OpenclHalfSums, TheErrorDoesNotGrowWithTheDepth) {
  const Device device = open(Precision::f16);
  const auto widened = [](const Tensor& tensor) { return compute(Cast{DType::f32}, {tensor}); };
  const auto expect_close = [&](const char* variant, const Operator& op, const Dims& input,
                                const Dims& weights) {
    const Tensor x = r.tensor({DType::f16, input});
    const Tensor w = r.tensor({DType::f16, weights});
    const Kernel kernel =
        device.configure(op, {x.info(), w}, {.algorithm = std::string("half_gemm/") + variant});
    const Tensor expected = compute(op, {widened(x), widened(w)}, "cpu:reference");
    EXPECT_LT(relative_error(widened(kernel.run({x})[0].to_host()), expected), 1e-3)
        << variant << " with weights " << to_string(weights);
  };
  for (const char* variant : {"64x128x16", "64x64x16", "64x32x16", "16x64x32", "16x16x32",
                              "64x4x32", "32x32x8", "16x16x8", "4x4x4"}) {
    expect_close(variant, MatMul{}, {r.between(1, 70), 36}, {36, 4 * r.between(1, 5)});
    expect_close(variant, Conv2d{.pads = 1}, {1, 3, r.between(2, 5), 4},
                 {r.between(5, 9), 3, 3, 2});
  }
  expect_close("64x64x16", MatMul{}, {9, 4000}, {4000, 12});
  expect_close("16x16x32:2", MatMul{}, {9, 1000}, {1000, 12});
}

}  // namespace
}  // namespace tilewise::test
