// Quantised arithmetic: every kernel must give the reference's bits.
#include <cmath>

#include "core/element.h"
#include "harness/differential.h"
#include "harness/expect.h"
#include "os/cpu.h"

namespace tilewise::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;

DType byte_type(Random& r) { return r.pick({DType::u8, DType::i8}); }

/// A scale of a power of two makes ties.
Quantization any_quantization(Random& r, DType type, float typical_scale = 1) {
  const float scale = r.one_in(3) ? 1 : static_cast<float>(r.between(50, 200)) / 97;
  return {typical_scale * scale, static_cast<int32_t>(range_of(type).lowest + r.between(0, 255))};
}

Tensor quantized_bytes(Random& r, const Dims& shape) {
  const DType type = byte_type(r);
  return r.tensor({type, shape, {}, any_quantization(r, type)});
}

Unary any_clamp(Random& r, double scale) {
  return r.pick<Unary>({{}, {}, Relu{}, Clip(-20.3 * scale, 41.5 * scale)});
}

/// From -64 to 64, and often at either end, where sums come nearest to saturating.
Tensor seven_bit_weights(Random& r, const Dims& shape) {
  Tensor weights({DType::i8, shape, {}, Quantization{1, r.pick({0, 0, -7})}});
  for (int64_t i = 0; i < weights.info().elements(); ++i)
    weights.data<int8_t>()[i] =
        static_cast<int8_t>(std::clamp<int64_t>(r.between(-99, 99), -64, 64));
  return weights;
}

/// Gives a product operands and an output at random, such that few results saturate.
template <typename Op>
Algorithms check_product(Random& r, Op op, const Dims& x, const Dims& weights, int64_t channels,
                         int64_t depth) {
  const DType type = r.pick({DType::u8, DType::i8, DType::u8, DType::i8, DType::f32, DType::i32});
  const float scale = std::exp2(std::ceil(7 + std::log2(static_cast<float>(depth)) / 2));
  if (type != DType::i32) op.activation = any_clamp(r, scale);
  const Quantized product{op, type,
                          any_quantization(r, type == DType::u8 ? type : DType::i8, scale)};
  Case test{product, {quantized_bytes(r, x), quantized_bytes(r, weights)}};
  if (!r.one_in(3)) test.inputs[1] = r.tensor({DType::i8, weights, {}, Quantization{}});
  if (r.one_in(3)) test.inputs[1] = seven_bit_weights(r, weights);
  const int64_t extras = r.between(0, type == DType::i32 ? 1 : 2);
  std::vector<int32_t> bias(channels);
  for (int32_t& value : bias) value = static_cast<int32_t>(r.between(-9000, 9000));
  if (extras > 0)
    test.inputs.push_back(r.one_in(9) ? r.tensor({DType::i32, {channels}})
                                      : Tensor::from({channels}, bias));
  if (extras > 1) test.inputs.push_back(r.positive_floats({channels}));
  if (!r.one_in(5)) test.first_constant = 1;
  if (x.size() == 4 && weights.size() == 4 && !std::is_same_v<Op, MatMul> && r.one_in(2)) {
    test.order = Dims{0, 2, 3, 1};
  }
  return check(r, test);
}

Size2d up_to(Random& r, int64_t largest) { return {r.between(1, largest), r.between(1, largest)}; }
Pads2d unequal_pads(Random& r) {
  return {r.between(-1, 3), r.between(-1, 3), r.between(-1, 3), r.between(-1, 3)};
}

Algorithms check_convolution(Random& r, const Conv2d& op, const Dims& weights, Size2d image) {
  const auto fitted = [](int64_t size, int64_t kernel, int64_t dilation, int64_t pads) {
    return std::max(size, (kernel - 1) * dilation + 1 - pads);
  };
  const Dims x{r.between(1, 2), op.groups * weights[1],
               fitted(image.height, weights[2], op.dilation.height, op.pads.top + op.pads.bottom),
               fitted(image.width, weights[3], op.dilation.width, op.pads.left + op.pads.right)};
  return check_product(r, op, x, weights, weights[0], weights[1] * weights[2] * weights[3]);
}

