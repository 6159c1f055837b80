// The OpenCL kernels, each on a case that is small enough for Oclgrind, which looks for races and
// for accesses out of bounds. The sweeps of each operator take the variants in turn; here all run.
#include <cmath>

#include "harness/differential.h"
#include "harness/environment.h"
#include "harness/expect.h"
#include "opencl/arguments.h"
#include "opencl/tested_hardware.h"

namespace tilewise::test {
namespace {

using testing::Contains;
using testing::IsSupersetOf;

class OpenclKernels : public OnOpencl {
 protected:
  Algorithms check_all(Case test) {
    test.opencl_variants = SIZE_MAX;
    return check(r, test);
  }

  Random r{0};
};

TEST_F(OpenclKernels, EveryGemmTileTakesVectorsAndSingleElements) {
  Case whole{MatMul{Relu{}}, {r.floats({5, 36}), r.floats({36, 12}), r.floats({12})}, 4e-6, 1};
  whole.fusion.residual = true;
  whole.inputs.push_back(r.floats({5, 12}));
  EXPECT_THAT(check_all(whole), Contains("opencl gemm"));
  const Case ragged{Conv2d{.stride = {2, 1}, .pads = {1, 0, 0, 2}},
                    {r.floats({1, 3, 4, 3}), r.floats({5, 3, 2, 3})},
                    4e-6};
  EXPECT_THAT(check_all(ragged), IsSupersetOf({"opencl gemm", "opencl direct"}));
}

TEST_F(OpenclKernels, TheGemmTakesVectorsOfHalves) {
  const Case test{.op = MatMul{},
                  .inputs = {r.tensor({DType::f16, {5, 36}}), r.tensor({DType::f16, {36, 12}})},
                  .tolerance = 0x1p-10,
                  .order = Dims{0, 1},
                  .output_type = DType::f16};
  EXPECT_THAT(check(r, test), Contains("opencl gemm"));
}

TEST_F(OpenclKernels, WinogradRunsInOneLaunch) {
  const Tensor x = r.floats({1, 9, 5, 6});
  x.data<float>()[3] = NAN;  // so that one tile is convolved directly
  const Tensor weights = r.tensor({DType::f16, {21, 9, 3, 3}});
  const Tensor halves = compute(Cast{DType::f16}, {x});
  const Kernel kernel = Device::open("opencl").configure(Conv2d{}, {halves.info(), weights},
                                                         {.algorithm = "fused_winograd_f2x2_3x3"});
  EXPECT_TRUE(agrees(kernel.run({halves})[0], compute(Conv2d{}, {halves, weights}, "cpu:reference"),
                     0x1p-10));
}

TEST_F(OpenclKernels, TheOtherConvolutionsRun) {
  const Conv2d same{.pads = {1, 1, 1, 1}};
  EXPECT_THAT(check(r, {same, {r.floats({1, 4, 1, 7}), r.floats({3, 4, 1, 3})}, 4e-6}),
              Contains("opencl winograd_f1x6_1x3"));
  const Tensor holed = r.floats({1, 5, 2, 7});
  holed.data<float>()[3] = NAN;  // so that the tiles are convolved directly
  EXPECT_THAT(check(r, {same, {holed, r.floats({3, 5, 1, 3})}, 4e-6, 1}),
              Contains("opencl winograd_f1x6_1x3"));
  const Tensor image = r.floats({1, 3, 5, 7});
  check(r, {WinogradInputTransform{{4, 4}, {3, 3}, same.pads}, {image}, 1e-6});
  check(r, {WinogradOutputTransform{{4, 4}, {3, 3}, {5, 7}}, {r.floats({1, 36, 4, 3})}, 1e-6});
  EXPECT_THAT(check(r, {Conv2d{.pads = same.pads, .groups = 2},
                        {r.floats({1, 2, 5, 6}), r.floats({2, 1, 3, 3})},
                        4e-6}),
              Contains("opencl depthwise"));
  EXPECT_THAT(check(r, {Conv2d{.pads = {2, 0, 0, 2}, .groups = 2},
                        {r.floats({1, 2, 3, 11}), r.floats({2, 1, 5, 5})},
                        4e-6}),
              Contains("opencl depthwise_rows"));
  EXPECT_THAT(
      check(r,
            {Deconv2d{.stride = {2, 2}}, {r.floats({1, 4, 2, 3}), r.floats({4, 4, 3, 3})}, 4e-6}),
      IsSupersetOf({"opencl phases_gemm", "opencl phases_direct"}));
}

TEST_F(OpenclKernels, TeamsFoldAlongEitherAxis) {
  const Tensor x = r.floats({1, 37, 45});
  for (const int axis : {1, 2}) {
    const Dims order{0, 1, 2};
    EXPECT_THAT(check_all({.op = Softmax{axis}, .inputs = {x}, .tolerance = 3e-7, .order = order}),
                Contains("opencl rows"));
    EXPECT_THAT(
        check_all({.op = Reduce{.axes = {axis}}, .inputs = {x}, .tolerance = 1e-6, .order = order}),
        Contains("opencl fold"));
  }
  EXPECT_THAT(check(r, {LayerNorm{}, {x, r.floats({45})}, 2e-6}), Contains("opencl rows"));
  EXPECT_THAT(check(r, {InstanceNorm{}, {x, r.floats({37}), r.floats({37})}, 2e-6}),
              Contains("opencl moments"));
}

TEST_F(OpenclKernels, VectorsAreTakenWhereTheyAreAligned) {
  const Device device = Device::open("opencl");
  const Tensor all = r.floats({4 + 3 * 5 * 36});
  const Tensor channels = r.floats({36});
  for (const int64_t first : {0, 1}) {
    const auto pixels = [&](const Tensor& flat) {
      return flat.slice(0, first, first + 3 * 5 * 36).reshape({1, 3, 5, 36});
    };
    const auto expect_agreement = [&](const Operator& op, const Dims& axes,
                                      std::vector<Tensor> inputs) {
      inputs.insert(inputs.begin(), pixels(all).transpose(axes));
      const Tensor wanted = compute(op, inputs, "cpu:reference");
      inputs[0] = pixels(device.upload(all)).transpose(axes);
      EXPECT_TRUE(agrees(compute(op, inputs, "opencl"), wanted, 1e-6));
    };
    expect_agreement(LayerNorm{}, {0, 1, 2, 3}, {channels, channels});
    expect_agreement(LayerNorm{.rms = true}, {0, 1, 2, 3}, {channels});
    expect_agreement(Binary{}, {0, 1, 2, 3}, {channels});
    expect_agreement(Binary{}, {0, 1, 2, 3}, {r.floats({5, 1})});
    expect_agreement(Pool2d{.kernel = {2, 4}, .pads = {1, 1, 0, 1}}, {0, 3, 1, 2}, {});
  }
}

TEST_F(OpenclKernels, DataMoves) {
  const Tensor x = r.floats({1, 2, 33, 20});
  EXPECT_THAT(check_all({.op = Transpose{{0, 1, 3, 2}}, .inputs = {x}, .order = Dims{0, 1, 2, 3}}),
              Contains("opencl copy"));
  EXPECT_THAT(check(r, {Concat{2}, {x, x}}), Contains("opencl copy"));
  EXPECT_THAT(check(r, {Pad{{{1, 2}, {3, 0}}, Pad::Mode::reflect}, {x}}), Contains("opencl copy"));
  EXPECT_THAT(check(r, {Binary{}, {x, r.floats({20})}, 1e-6}), Contains("opencl elementwise"));
  EXPECT_THAT(check(r, {Pool2d{.kernel = {3, 3}, .pads = {1, 1, 1, 1}}, {x}}),
              Contains("opencl fold"));
  EXPECT_THAT(check(r, {Resize{.size = {7, 31}, .mode = Resize::Mode::linear}, {x}, 1e-6}),
              Contains("opencl separable"));
}

TEST_F(OpenclKernels, OtherTypesAreComputed) {
  const Tensor mask = r.tensor({DType::boolean, {3, 5}});
  const Tensor halves = r.tensor({DType::f16, {5}});
  const Tensor longs = r.tensor({DType::i64, {3, 5}});
  EXPECT_THAT(check(r, {Where{}, {mask, halves, halves.slice(0, 0, 1)}}), Contains("opencl typed"));
  EXPECT_THAT(check(r, {Cast{DType::f16}, {r.floats({3, 5})}}), Contains("opencl typed"));
  EXPECT_THAT(check(r, {Clip(-1e18, 1e18), {longs}}), Contains("opencl typed"));
  EXPECT_THAT(check(r, {TopIndices{}, {r.floats({3, 45})}}), Contains("opencl fold"));
}

TEST_F(OpenclKernels, ElementsAreSortedListedAndScattered) {
  const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", "work_group=64,local_memory=1024");
  EXPECT_THAT(check(r, {TopIndices{1, 3}, {r.floats({2, 70})}}), Contains("opencl sort"));
  const Tensor mask = r.tensor({DType::boolean, {2, 2049}});
  EXPECT_THAT(check(r, {CountNonZero{}, {mask}}), Contains("opencl non_zero"));
  EXPECT_THAT(check(r, {NonZeroIndices{99}, {mask}}), Contains("opencl non_zero"));
  const std::vector operands{r.floats({3}), Tensor::from<int32_t>({5}, {2, 0, -1, 2, -3}),
                             r.floats({5})};
  EXPECT_THAT(check(r, {ScatterElements{}, operands}), Contains("opencl scatter"));
  EXPECT_THAT(check(r, {ScatterElements{0, Binary::Function::add}, operands}),
              Contains("opencl scatter"));
}

TEST_F(OpenclKernels, BoxesAreSuppressedInOneLaunchOrInRounds) {
  const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", "work_group=64");
  const Case test{NonMaxSuppression{.overlap = 0}, {r.floats({1, 70, 4}), r.floats({1, 1, 70})}};
  EXPECT_THAT(check(r, test), Contains("opencl suppress"));
  const ScopedVariable smaller("TILEWISE_OPENCL_LIMITS", "work_group=32");
  EXPECT_THAT(check(r, test), Contains("opencl suppress_in_rounds"));
}

TEST_F(OpenclKernels, QuantizedProductsTakeVectorsWordsAndBytes) {
  const Quantization quantization{1, 125};
  const auto bytes = [&](const Dims& shape) {
    return r.tensor({DType::u8, shape, {}, quantization});
  };
  const auto convolution = [](int64_t groups) {
    return Quantized{Conv2d{.pads = {1, 0, 0, 1}, .groups = groups}, DType::i8, {999, 0}};
  };
  for (const int64_t channels : {16, 4, 3}) {  // which also take the three tiles in turn
    Case test{
        convolution(1),
        {bytes({1, channels, 2, 3}), bytes({channels + 4, channels, 2, 3}),
         compute(Fill{{DType::i32, {channels + 4}}, 999}, {}), r.positive_floats({channels + 4})}};
    test.order = Dims{0, 2, 3, 1};
    EXPECT_THAT(check(r, test), Contains("opencl gemm"));
  }
  EXPECT_THAT(check(r, {convolution(2), {bytes({1, 2, 2, 2}), bytes({2, 1, 2, 2})}}),
              Contains("opencl depthwise"));
}

TEST_F(OpenclKernels, QuantizedElementsArePooledAndMapped) {
  const Tensor x = r.tensor({DType::i8, {1, 5, 3, 4}, {}, Quantization{0.3F, -7}});
  const Pool2d pool{Pool2d::Function::average, {3, 3}, {}, {1, 1, 1, 1}};
  EXPECT_THAT(check(r, {Quantized{pool, DType::u8, {0.7F, 99}}, {x}}), Contains("opencl fold"));
  for (const Case& test : {Case{Quantized{Binary{}, DType::i8}, {x, x}},
                           Case{Quantize{DType::u8, {0.01F, 99}}, {r.floats({3, 5})}},
                           Case{.op = Quantize{DType::i8, {0.005F, -9}},
                           .inputs = {r.floats({3, 32})},
                           .order = Dims{0, 1}},
                           Case{Dequantize{}, {x, r.floats({4})}},
                           Case{Lookup{}, {x, r.tensor({DType::u8, {256}})}}}) {
    EXPECT_THAT(check(r, test), Contains("opencl elementwise"));
  }
}

TEST_F(OpenclKernels, NoIndexOrPositionLeadsOutOfBounds) {
  const Tensor x = r.floats({2, 2, 3, 4});
  const Tensor wild = Tensor::from<float>({2, 4}, {-0.5, 0, 1e12F, 3, NAN, -INFINITY, 2, 1.5});
  const Tensor good = Tensor::from<int64_t>({2}, {-2, 1});
  EXPECT_THAT(check(r, {Gather{1}, {x, good}}), Contains("opencl gather"));
  EXPECT_THAT(check(r, {GridSample{.border = GridSample::Border::reflect},
                        {x, wild.reshape({2, 1, 2, 2})},
                        1e-6}),
              Contains("opencl sample"));
  EXPECT_THAT(check(r, {RoiAlign{.size = {2, 2}}, {x, wild, good}, 1e-6}),
              Contains("opencl sample"));
  EXPECT_THAT(check(r, {CropAndResize{.size = {2, 2}}, {x, wild, good}, 1e-6}),
              Contains("opencl sample"));
  EXPECT_THAT(check(r, {CropAndResize{.size = {2, 2}}, {x, r.positive_floats({2, 4}), good}, 1e-6}),
              Contains("opencl sample"));
  for (const int64_t index : {int64_t{2}, int64_t{-3}, int64_t{1} << 32, INT64_MIN}) {
    const Tensor bad = Tensor::from<int64_t>({2}, {0, index});
    const auto refusal = fails_with("the index " + std::to_string(index) + " is out of range");
    EXPECT_THAT([&] { compute(Gather{1}, {x, bad}, "opencl"); }, refusal);
    EXPECT_THAT([&] { compute(Gather{1}, {x, bad}, "opencl", /*first_constant=*/1); }, refusal);
    EXPECT_THAT([&] { compute(RoiAlign{}, {x, wild, bad}, "opencl"); }, refusal);
    const Tensor pair = r.floats({2});
    EXPECT_THAT([&] { compute(ScatterElements{}, {pair, bad, pair}, "opencl"); }, refusal);
  }
}

TEST_F(OpenclKernels, FixedPointAndLocalResponsesStayWithinTheirWindows) {
  const Quantization steps = Quantization::fixed_point(14);
  const Tensor words = r.tensor({DType::i16, {2, 2, 2, 2}, {}, steps});
  const Quantized conv{Conv2d{.pads = 1}, DType::i16, steps};
  const Quantized deconv{Deconv2d{.stride = {2, 1}}, DType::i16, steps};
  EXPECT_THAT(check(r, {conv, {words, words}}), Contains("opencl fixed_point"));
  EXPECT_THAT(check(r, {deconv, {words, words, r.tensor({DType::i32, {2}})}}),
              Contains("opencl fixed_point"));
  EXPECT_THAT(check(r, {ScaledMultiply{1.0F / 3}, {words, words}}), Contains("opencl elementwise"));
  const LocalResponseNorm norm{.alpha = 1, .region = LocalResponseNorm::Region::within_map};
  EXPECT_THAT(check(r, {norm, {r.floats({1, 2, 3, 4})}, 1e-6}), Contains("opencl pixels"));
}

TEST_F(OpenclKernels, ImagesAreReadWithinTheirBorders) {
  const Tensor image = r.tensor({DType::u8, {9, 11, 2}});
  const Tensor matrix = Tensor::from<float>({3, 3}, {2, 1, -9, 0, 1e30F, NAN, 1, 0, -3});
  const Tensor points = Tensor::from<float>({3, 2}, {0, 8, NAN, 1, -1e30F, 4});
  const std::vector<Case> cases{
      {vision::Warp{}, {image, matrix}},
      {vision::NonlinearFilter{}, {image}},
      {vision::Gradient{}, {image}},
      {vision::Polar{}, {r.floats({3, 5}), r.floats({3, 5})}, 3e-7},
      {vision::Extrema{}, {r.floats({9, 61})}},
      {vision::ExtremaLocations{2}, {image}},
      {vision::Preprocess{.size = {3, 4}, .format = vision::PixelFormat::nv21},
       {r.tensor({DType::u8, {6, 6}})},
       1e-6},
      {vision::OpticalFlow{.window = 3, .iterations = 2}, {image, image, points}, 1e-5},
      {vision::Preprocess{.size = {3, 4}, .antialias = true}, {image}, 1e-6}};
  for (const Case& test : cases) EXPECT_THAT(check(r, test), Contains("opencl image"));
}

TEST_F(OpenclKernels, AttentionTakesTilesOrOneQueryAndMergesSplits) {
  const Case tiles{.op = Attention{.keys_before = 64, .keys_after = 0},
                   .inputs = {r.floats({1, 2, 36}), r.floats({1, 70, 36}), r.floats({1, 70, 4}),
                              r.tensor({DType::boolean, {70}}), Tensor::from<int32_t>({1}, {69})},
                   .tolerance = 3e-6,
                   .order = Dims{0, 1, 2}};
  EXPECT_THAT(check_all(tiles), IsSupersetOf({"opencl dot", "opencl tiled"}));
  const Case splits{Attention{}, {r.floats({1, 1}), r.floats({385, 1}), r.floats({385, 3})}, 3e-6};
  EXPECT_THAT(check(r, splits), IsSupersetOf({"opencl dot", "opencl tiled"}));
  const Tensor table = r.floats({2, 2});
  EXPECT_THAT(check(r, {RotaryEmbedding{4}, {r.floats({2, 5}), table, table}, 3e-7}),
              Contains("opencl elementwise"));
}

TEST_F(OpenclKernels, NarrowWeightsAreUnpackedAndExpanded) {
  const std::vector blocks{r.tensor({DType::u8, {19, 10}}), r.floats({19, 3}),
                           r.tensor({DType::u8, {19, 2}})};
  const DequantizeBlocks four_bits{1, 8, 4};
  EXPECT_THAT(check(r, {four_bits, blocks}), Contains("opencl elementwise"));
  const Case exact{.op = BlockMatMul{four_bits},
                   .inputs = {r.floats({5, 20}), blocks[0], blocks[1], blocks[2]},
                   .tolerance = 3e-6,
                   .first_constant = 1,
                   .order = Dims{0, 1},
                   .opencl_variants = 2};
  EXPECT_THAT(check(r, exact), IsSupersetOf({"opencl unpack_rows", "opencl unpack_gemm"}));
  for (const Dims& input : {Dims{3, 10}, Dims{1, 8200}}) {
    const Case dynamic{BlockMatMul{{0, input[1], 8}, BlockMatMul::Input::dynamic},
                       {r.floats(input), r.tensor({DType::u8, {input[1], 3}}), r.floats({}),
                        r.tensor({DType::u8, {}})},
                       3e-7,
                       1};
    EXPECT_THAT(check(r, dynamic), Contains("opencl dynamic_rows"));
  }
}

using OpenclGemm = OpenclKernels;

TEST_F(OpenclGemm, EveryTileOfBytesCoversSeveralTilesWithBothZeroPoints) {
  const bool has_tensor_cores = tested_hardware().limits.capped().tensor_cores != 0;
  for (const DType type : {DType::u8, DType::i8}) {
    const Case test{.op = Quantized{Conv2d{.pads = {1, 0, 0, 1}}, type, {2000, 9}},
                    .inputs = {r.tensor({type, {1, 80, 12, 11}, {}, Quantization{1, 100}}),
                               r.tensor({DType::i8, {144, 80, 2, 2}, {}, Quantization{1, -3}})},
                    .first_constant = 1,
                    .order = Dims{0, 2, 3, 1}};
    EXPECT_THAT(check_all(test), Contains(has_tensor_cores ? "opencl tensor_gemm" : "opencl gemm"));
  }
}

TEST_F(OpenclGemm, BytesAreMultipliedOnTheSmallestDevices) {
  const Case test{Quantized{MatMul{}, DType::i32},
                  {r.tensor({DType::u8, {19, 70}, {}, Quantization{1, 125}}),
                   r.tensor({DType::i8, {70, 21}, {}, Quantization{1, -3}})}};
  for (const char* limits : {"work_group=32", "work_group=3,local_memory=1024"}) {
    const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", limits);
    EXPECT_THAT(check(r, test), Contains("opencl gemm")) << limits;
  }
}

TEST_F(OpenclGemm, EveryTileAndSplitCoversSeveralTiles) {
  Case test{Conv2d{.stride = {2, 1}, .pads = {1, 0, 0, 1}, .activation = Relu{}},
            {r.floats({2, 68, 13, 12}), r.floats({132, 68, 2, 2}), r.floats({132})},
            4e-6,
            1};
  EXPECT_THAT(check_all(test), Contains("opencl gemm"));
}

TEST(OpenclDivisor, IsExactForEveryIntThatIsNotNegative) {
  sweep(2000, [](Random& r, int seed) {
    const int64_t value = seed < 1000 ? seed + 1 : r.between(1, INT32_MAX >> r.axis(20));
    const opencl::abi::Divisor divisor = opencl::divisor(value);
    const int64_t last_multiple = INT32_MAX / value * value;
    for (const uint64_t n : {int64_t{0}, value - 1, value, last_multiple - 1, last_multiple,
                             int64_t{INT32_MAX}, r.between(0, INT32_MAX)}) {
      EXPECT_EQ(static_cast<uint32_t>((n * divisor.multiplier >> 32) + n) >> divisor.shift,
                n / value);
    }
  });
}

TEST_F(OpenclKernels, RecurrentLayersTakeOneSequenceOrSeveralAtOnce) {
  const Case gru{Recurrent{Recurrent::Cell::gru},
                 {r.floats({2, 1, 1, 51}), r.floats({1, 51, 17}), r.floats({1, 1, 1, 17})},
                 1e-5};
  EXPECT_THAT(check(r, gru), IsSupersetOf({"opencl persistent", "opencl stepwise"}));
  check(r, {.op = Recurrent{},
            .inputs = {r.floats({2, 5, 1, 12}), r.floats({1, 12, 3}), r.floats({2, 5, 1, 3}),
                       r.floats({1, 9}), Tensor::from<int32_t>({5}, {2, 0, 1, 2, 2})},
            .tolerance = 1e-5,
            .opencl_variants = 2});
}

}  // namespace
}  // namespace tilewise::test
