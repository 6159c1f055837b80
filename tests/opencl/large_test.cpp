// Tensors that 32 bits cannot index. A GPU with the memory for them gets real ones, and any device
// gets small ones under a lowered limit.
#include "core/arithmetic.h"
#include "core/element.h"
#include "harness/environment.h"
#include "harness/expect.h"
#include "harness/random.h"
#include "opencl/backend.h"
#include "opencl/tested_hardware.h"
#include "ops/describe.h"

namespace tilewise::test {
namespace {

/// An operator whose output at each place along `axis` needs the input there, and `halo` more.
struct LongCase {
  Operator op;
  TensorInfo slice;  ///< of the input, with a size of 1 along that axis
  std::vector<Tensor> constants{};
  std::string algorithm{};
  int axis = 0;
  int64_t halo = 0;
};

std::vector<LongCase> long_cases(Random& r) {
  const TensorInfo image{.shape = {1, 16, 8, 8}};
  const TensorInfo row{.shape = {1, 16, 1, 32}};
  const TensorInfo bytes{DType::u8, image.shape, {}, Quantization{0.1F, 120}};
  const Tensor weights = r.floats({16, 16, 3, 3});
  const Tensor each = r.positive_floats({16});
  const Pads2d same{1, 1, 1, 1};
  const Pads2d sides{0, 1, 0, 1};
  return {
      {Conv2d{.pads = same, .activation = Relu{}}, image, {weights, each}, "gemm"},
      {Conv2d{.pads = sides}, row, {weights}, "gemm", 2, 2},
      {Conv2d{.pads = sides}, row, {weights}, "winograd_f4x4_3x3", 2, 2},
      {Conv2d{.pads = same, .groups = 16}, image, {r.floats({16, 1, 3, 3})}, "depthwise"},
      {Deconv2d{.stride = {2, 2}}, image, {r.floats({16, 4, 2, 2})}},
      {MatMul{}, {.shape = {1, 64}}, {r.floats({64, 48})}},
      {Pool2d{.kernel = {3, 3}, .pads = sides}, row, {}, "", 2, 2},
      {Relu{}, {.shape = {1}}},
      {Binary{}, image, {each.reshape({16, 1, 1})}},
      {Cast{DType::i8}, image},
      {Reduce{.axes = {-3}}, image},
      {Softmax{1}, image},
      {LayerNorm{}, image, {r.floats({8})}},
      {BatchNorm{}, image, {each, each, each, each}},
      {Transpose{{0, 3, 2, 1}}, image},
      {Pad{{{1, 0}, {0, 2}}, Pad::Mode::reflect}, image},
      {Concat{1}, image},
      {Resize{.size = {9, 10}, .mode = Resize::Mode::linear}, image},
      {Quantize{DType::u8, {0.01F, 99}}, image},
      {Quantized{Pool2d{.kernel = {2, 2}}, DType::u8, {0.1F, 120}}, bytes},
      {Quantized{Conv2d{.pads = same}, DType::i8, {99, 0}},
       bytes,
       {r.tensor({DType::i8, {16, 16, 3, 3}, {}, Quantization{}})}},
  };
}

class OpenclLarge : public OnOpencl {
 protected:
  static bool has_offer(const Operator& op, const std::vector<Operand>& inputs) {
    std::vector<TensorInfo> infos;
    for (const Operand& input : inputs) infos.push_back(input.info);
    const TensorInfo output = dense(validate(op, infos).outputs.at(0));
    return !opencl::open({"opencl"})->offers({op, inputs, {output}}).empty();
  }

  /// It is made on the device, and its period divides no power of 2.
  Tensor patterned(const Device& device, const TensorInfo& info) {
    constexpr int64_t period = 1009;
    const Tensor pattern = r.tensor({info.type, {period}, {}, info.quantization});
    const Expand repeat{{ceil_div(info.elements(), period), period}};
    const Kernel kernel = device.configure(repeat, {pattern.info()});
    const Tensor all = device.allocate(kernel.outputs()[0]);
    kernel.run({pattern}, {all});
    return all.reshape({-1}).slice(0, 0, info.elements()).reshape(info.shape);
  }