TEST(QuantizedConv2d, AnyGeometryGivesTheBitsOfTheReference) {
  Algorithms seen;
  sweep(213, [&](Random& r, int seed) {
    const Conv2d op{up_to(r, 3), unequal_pads(r), r.one_in(3) ? up_to(r, 3) : Size2d{},
                    r.pick({1, 1, 2, 3})};
    const Size2d kernel = up_to(r, 4);
    const Dims weights{op.groups * (1 + seed % 71), r.between(1, 11), kernel.height, kernel.width};
    seen.merge(check_convolution(r, op, weights, up_to(r, 9)));
  });
  EXPECT_THAT(seen, ran("gemm"));
  EXPECT_EQ(seen.contains("gemm_i8mm"), cpu_features().arm_i8mm);
  EXPECT_EQ(seen.contains("gemm_sme"), has_sme_kernels());
}

TEST(QuantizedConv2d, PointwiseAndDeepLayersGiveTheBitsOfTheReference) {
  sweep(42, [&](Random& r, int seed) {
    const int64_t kernel = seed % 7 == 3 ? 3 : 1;
    const int64_t depth = seed % 2 == 0 ? r.between(1, 140) : r.pick({16, 24, 64, 512});
    const Dims weights{r.between(1, depth > 200 ? 20 : 140), depth, kernel, kernel};
    EXPECT_THAT(check_convolution(r, {}, weights, up_to(r, 13)), ran("gemm"));
  });
}

TEST(QuantizedMatMul, TheByteMultiplyIsExactUpToItsBoundAndNotUsedBeyond) {
  const bool has_avx2 = std::ranges::count(cpu_variants(), "cpu:avx2") > 0;
  Random r(0);
  const Tensor a({DType::u8, {7, 80}, {}, Quantization{}});
  std::fill_n(a.data<uint8_t>(), 7 * 80, 255);
  for (const int weight : {-64, 64, -65, 65}) {
    // The last rows lie beyond the sample that planning reads.
    for (const int64_t first_row : {0, 76}) {
      const Tensor b = seven_bit_weights(r, {80, 19});
      std::fill_n(b.data<int8_t>() + first_row * 19, 4 * 19, weight);
      const Algorithms seen = check(r, {.op = Quantized{MatMul{}, DType::i32},
                                        .inputs = {a, b},
                                        .first_constant = 1,
                                        .opencl_variants = 0});
      EXPECT_EQ(seen.contains("gemm_7bit"), has_avx2 && (std::abs(weight) == 64 || first_row > 0));
    }
  }
}

TEST(QuantizedConv2d, WinogradGivesTheBitsOfTheReference) {
  Algorithms seen;
  sweep(42, [&](Random& r, int seed) {
    const bool is_large = seed % 14 == 7;
    const Dims weights{is_large ? r.between(1, 9) : 1 + 3 * seed + r.between(0, 2),
                       r.between(8, 40), 3, 3};
    const Size2d image = is_large ? Size2d{19, 17} : up_to(r, 6);
    seen.merge(check_convolution(r, {.pads = unequal_pads(r)}, weights, image));
  });
  EXPECT_THAT(seen, testing::Contains("winograd_f2x2_3x3"));
}

TEST(QuantizedConv2d, DepthwiseAndNarrowGroupsGiveTheBitsOfTheReference) {
  Algorithms seen;
  sweep(140, [&](Random& r, int seed) {
    const int64_t width = r.pick({1, 1, 1, 2, 4});
    const int64_t side = r.pick({3, 3, 5, 7});
    const int64_t stride = r.between(1, 2);
    const bool is_usual = !r.one_in(3);
    const Size2d kernel = is_usual ? Size2d{side, side} : up_to(r, 4);
    const Conv2d op{is_usual ? Size2d{stride, stride} : up_to(r, 3), unequal_pads(r),
                    is_usual ? Size2d{} : up_to(r, 3), 1 + seed % 70 / width};
    seen.merge(check_convolution(r, op, {op.groups * width, width, kernel.height, kernel.width},
                                 up_to(r, 12)));
  });
  EXPECT_THAT(seen, ran("depthwise"));
}

