// The public three steps: validate, configure, run.
#include "harness/expect.h"
#include "harness/guarded.h"
#include "harness/random.h"

namespace tilewise::test {
namespace {

using testing::ElementsAre;

std::string refusal(const Operator& op, const std::vector<Dims>& shapes) {
  std::vector<TensorInfo> inputs;
  for (const Dims& shape : shapes) inputs.push_back({.shape = shape});
  return validate(op, inputs).error;
}

TEST(Validate, DescribesTheOutput) {
  const Validation checked = validate(Conv2d{.stride = {2, 2}, .pads = {3, 3, 3, 3}},
                                      {{.shape = {1, 3, 224, 224}}, {.shape = {64, 3, 7, 7}}});
  ASSERT_TRUE(checked);
  EXPECT_EQ(to_string(checked.outputs.at(0)), "float32[1,64,112,112]");
}

TEST(Validate, OneNumberStandsForBothAxesAndAllSides) {
  const Conv2d conv{.stride = 2, .pads = 1};
  EXPECT_EQ(validate(conv, {{.shape = {1, 1, 9, 9}}, {.shape = {1, 1, 3, 3}}}).outputs[0].shape,
            Dims({1, 1, 5, 5}));
}

TEST(Validate, GivesTheReasonInsteadOfThrowing) {
  using testing::HasSubstr;
  const Dims image{1, 4, 8, 8};
  EXPECT_EQ(refusal(Conv2d{}, {image, {64, 3, 7, 7}}),
            "Conv2d: the input has 4 channels, but weights [64,3,7,7] expect 3");
  EXPECT_THAT(refusal(Conv2d{}, {image}), HasSubstr("takes 2 to 3 inputs, not 1"));
  EXPECT_THAT(refusal(Conv2d{}, {image, {2, 4, 9, 1}}), HasSubstr("does not fit"));
  EXPECT_THAT(refusal(Conv2d{}, {image, {2, 4, 1, 1}, {3}}),
              HasSubstr("bias must have the shape [2]"));
  EXPECT_THAT(refusal(Conv2d{.stride = {0, 1}}, {image, {2, 4, 1, 1}}), HasSubstr("stride"));
  EXPECT_THAT(refusal(Conv2d{.pads = {INT64_MAX}}, {image, {2, 4, 1, 1}}), HasSubstr("padding"));
  EXPECT_THAT(refusal(Deconv2d{.output_padding = {1, 0}}, {image, {4, 2, 1, 1}}),
              HasSubstr("output padding"));
  EXPECT_THAT(refusal(MatMul{}, {{2, 3}, {4, 5}}), HasSubstr("3 columns against 4 rows"));
  EXPECT_THAT(refusal(Binary{}, {{2, 3}, {2}}), HasSubstr("do not broadcast"));
  EXPECT_THAT(refusal(Concat{0}, {{2, 3}, {2, 4}}), HasSubstr("may differ along axis 0 only"));
  EXPECT_THAT(refusal(Reduce{.axes = {1, -1}}, {{2, 3}}), HasSubstr("twice"));
  EXPECT_THAT(refusal(Softmax{2}, {{2, 3}}), HasSubstr("axis 2 is out of range"));
  EXPECT_THAT(refusal(Pad{{{INT64_MAX, 1}}}, {{2}}), HasSubstr("too large"));
  EXPECT_THAT(refusal(Relu{}, {{-1}}), HasSubstr("negative size"));
}

TEST(Validate, ChecksTheCallersOutput) {
  const TensorInfo x{.shape = {2, 3}};
  EXPECT_TRUE(validate(Relu{}, {x}, {{.shape = {2, 3}, .strides = {1, 5}}}));
  EXPECT_EQ(validate(Relu{}, {x}, {{.shape = {3, 2}}}).error,
            "Relu: the output is float32[3,2], but must be float32[2,3]");
  EXPECT_THAT(validate(Relu{}, {x}, {{.shape = {2, 3}, .strides = {0, 1}}}).error,
              testing::HasSubstr("overlap"));
}

TEST(Kernel, TakesAnyStridesAtConfigureAndAtRun) {
  const Device device = Device::open("cpu");
  const Conv2d conv{.pads = {1, 1, 1, 1}, .activation = Relu{}};
  sweep(40, [&](Random& r, int /*seed*/) {
    const Tensor x = r.floats({2, 5, 6, 7});
    const Tensor w = r.floats({9, 5, 3, 3});
    const Tensor expected = compute(conv, {x, w}, "cpu:reference");
    const Kernel kernel =
        device.configure(conv, {r.strides(x.info()), w}, {.outputs = {r.strides(expected.info())}});
    const Guarded input(r.strides(x.info()), x);
    const Guarded output(r.strides(expected.info()));
    const Guarded workspace({DType::u8, {kernel.workspace_size() + r.between(0, 63)}});
    kernel.run({input.tensor()}, {output.tensor()}, workspace.tensor());
    EXPECT_TRUE(agrees(output.tensor(), expected, 2e-5));
    EXPECT_TRUE(output.is_intact());
    EXPECT_TRUE(workspace.is_intact());
  });
}

TEST(Kernel, TakesMemoryOfAnyAlignment) {
  const Tensor bytes = Tensor::from<uint8_t>({9}, {0, 0, 0, 0x80, 0x3F, 0, 0, 0, 0x40});
  const Tensor odd = Tensor::borrow({.shape = {1, 2}}, bytes.data<uint8_t>() + 1);
  EXPECT_THAT(compute(MatMul{}, {odd, odd.transpose({1, 0})}, "cpu", 1).to_vector<float>(),
              ElementsAre(5));
}

TEST(Kernel, WritesIntoAViewOfALargerTensor) {
  const Device device = Device::open("cpu");
  const Tensor whole({DType::i16, {2, 3}});
  const Tensor column = whole.slice(1, 1, 2);
  const Tensor values = Tensor::from<int16_t>({2, 1}, {1, 2});
  device.configure(Fill{whole.info(), 7}, {}).run({}, {whole});
  device.configure(Copy{}, {values.info()}, {.outputs = {column.info()}}).run({values}, {column});
  EXPECT_THAT(whole.to_vector<int16_t>(), ElementsAre(7, 1, 7, 7, 2, 7));
}

TEST(Kernel, AnOutputMayOverlapAnInput) {
  const Tensor x = Tensor::from<float>({2, 2}, {1, 2, 3, 4});
  Device::open("cpu").configure(Transpose{{1, 0}}, {x.info()}).run({x}, {x});
  EXPECT_THAT(x.to_vector<float>(), ElementsAre(1, 3, 2, 4));
}

TEST(Kernel, MisuseNamesItsCause) {
  const Device device = Device::open("cpu");
  const Tensor x = Random(0).floats({4, 4});
  const Kernel kernel = device.configure(MatMul{}, {x.info(), x});
  EXPECT_THAT([&] { kernel.run({x, x}); }, fails_with("not constants, which are 1, not 2"));
  EXPECT_THAT([&] { kernel.run({x.slice(0, 0, 2)}); }, fails_with("input 0 is float32[2,4]"));
  EXPECT_THAT([&] { kernel.run({x}, {x.clone()}, Tensor()); }, fails_with("workspace"));
  EXPECT_THAT([&] { device.configure(Relu{}, {x.info()}, {.algorithm = "magic"}); },
              fails_with("those that do are elementwise, reference"));
  EXPECT_THAT([] { Device::open("abacus"); }, fails_with("there is no device \"abacus\""));
  EXPECT_THAT([] { Device::open("cpu:mmx"); }, fails_with("the variants of this CPU are"));
  EXPECT_THAT([] { Device::open({.threads = -1}); }, fails_with("threads must be"));
}

}  // namespace
}  // namespace tilewise::test
