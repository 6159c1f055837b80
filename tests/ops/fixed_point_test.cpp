// Fixed-point arithmetic: every kernel must give the reference's bits.
// tests/python/api/test_fixed_point.py holds those to NumPy.
#include "harness/differential.h"
#include "harness/expect.h"

namespace tilewise::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using ProductRounding = ScaledMultiply::Rounding;

Quantization any_fixed_point(Random& r, int64_t fewest_bits = 0, int64_t most_bits = 16) {
  return Quantization::fixed_point(static_cast<int>(r.between(fewest_bits, most_bits)));
}

TEST(ScaledMultiply, AnyTypesAndPoliciesGiveTheBitsOfTheReference) {
  using enum ScaledMultiply::Overflow;
  sweep(90, [](Random& r, int seed) {
    const auto any_type = [&] { return r.pick({DType::u8, DType::i8, DType::u16, DType::i16}); };
    const auto operand = [&](const Dims& shape) {
      return r.tensor(
          {any_type(), shape, {}, r.one_in(2) ? std::optional(any_fixed_point(r)) : std::nullopt});
    };
    const ScaledMultiply op{.scale = r.pick({0.0F, 1.0F, 0.5F, 1.0F / 255, 7.0F / 3, 0x1p-15F}),
                            .rounding = static_cast<ProductRounding>(seed % 3),
                            .overflow = r.pick({saturate, wrap}),
                            .type = any_type(),
                            .quantization = any_fixed_point(r, 0, r.pick({0, 16}))};
    const int64_t width = seed % 30 == 14 ? 700 : 1 + seed;
    const Case test{op,
                    {operand({2, width}), operand(r.pick<Dims>({{2, width}, {2, 1}, {width}}))}};
    EXPECT_THAT(check(r, test), ran("elementwise"));
  });
}

TEST(ScaledMultiply, EachPolicyTreatsTiesAndOverflowInItsOwnWay) {
  const std::vector inputs{Tensor::from<int16_t>({7}, {-5, -3, -1, 1, 3, 5, 301}),
                           Tensor::from<uint8_t>({}, {1})};
  for (const std::string& device : all_devices()) {
    const auto halved = [&](ProductRounding rounding, ScaledMultiply::Overflow overflow = {}) {
      return compute(ScaledMultiply{0.5F, rounding, overflow, DType::i8}, inputs, device)
          .to_vector<int8_t>();
    };
    EXPECT_THAT(halved(ProductRounding::half_even), ElementsAre(-2, -2, 0, 0, 2, 2, 127));
    EXPECT_THAT(halved(ProductRounding::half_up), ElementsAre(-2, -1, 0, 1, 2, 3, 127));
    EXPECT_THAT(halved(ProductRounding::toward_zero, ScaledMultiply::Overflow::wrap),
                ElementsAre(-2, -1, 0, 0, 1, 2, 150 - 256));
  }
}

/// Gives it random operands, such that few results saturate.
template <typename Op>
Algorithms check_fixed_point(Random& r, Op op, const Dims& x, const Dims& weights,
                             int64_t channels) {
  op.activation = r.pick<Unary>({{}, {}, Relu{}, Clip(-0.3, 0.7)});
  Case test{Quantized{op, DType::i16, any_fixed_point(r, 8, 13)},
            {r.tensor({DType::i16, x, {}, any_fixed_point(r, 14)}),
             r.tensor({DType::i16, weights, {}, any_fixed_point(r, 14)})}};
  const TensorInfo words{DType::i16, {channels}, {}, any_fixed_point(r, 12)};
  if (!r.one_in(3)) test.inputs.push_back(r.tensor(r.pick({words, {DType::i32, {channels}}})));
  if (r.one_in(2)) test.first_constant = 1;
  return check(r, test);
}

TEST(FixedPointConvolution, AnyGeometryGivesTheBitsOfTheReference) {
  sweep(74, [](Random& r, int seed) {
    const auto from_1_to = [&](int64_t most) {
      return Size2d{r.between(1, most), r.between(1, most)};
    };
    const bool is_depthwise = seed % 5 == 0;
    const int64_t groups = is_depthwise ? 1 + seed : r.pick({1, 1, 2, 3});
    const int64_t inputs = is_depthwise ? 1 : r.between(1, 9);
    const int64_t outputs = is_depthwise ? 1 : 1 + seed % 37;
    const Size2d stride = from_1_to(3);
    const Size2d kernel = from_1_to(3);
    const Size2d dilation = from_1_to(2);
    const Pads2d pads{r.between(0, 2), r.between(-1, 2), r.between(-1, 2), r.between(0, 2)};
    const Dims x{r.between(1, 2), groups * inputs, r.between(6, 7), r.between(6, 7)};
    const Algorithms names =
        seed % 2 == 0
            ? check_fixed_point(r, Conv2d{stride, pads, dilation, groups}, x,
                                {groups * outputs, inputs, kernel.height, kernel.width},
                                groups * outputs)
            : check_fixed_point(
                  r, Deconv2d{stride, pads, {r.between(0, stride.height - 1), 0}, dilation, groups},
                  x, {groups * inputs, outputs, kernel.height, kernel.width}, groups * outputs);
    EXPECT_THAT(names, ran("fixed_point"));
  });
}

TEST(FixedPointConvolution, SumsBeyond32BitsAreExactAndThenSaturate) {
  const auto lowest = [](int bits) {
    return compute(
        Fill{{DType::i16, {1, 1000, 1, 1}, {}, Quantization::fixed_point(bits)}, int64_t{-32768}},
        {});
  };
  for (const std::string& device : all_devices()) {
    const auto dot = [&](int input_bits, int output_bits) {
      const Quantized op{Conv2d{}, DType::i16, Quantization::fixed_point(output_bits)};
      return compute(op, {lowest(input_bits), lowest(input_bits)}, device).to_vector<int16_t>();
    };
    EXPECT_THAT(dot(15, 5), Each(1000 << 5)) << device;
    EXPECT_THAT(dot(15, 6), Each(INT16_MAX)) << device;
    EXPECT_THAT(dot(0, 16), Each(INT16_MAX)) << device;
  }
}

TEST(FixedPointConvolution, JoinsOtherOperatorsInAGraphOfAnySize) {
  Random r(0);
  const Quantization steps = Quantization::fixed_point(10);
  Graph graph;
  const Value x =
      graph.add(Quantize{DType::i16, steps}, {graph.input("x", DType::f32, {1, 3, "height", 5})});
  const Value weights =
      graph.constant(r.tensor({DType::i16, {4, 3, 3, 3}, {}, Quantization::fixed_point(15)}));
  const Value y = graph.add(Quantized{Conv2d{.pads = 1}, DType::i16, steps}, {x, weights});
  const Value squares = graph.add(ScaledMultiply{0.5F}, {y, y});
  const Value z =
      graph.add(Quantized{Deconv2d{.stride = {2, 2}}, DType::i16, steps}, {squares, weights});
  graph.output("z", graph.add(Dequantize{}, {z}));
  const Model plain(graph, {.device = "cpu:reference"});
  for (const std::string& device : all_devices()) {
    const Model model(graph, {.device = device});
    for (const int64_t height : {4, 7}) {
      const Inputs inputs{{"x", r.floats({1, 3, height, 5})}};
      EXPECT_TRUE(agrees(model.run(inputs)[0], plain.run(inputs)[0], 0)) << device;
    }
  }
}

}  // namespace
}  // namespace tilewise::test