TEST(QuantizedDeconv2d, AnyGeometryGivesTheBitsOfTheReference) {
  Algorithms seen;
  sweep(70, [&](Random& r, int seed) {
    const Size2d kernel = up_to(r, 4);
    const bool is_depthwise = seed % 3 == 0;
    Deconv2d op{.stride = up_to(r, 3), .dilation = r.one_in(3) ? up_to(r, 2) : Size2d{}};
    op.pads = {r.between(-1, 1), r.between(-1, 1), r.between(-1, 1), r.between(-1, 1)};
    op.output_padding = {r.between(0, op.stride.height - 1), r.between(0, op.stride.width - 1)};
    op.groups = is_depthwise ? r.between(2, 20) : r.between(1, 2);
    const Dims weights{op.groups * (is_depthwise ? 1 : r.between(1, 9)),
                       is_depthwise ? 1 : 1 + seed, kernel.height, kernel.width};
    const Dims x{r.between(1, 2), weights[0], r.between(3, 6), r.between(3, 6)};
    seen.merge(
        check_product(r, op, x, weights, op.groups * weights[1], 4 * weights[0] / op.groups));
  });
  EXPECT_THAT(seen, AllOf(ran("phases_gemm"), ran("phases_depthwise")));
}

TEST(QuantizedMatMul, AnyShapeGivesTheBitsOfTheReference) {
  sweep(140, [&](Random& r, int seed) {
    const int64_t depth = r.between(1, 140);
    Dims a{seed % 20 == 0 ? r.between(97, 300) : r.between(1, 40), depth};
    Dims b{depth, 1 + seed};
    for (int64_t axes = r.between(0, 2); axes > 0 && a[0] < 20; --axes) {
      const int64_t size = r.between(1, 3);
      a.insert(0, r.one_in(3) ? 1 : size);
      if (b.size() + 1 == a.size() && !r.one_in(3)) b.insert(0, r.one_in(3) ? 1 : size);
    }
    EXPECT_THAT(check_product(r, MatMul{}, a, b, b.back(), depth), ran("gemm"));
  });
}

Tensor filled_with(DType type, const Dims& shape, int64_t value, Quantization quantization = {}) {
  return compute(Fill{{type, shape, {}, quantization}, value}, {});
}

TEST(QuantizedMatMul, TheLargestProductsDoNotSaturate) {
  Random random(0);
  for (const int64_t weight : {127, -128}) {
    const Case test{
        Quantized{MatMul{}, DType::i32},
        {filled_with(DType::u8, {7, 600}, 255), filled_with(DType::i8, {600, 20}, weight)}};
    check(random, test);
    EXPECT_THAT(compute(test.op, test.inputs).to_vector<int32_t>(), Each(600 * 255 * weight));
  }
}

TEST(QuantizedConv2d, TheLargestWinogradSumsAreExact) {
  Random random(0);
  for (const int64_t channels : {917, 918}) {
    const Case test{Quantized{Conv2d{}, DType::i32},
                    {filled_with(DType::u8, {1, channels, 4, 4}, 255),
                     filled_with(DType::i8, {1, channels, 3, 3}, 127, {1, -128})},
                    0,
                    1};
    EXPECT_EQ(check(random, test).contains("winograd_f2x2_3x3"), channels == 917);
  }
}

