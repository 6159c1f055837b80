// Tensors whose elements or offsets pass 2^31, on the CPU. They lie in mappings that read as zeros
// and take memory only where they are written to.
#include <sys/mman.h>

#include "core/copy_elements.h"
#include "core/fail.h"
#include "core/strides.h"
#include "cpu/gemm/gemm_grid.h"
#include "harness/differential.h"
#include "harness/expect.h"
#include "harness/native.h"
#include "ops/describe.h"
#include "reference/numbers.h"
#include "reference/reference.h"
#include "runtime/open_backend.h"
#include "runtime/plan/choose.h"

namespace tilewise::test {
namespace {

using testing::ElementsAre;
using testing::IsSupersetOf;

constexpr int64_t two_to_31 = int64_t{1} << 31;
/// Of a square that has a little more than 2^31 elements.
constexpr int64_t long_side = 46400;

class LargeTensor : public testing::Test {
 protected:
  void SetUp() override {
    if (!runs_natively()) GTEST_SKIP() << "a sanitizer or an emulator keeps track of every page";
  }
};

/// Huge pages suit a tensor that is gone through whole, but not one with a few elements far apart.
Tensor mapped_zeros(const TensorInfo& info, int advice = MADV_HUGEPAGE) {
  const Bytes bytes = bytes_spanned(with_strides(info));
  void* block = mmap(nullptr, bytes.size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(block != MAP_FAILED, "cannot map {} bytes", bytes.size);
  madvise(block, bytes.size, advice);
  const std::shared_ptr<void> owner(block, [=](void* start) { munmap(start, bytes.size); });
  return Tensor::borrow(info, static_cast<std::byte*>(block) - bytes.begin, owner);
}

/// Room for a tensor, with a stride of more than 2^31 along that axis if the layout allows it.
Tensor far_apart(const TensorInfo& info, const Layout& layout, int axis) {
  const TensorInfo near = layout.arrange(info);
  TensorInfo far = near;
  far.strides[axis % info.rank()] = two_to_31 + info.elements();
  return mapped_zeros(layout.accepts(far) ? far : near, MADV_NOHUGEPAGE);
}

Tensor run_far_apart(const Offer& offer, Request request, const std::vector<Tensor>& sources,
                     int axis) {
  std::vector<Tensor> inputs;
  std::vector<const std::byte*> addresses;
  for (size_t i = 0; i < sources.size(); ++i) {
    const Tensor& input = inputs.emplace_back(far_apart(request.input(i), offer.input(i), axis));
    copy_elements(sources[i].info(), sources[i].raw_data(), input.info(), input.raw_data());
    request.inputs[i] = request.inputs[i].constant ? Operand(input) : Operand(input.info());
    addresses.push_back(static_cast<const std::byte*>(input.raw_data()));
  }
  Tensor output = far_apart(request.output(), offer.output, axis);
  request.outputs[0] = output.info();
  WeightCache cache;
  const Routine routine = offer.configure(request, cache);
  const Tensor workspace({DType::u8, {routine.workspace_bytes}});
  auto* target = static_cast<std::byte*>(output.raw_data());
  routine.run({addresses, {&target, 1}, static_cast<std::byte*>(workspace.raw_data())});
  return output;
}

/// Holds each algorithm of each instruction set to the reference, with each axis far apart in turn.
/// The tensors need at least one axis. Returns the algorithms that ran.
Algorithms check_far_apart(const Case& test) {
  const Tensor expected = compute(test.op, test.inputs, "cpu:reference");
  Request request{test.op, {}, {expected.info()}};
  int rank = expected.info().rank();
  for (size_t i = 0; i < test.inputs.size(); ++i) {
    const Tensor& input = test.inputs[i];
    request.inputs.push_back(i < test.first_constant ? Operand(input.info()) : Operand(input));
    rank = std::max(rank, input.info().rank());
  }
  Algorithms names;
  for (const std::string& device : cpu_variants()) {
    const std::shared_ptr<const Backend> backend = open_backend({device, 1});
    for (const Offer& offer : ranked_offers(*backend, request)) {
      if (offer.algorithm == reference::algorithm && device != "cpu:reference") continue;
      names.insert(offer.algorithm);
      for (int axis = 0; axis < rank; ++axis) {
        EXPECT_TRUE(
            agrees(run_far_apart(offer, request, test.inputs, axis), expected, test.tolerance))
            << name_of(test.op) << " by " << offer.algorithm << " on " << device << ", axis "
            << axis;
      }
    }
  }
  return names;
}

TEST_F(LargeTensor, ProductsReachOffsetsPast32Bits) {
  Random r(0);
  const auto product = [&](const Operator& op, const Dims& x, const Dims& weights) {
    return check_far_apart({op, {r.floats(x), r.floats(weights)}, 5e-5, 1});
  };
  const Conv2d conv{.pads = {1, 1, 1, 1}};
  EXPECT_THAT(product(conv, {3, 3, 7, 7}, {3, 3, 3, 3}),
              IsSupersetOf({"gemm", "dot", "padded_gemm", "winograd_f4x4_3x3"}));
  EXPECT_THAT(product(Conv2d{.groups = 5}, {3, 5, 5, 12}, {5, 1, 3, 3}),
              IsSupersetOf({"depthwise"}));
  EXPECT_THAT(product(Deconv2d{.stride = {2, 2}}, {3, 3, 3, 3}, {3, 3, 2, 2}),
              IsSupersetOf({"phases_gemm", "planar_gemm"}));
  EXPECT_THAT(product(MatMul{}, {3, 7, 5}, {3, 5, 9}), IsSupersetOf({"gemm"}));
}

TEST_F(LargeTensor, QuantizedOperatorsReachOffsetsPast32Bits) {
  Random r(0);
  const auto on_bytes = [&](const auto& op, const std::vector<Dims>& shapes, size_t constant = 1) {
    Case test{.op = Quantized{op, DType::u8, {0.1F, 128}}, .first_constant = constant};
    for (const Dims& shape : shapes) {
      test.inputs.push_back(r.tensor({DType::u8, shape, {}, Quantization{0.02F, 100}}));
    }
    return check_far_apart(test);
  };
  EXPECT_THAT(on_bytes(Conv2d{.pads = {1, 1, 1, 1}}, {{3, 32, 3, 4}, {3, 32, 3, 3}}),
              IsSupersetOf({"gemm", "winograd_f2x2_3x3"}));
  EXPECT_THAT(on_bytes(Conv2d{.groups = 5}, {{3, 5, 5, 6}, {5, 1, 3, 3}}),
              IsSupersetOf({"depthwise"}));
  EXPECT_THAT(on_bytes(MatMul{}, {{3, 7, 5}, {3, 5, 9}}), IsSupersetOf({"gemm"}));
  EXPECT_THAT(on_bytes(Pool2d{.kernel = {3, 3}}, {{3, 3, 5, 5}}), IsSupersetOf({"fold"}));
  EXPECT_THAT(on_bytes(Binary{}, {{3, 5}, {3, 5}}, SIZE_MAX), IsSupersetOf({"elementwise"}));
}

TEST_F(LargeTensor, OtherOperatorsReachOffsetsPast32Bits) {
  Random r(0);
  const Tensor x = r.floats({3, 4, 5, 6});
  const Tensor per_channel = r.positive_floats({4});
  const Tensor indices = Tensor::from<int32_t>({3}, {2, -1, 0});
  const Tensor places = compute(TopIndices{2, 3}, {x});
  const Tensor boxes = Tensor::from<float>({3, 4}, {0, 0, 5, 4, 1, 2, 4, 4, 3, 1, 6, 5});
  const std::vector<Case> cases{{Pool2d{.kernel = {3, 3}}, {x}},
                                {Reduce{.axes = {0, 2}}, {x}, 1e-6},
                                {Reduce{.axes = {3}}, {x}, 1e-6},
                                {TopIndices{1}, {x}},
                                {TopIndices{2, 3}, {x}},
                                {Softmax{}, {x}, 1e-6},
                                {InstanceNorm{}, {x, per_channel, per_channel}, 1e-6},
                                {LayerNorm{}, {x, r.floats({6})}, 1e-6},
                                {Binary{}, {x, r.floats({5, 6})}},
                                {Cast{DType::f16}, {x}},
                                {Transpose{{0, 3, 1, 2}}, {x}},
                                {Concat{1}, {x, x}},
                                {Pad{{{1, 1}, {2, 1}}, Pad::Mode::reflect}, {x}},
                                {Gather{1}, {x, indices}},
                                {GatherElements{2}, {x, places}},
                                {ScatterElements{2}, {x, places, r.floats(places.shape())}},
                                {Resize{.size = {8, 12}, .mode = Resize::Mode::linear}, {x}, 1e-6},
                                {GridSample{}, {x, r.floats({3, 3, 4, 2})}, 1e-6},
                                {RoiAlign{.size = {3, 3}}, {x, boxes, indices}, 1e-6}};
  for (const Case& test : cases) EXPECT_GT(check_far_apart(test).size(), 1) << name_of(test.op);
}

TEST_F(LargeTensor, ImageOperatorsReachOffsetsPast32Bits) {
  Random r(0);
  const Tensor matrix = Tensor::from<float>({2, 3}, {0.9F, 0.05F, 0.5F, 0.02F, 0.8F, 0.3F});
  for (const Tensor& image : {r.tensor({DType::u8, {5, 20, 3}}), r.floats({5, 20})}) {
    const double rounding = image.type() == DType::f32 ? 1e-6 : 0;
    std::vector<Case> cases{
        {vision::Warp{}, {image, matrix}},           {vision::NonlinearFilter{}, {image}},
        {vision::Gradient{}, {image}, rounding},     {vision::PyramidDown{}, {image}, rounding},
        {vision::MeanAndDeviation{}, {image}, 1e-6}, {vision::Extrema{}, {image}}};
    if (image.type() == DType::u8) cases.push_back({vision::Preprocess{{3, 8}}, {image}, 1e-6});
    for (const Case& test : cases) EXPECT_THAT(check_far_apart(test), IsSupersetOf({"image"}));
  }
}

double last_of(const Tensor& tensor) {
  Dims index = tensor.shape();
  for (int64_t& place : index) --place;
  return reference::number_at(tensor, index);
}

TEST_F(LargeTensor, FloatOperatorsReadMoreThan2To31Elements) {
  constexpr int64_t channels = 1024;
  constexpr int64_t side = 1450;
  constexpr int64_t count = side * side * channels;
  static_assert(count > two_to_31);
  const Tensor flat = mapped_zeros({.shape = {count}});
  flat.data<float>()[7] = 1;
  flat.data<float>()[two_to_31 + 7] = 2;
  flat.data<float>()[count - 1] = 4;
  const Tensor matrix = flat.reshape({-1, channels});
  const Tensor image = flat.reshape({1, side, side, channels}).transpose({0, 3, 1, 2});
  const Tensor threes = compute(Fill{{.shape = {channels, 1}}, 3.0}, {});

  using enum Reduce::Function;
  EXPECT_EQ(last_of(compute(Reduce{sum, {0}}, {flat})), 7);
  EXPECT_EQ(compute(Reduce{sum, {0}}, {matrix}).data<float>()[7], 3);
  EXPECT_EQ(last_of(compute(TopIndices{0}, {flat})), count - 1);
  const Tensor indices = Tensor::from<int64_t>({3}, {two_to_31 + 7, -1, 7 - count});
  EXPECT_THAT(compute(Gather{}, {flat, indices}).to_vector<float>(), ElementsAre(2, 4, 1));
  EXPECT_EQ(last_of(compute(MatMul{}, {matrix, threes}, "cpu", 1)), 12);
  EXPECT_EQ(last_of(compute(Conv2d{}, {image, threes.reshape({1, -1, 1, 1})}, "cpu", 1)), 12);
  EXPECT_EQ(last_of(compute(Pool2d{.kernel = {25, 25}, .stride = {25, 25}}, {image})), 4);
  const Resize corners{.size = {2, 2}, .coordinates = Resize::Coordinates::align_corners};
  EXPECT_EQ(last_of(compute(corners, {image})), 4);
}

/// Zeros, but for 3 in the first place, 5 at the offset 2^31, and 9 in the last place.
Tensor marked_square(std::optional<Quantization> quantization = std::nullopt) {
  Tensor square = mapped_zeros({DType::u8, {long_side, long_side}, {}, quantization});
  square.data<uint8_t>()[0] = 3;
  square.data<uint8_t>()[two_to_31] = 5;
  square.data<uint8_t>()[long_side * long_side - 1] = 9;
  return square;
}

TEST_F(LargeTensor, ByteOperatorsReadMoreThan2To31Elements) {
  const Tensor square = marked_square();
  EXPECT_THAT(compute(vision::Extrema{}, {square}).to_vector<float>(),
              ElementsAre(0, 1, 0, 9, long_side - 1, long_side - 1));
  EXPECT_FLOAT_EQ(compute(vision::MeanAndDeviation{}, {square}).data<float>()[0],
                  17.0F / long_side / long_side);
  const Tensor corner = Tensor::from<float>({2, 3}, {1, 0, long_side - 40, 0, 1, long_side - 2});
  EXPECT_EQ(last_of(compute(vision::Warp{.size = Size2d{2, 40}}, {square, corner})), 9);

  const Tensor threes = compute(Fill{{DType::i8, {long_side, 1}, {}, Quantization{}}, 3.0}, {});
  const Quantized product{MatMul{}, DType::i32};
  const Tensor sums = compute(product, {marked_square(Quantization{}), threes}, "cpu", 1);
  EXPECT_EQ(sums.data<int32_t>()[two_to_31 / long_side], 15);
  EXPECT_EQ(last_of(sums), 27);
}

TEST_F(LargeTensor, CopiesWriteMoreThan2To31Elements) {
  const Tensor square = marked_square();
  const Tensor output = mapped_zeros({DType::u8, {long_side + 1, long_side}});
  const Tensor ones = compute(Fill{{DType::u8, {1, long_side}}, 1.0}, {});
  const auto marks_after = [&](const Operator& op, const std::vector<Tensor>& inputs,
                               const char* algorithm) {
    std::vector<Operand> operands;
    for (const Tensor& input : inputs) operands.emplace_back(input.info());
    Device::open().configure(op, operands, {.algorithm = algorithm}).run(inputs, {output});
    const uint8_t* bytes = output.data<uint8_t>();
    return std::vector<double>{1.0 * bytes[two_to_31], 1.0 * bytes[two_to_31 + long_side],
                               last_of(output)};
  };
  // Each moves the marks that the one before it left.
  for (const char* algorithm : {"copy", "stream"}) {
    EXPECT_THAT(marks_after(Concat{0}, {ones, square}, algorithm), ElementsAre(0, 5, 9));
    EXPECT_THAT(marks_after(Pad{.amounts = {{0, 1}, {}}, .value = 7.0}, {square}, algorithm),
                ElementsAre(5, 0, 7));
  }
}

TEST_F(LargeTensor, AModelTakesAndGivesMoreThan2To31Elements) {
  std::vector<uint8_t> opposites(256);
  for (int i = 0; i < 256; ++i) opposites[i] = static_cast<uint8_t>(255 - i);
  Graph graph;
  const Value x = graph.input("x", DType::u8, {"height", "width"});
  const Value inverted = graph.add(Lookup{}, {x, graph.constant(Tensor::from({256}, opposites))});
  const Value flat = graph.add(Reshape{{-1}}, {inverted});
  const Value indices = graph.constant(Tensor::from<int64_t>({3}, {0, two_to_31, -1}));
  graph.output("inverted", inverted);
  graph.output("marks", graph.add(Gather{}, {flat, indices}));
  const std::vector<Tensor> outputs = Model(graph).run({{"x", marked_square()}});
  EXPECT_THAT(outputs[1].to_vector<uint8_t>(), ElementsAre(252, 250, 246));
  EXPECT_EQ(outputs[0].data<uint8_t>()[two_to_31 + 1], 255);
  EXPECT_EQ(last_of(outputs[0]), 246);
}

TEST(LargeShape, AWindowRefusesASideOf2To31) {
  EXPECT_THAT(validate(Pool2d{}, {{.shape = {1, 1, 1, two_to_31}}}).error,
              testing::HasSubstr("must be from 0 to 2147483647, not 2147483648"));
}

TEST(LargeShape, BlocksShareOutAnyNumberOfRows) {
  constexpr int64_t blocks = int64_t{1} << 40;
  EXPECT_EQ(cpu::block_start(blocks - 1, 96 * blocks, blocks), 96 * blocks - 96);
}

TEST(LargeShape, ConfiguringTakesNoTimeOrMemoryThatGrowsWithIt) {
  constexpr int64_t vast = int64_t{1} << 40;
  const Device device = Device::open({.memory_limit = 1 << 24});
  const auto floats = [](const Dims& shape) { return Operand({.shape = shape}); };
  if (device.info().variant == "reference") GTEST_SKIP() << "it configures nothing";

  const Pad mirror{{{vast, vast}}, Pad::Mode::reflect};
  EXPECT_EQ(device.configure(mirror, {floats({vast})}, {.algorithm = "copy"}).algorithm(), "copy");
  EXPECT_THAT(device.algorithms(Conv2d{}, {floats({vast, 3, 9, 9}), floats({8, 3, 3, 3})}),
              testing::Not(testing::Contains("padded_gemm")));
  EXPECT_THAT(device.algorithms(Deconv2d{.stride = {1, 4096}},
                                {floats({1, 1, 1, 2}), floats({1, 1, 1, 1 << 30})}),
              ElementsAre("reference"));

  const TensorInfo row{DType::u8, {1, vast}, {}, Quantization{}};
  const TensorInfo column{DType::u8, {vast, 1}, {}, Quantization{}};
  const auto multiply = [&] { device.configure(Quantized{MatMul{}}, {row, column}); };
  EXPECT_THAT(multiply, fails_with("the memory limit"));
  const auto resize = [&] { device.configure(Resize{.size = {1 << 26}}, {floats({2})}); };
  EXPECT_THAT(resize, fails_with("the memory limit"));
}

TEST(LargeShape, AConvolutionTakesTheLargestPadsAndStrides) {
  constexpr int64_t most = INT32_MAX;
  const Conv2d op{.stride = {most, most}, .pads = {most, most, most, most}};
  const Tensor x = Tensor::from<float>({1, 1, 2, 2}, {1, 2, 3, 4});
  EXPECT_THAT(compute(op, {x, x}).to_vector<float>(), ElementsAre(0, 0, 0, 0, 30, 0, 0, 0, 0));
}

TEST(LargeShape, TheReferenceHoldsNoCopyOfWhatItMeetsOnce) {
  Random r(0);
  const Tensor x = r.tensor({DType::i16, {1 << 16}});
  const Device device = Device::open({.device = "cpu:reference", .memory_limit = 1 << 18});
  const auto run = [&](const Operator& op, const std::vector<Tensor>& inputs) {
    std::vector<Operand> operands;
    for (const Tensor& input : inputs) operands.emplace_back(input.info());
    return device.configure(op, operands).run(inputs)[0];
  };
  const std::vector<int16_t> values = x.to_vector<int16_t>();
  const auto largest = std::max_element(values.begin(), values.end());
  EXPECT_TRUE(agrees(run(Binary{Binary::Function::max}, {x, x}), x, 0));
  EXPECT_EQ(last_of(run(Reduce{Reduce::Function::max, {0}}, {x})), *largest);
  EXPECT_EQ(last_of(run(TopIndices{}, {x})), largest - values.begin());
  EXPECT_EQ(last_of(run(CumulativeSum{}, {x})),
            last_of(run(Reduce{Reduce::Function::sum, {0}}, {x})));
  const auto multiply = [&] { run(MatMul{}, {x.reshape({1, -1}), x.reshape({-1, 1})}); };
  EXPECT_THAT(multiply, fails_with("the memory limit"));
}

}  // namespace
}  // namespace tilewise::test