  /// Holds the ends, the middle and some other slices of `y` to what `expected` makes of those of
  /// `x`, which is longer along that axis by the halo.
  void expect_samples(const Device& device, const Tensor& x, const Tensor& y, int axis,
                      FunctionRef<Tensor(const Tensor&)> expected) {
    const auto fetch = [&](const Tensor& view) {
      return device.configure(Copy{}, {view.info()}).run({view})[0];
    };
    const int64_t length = y.shape()[axis];
    const int64_t halo = x.shape()[axis] - length;
    std::vector<int64_t> places{0, length / 2 - 1, length / 2, length - 1};
    for (int i = 0; i < 12; ++i) places.push_back(r.between(0, length - 1));
    for (const int64_t at : places) {
      EXPECT_TRUE(agrees(fetch(y.slice(axis, at, at + 1)),
                         expected(fetch(x.slice(axis, at, at + 1 + halo))),
                         is_float(y.type()) ? 2e-5 : 0))
          << "at " << at << " of " << length;
    }
  }

  /// Tensors of bytes get twice as many elements.
  void check_operators(int64_t elements) {
    const Device device = Device::open("opencl");
    for (const LongCase& test : long_cases(r)) {
      SCOPED_TRACE(std::string(name_of(test.op)) + " " + test.algorithm);
      TensorInfo info = test.slice;
      info.shape[test.axis] = elements * (info.type == DType::u8 ? 2 : 1) / info.elements();
      const auto inputs_with = [&](const Tensor& x) {
        return std::vector(std::holds_alternative<Concat>(test.op) ? 2 : 1, x);
      };
      const Tensor x = patterned(device, info);
      std::vector<Operand> operands(inputs_with(x).size(), x.info());
      operands.insert(operands.end(), test.constants.begin(), test.constants.end());
      ASSERT_TRUE(has_offer(test.op, operands));

      const Kernel kernel = device.configure(test.op, operands, {.algorithm = test.algorithm});
      const Tensor y = device.allocate(kernel.outputs()[0]);
      kernel.run(inputs_with(x), {y});
      expect_samples(device, x, y, test.axis, [&](const Tensor& part) {
        std::vector<Tensor> inputs = inputs_with(part);
        inputs.insert(inputs.end(), test.constants.begin(), test.constants.end());
        return compute(test.op, inputs, "cpu:reference");
      });
    }
  }

  /// The convolution's tensors can be indexed, unless it is placed in the Concat, which cannot.
  void check_model(int64_t input_elements) {
    Graph graph;
    const Value input = graph.input("x", DType::f32, {"batch", 16, 8, 8});
    Value y = graph.add(Conv2d{}, {input, graph.constant(r.floats({16, 16, 1, 1}))});
    y = graph.add(Concat{1}, {graph.add(Relu{}, {y}), input});
    y = graph.add(Pad{{{0, 1}}, Pad::Mode::edge}, {graph.add(Unary{Unary::Function::abs}, {y})});
    graph.output("y", graph.add(Pool2d{.kernel = {3, 3}, .stride = {3, 3}}, {y}));

    const Device device = Device::open("opencl");
    const Model model(graph, {"opencl"});
    const Model plain(graph, {"cpu:reference"});
    const Tensor x = patterned(device, {.shape = {input_elements / 1024, 16, 8, 8}});
    EXPECT_THAT(model.plan({{"x", x}}).steps,
                testing::Each(testing::Field(&StepReport::device, testing::Ne("cpu"))));
    expect_samples(device, x, model.run_on_device({{"x", x}})[0], 0, [&](const Tensor& part) {
      return plain.run({{"x", part}})[0];
    });
  }