TEST(QuantizedConv2d, TheLargestDepthwiseSumsAreExact) {
  Random random(0);
  for (const int64_t side : {16, 17}) {
    const Case test{Quantized{Conv2d{.groups = 5}, DType::i32},
                    {filled_with(DType::u8, {1, 5, side, side}, 255),
                     filled_with(DType::i8, {5, 1, side, side}, 127, {1, -128})},
                    0,
                    1};
    check(random, test);
    EXPECT_THAT(compute(test.op, test.inputs, "cpu", 1).to_vector<int32_t>(),
                Each(side * side * 255 * 255));
  }
}

TEST(QuantizedMatMul, TiesRoundToEvenBeforeTheZeroPointIsAdded) {
  const Tensor a = compute(Reinterpret{Quantization{1, 10}},
                           {Tensor::from<uint8_t>({5, 1}, {7, 9, 11, 13, 15})});
  const Quantized halve{MatMul{}, DType::i8, {2, 1}};
  for (const std::string& device : all_devices()) {
    EXPECT_THAT(compute(halve, {a, filled_with(DType::i8, {1, 1}, 1)}, device).to_vector<int8_t>(),
                ElementsAre(-1, 1, 1, 3, 3))
        << device;
  }
}

TEST(QuantizedBinary, AnyBroadcastGivesTheBitsOfTheReference) {
  sweep(105, [](Random& r, int seed) {
    using enum Binary::Function;
    const Dims shape = seed % 35 == 0 ? Dims{2, 70, 130} : r.shape(r.axis(5));
    Dims other = shape;
    for (int64_t& size : other) size = r.one_in(4) ? 1 : size;
    const Binary::Function function = r.pick({add, add, subtract, multiply});
    const float scale = function == multiply ? 64 : 2;
    const DType type = byte_type(r);
    const Quantized op{Binary{function, any_clamp(r, scale)}, type,
                       any_quantization(r, type, scale)};
    EXPECT_THAT(check(r, {op, {quantized_bytes(r, shape), quantized_bytes(r, other)}}),
                ran("elementwise"));
  });
}

TEST(QuantizedPool2d, AnyWindowGivesTheBitsOfTheReference) {
  sweep(140, [](Random& r, int seed) {
    const Pool2d pool{r.pick({Pool2d::Function::max, Pool2d::Function::average}),
                      up_to(r, 3),
                      up_to(r, 3),
                      {r.between(0, 3), r.between(0, 2), r.between(0, 2), r.between(0, 3)},
                      up_to(r, 2),
                      r.one_in(2),
                      r.one_in(2)};
    const Tensor x =
        quantized_bytes(r, {r.between(1, 2), 1 + seed, r.between(5, 8), r.between(5, 8)});
    const DType type = byte_type(r);
    const auto op = r.one_in(2) ? Quantized{pool, type, any_quantization(r, type)}
                                : Quantized{pool, x.type(), *x.info().quantization};
    EXPECT_THAT(check(r, {op, {x}}), ran("fold"));
  });
}

TEST(Quantize, ItAndItsReverseGiveTheBitsOfTheReference) {
  sweep(70, [](Random& r, int seed) {
    const Dims shape = seed % 2 == 0 ? Dims{1 + 3 * seed} : r.shape(r.axis(5));
    const DType type = byte_type(r);
    const Quantize op{type, any_quantization(r, type, 1.0F / 128)};
    EXPECT_THAT(check(r, {op, {r.floats(shape)}}), ran("elementwise"));

    Case back{Dequantize{}, {quantized_bytes(r, shape)}};
    Dims per_axis = shape;
    for (int64_t& size : per_axis) size = r.one_in(2) ? 1 : size;
    if (r.one_in(2)) back.inputs.push_back(r.positive_floats(per_axis));
    EXPECT_THAT(check(r, back), ran("elementwise"));
    EXPECT_THAT(check(r, {Lookup{}, {quantized_bytes(r, shape), quantized_bytes(r, {256})}}),
                ran("elementwise"));
  });
}

TEST(Quantize, RoundsTiesToEvenAndSaturates) {
  const Tensor x = Tensor::from<float>(
      {9}, {0.25F, 0.75F, -0.25F, -0.75F, 1e30F, -1e30F, INFINITY, -INFINITY, NAN});
  for (const std::string& device : all_devices()) {
    EXPECT_THAT(compute(Quantize{DType::u8, {0.5F, 7}}, {x}, device).to_vector<uint8_t>(),
                ElementsAre(7, 9, 7, 5, 255, 0, 255, 0, 7))
        << device;
    EXPECT_THAT(compute(Quantize{DType::i16, {0.5F, 7}}, {x}, device).to_vector<int16_t>(),
                ElementsAre(7, 9, 7, 5, 32767, -32768, 32767, -32768, 7))
        << device;
  }
}

TEST(Quantize, DividesExactlyBesideEveryTie) {
  sweep(20, [](Random& r, int /*seed*/) {
    const DType type = r.pick({DType::i8, DType::i16, DType::u16});
    const Quantize op{type,
                      any_quantization(r, type, std::exp2(static_cast<float>(r.between(-40, 40))))};
    std::vector<float> x;
    for (int steps = -256; steps < 256; ++steps) {
      const float tie = (static_cast<float>(steps) + 0.5F) * op.quantization.scale;
      x.insert(x.end(), {std::nextafter(tie, -INFINITY), tie, std::nextafter(tie, INFINITY)});
    }
    const Tensor floats = Tensor::from({std::ssize(x)}, x);
    check(r, {op, {floats}});
    check(r, {Dequantize{}, {compute(op, {floats})}});
  });
}

TEST(QuantizedMatMul, EmptyTensorsGiveTheBiasOrNothing) {
  const Tensor bias = Tensor::from<int32_t>({2}, {3, -4});
  const Quantized op{MatMul{}, DType::i32};
  for (const std::string& device : all_devices()) {
    const auto product = [&](int64_t rows, int64_t depth) {
      return compute(
          op,
          {filled_with(DType::u8, {rows, depth}, 1), filled_with(DType::i8, {depth, 2}, 1), bias},
          device);
    };
    EXPECT_THAT(product(1, 0).to_vector<int32_t>(), ElementsAre(3, -4));
    EXPECT_EQ(product(0, 3).shape(), Dims({0, 2}));
  }
}

TEST(QuantizedOperators, MisuseNamesItsCause) {
  const TensorInfo x{DType::u8, {2, 3}, {}, Quantization{}};
  const TensorInfo w{DType::i8, {3, 4}, {}, Quantization{}};
  const auto error = [](const Operator& op, const std::vector<TensorInfo>& inputs) {
    return validate(op, inputs).error;
  };
  using testing::HasSubstr;
  EXPECT_THAT(error(Quantized{MatMul{}}, {{DType::u8, {2, 3}}, w}),
              HasSubstr("no scale and zero point"));
  EXPECT_THAT(error(Quantized{MatMul{}}, {x, w, {DType::f32, {4}}}),
              HasSubstr("bias must be int32"));
  EXPECT_THAT(error(Quantized{MatMul{}}, {x, x}), HasSubstr("3 columns against 2 rows"));
  EXPECT_THAT(error(Quantized{MatMul{{Unary::Function::tanh}}}, {x, w}), HasSubstr("Relu or Clip"));
  EXPECT_THAT(error(Quantized{MatMul{}, DType::u8, {1, 256}}, {x, w}), HasSubstr("zero point 256"));
  EXPECT_THAT(error(Quantized{Binary{Binary::Function::divide}}, {x, x}), HasSubstr("not Divide"));
  EXPECT_THAT(error(Quantized{Binary{}, DType::f32}, {x, x}), HasSubstr("cannot be float32"));
  EXPECT_THAT(error(Lookup{}, {x, w}), HasSubstr("[256]"));
}

}  // namespace
}  // namespace tilewise::test