  Random r{0};
};

TEST_F(OpenclLarge, TensorsPastALoweredLimitRunInPieces) {
  const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", "elements=6000");
  check_operators(20000);
  check_model(5 * 1024);
}

TEST_F(OpenclLarge, RealTensorsPastTwoBillionElementsRunInPieces) {
  const opencl::Hardware gpu = tested_hardware();
  if (!gpu.is_gpu || gpu.memory < 64'000'000'000 || gpu.limits.allocation < 19'000'000'000) {
    GTEST_SKIP() << "it needs a GPU with 64 GB";
  }
  check_operators(2'300'000'000);
  check_model(1'200'000'000);
}

TEST_F(OpenclLarge, RowsAreCutWhateverTheWindow) {
  const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", "elements=400");
  int cut = 0;
  sweep(60, [&](Random& random, int seed) {
    const Size2d kernel{random.between(1, 4), 2};
    const Size2d stride{random.between(1, 3), 1};
    const Size2d dilation{random.between(1, 2), 1};
    const auto pad = [&] { return random.between(seed % 2 == 0 ? 0 : -2, kernel.height - 1); };
    const Pads2d pads{pad(), 0, pad(), 1};
    std::vector<Tensor> inputs{random.floats({random.between(1, 2), 6, random.between(30, 40), 3})};
    Operator op = Pool2d{Pool2d::Function::average, kernel,          stride, pads, dilation,
                         random.one_in(2),          random.one_in(2)};
    if (seed % 2 == 1) {
      op = Conv2d{stride, pads, dilation, 6};
      inputs.push_back(random.floats({6, 1, kernel.height, kernel.width}));
    }
    cut += has_offer(op, {inputs.begin(), inputs.end()}) ? 1 : 0;
    EXPECT_TRUE(agrees(compute(op, inputs, "opencl"), compute(op, inputs, "cpu:reference"), 4e-6));
  });
  EXPECT_GT(cut, 0);
}

TEST_F(OpenclLarge, EveryInputFollowsTheCut) {
  const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", "elements=300");
  const Tensor x = r.floats({1, 12, 5, 20});
  const Tensor each = r.positive_floats({12});
  const Tensor codes = r.tensor({DType::u8, x.shape(), {}, Quantization{}});
  const std::vector<std::pair<Operator, std::vector<Tensor>>> cases{
      {Binary{}, {x.slice(3, 19, 0, -1), r.floats({19, 5, 12}).transpose({2, 1, 0})}},
      {MatMul{}, {x, r.floats({12, 20, 3})}},
      {Reduce{.axes = {-1, 0}}, {x}},
      {TopIndices{}, {x}},
      {InstanceNorm{}, {x, each, r.floats({12})}},
      {Resize{.size = {1, 12, 6, 7}}, {x}},
      {Lookup{}, {codes, r.tensor({DType::u8, {256}})}}};
  for (const auto& [op, inputs] : cases) {
    SCOPED_TRACE(name_of(op));
    EXPECT_TRUE(has_offer(op, {inputs.begin(), inputs.end()}));
    for (const size_t first_constant : {1, 3}) {
      EXPECT_TRUE(agrees(compute(op, inputs, "opencl", first_constant),
                         compute(op, inputs, "cpu:reference"), 4e-6));
    }
  }
}

TEST_F(OpenclLarge, WhatCannotBeCutIsLeftToTheCpu) {
  const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", "elements=300");
  const Tensor x = r.floats({2, 400});
  for (const Operator& op : std::vector<Operator>{Softmax{}, Reduce{.axes = {0, 1}},
                                                  Resize{.size = {401}}, Pad{{{1, 1}}}}) {
    EXPECT_FALSE(has_offer(op, {x.info()})) << name_of(op);
    EXPECT_TRUE(agrees(compute(op, {x}, "opencl"), compute(op, {x}, "cpu:reference"), 1e-6));
  }
}

}  // namespace
}  // namespace tilewise::test
