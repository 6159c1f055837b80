#include "core/element.h"
#include "harness/differential.h"
#include "harness/expect.h"

namespace tilewise::test {
namespace {

using testing::ElementsAre;

Quantization random_quantization(Random& r) {
  return {r.pick({0.5F, 1.0F, 0.013F, 3.7F, 1e-6F}), static_cast<int32_t>(r.between(0, 127))};
}

TEST(Copy, AnyTypeAndLayoutAgreesWithTheReference) {
  sweep(150, [](Random& r, int seed) {
    const Dims shape = seed % 15 == 0 ? Dims{2, 131, 150} : r.shape(r.axis(5));
    const Tensor x = r.tensor({r.one_in(2) ? DType::f32 : r.type(), shape});
    EXPECT_THAT(check(r, {Copy{}, {x}}), ran("copy"));
    EXPECT_THAT(check(r, {Fill{x.info(), 1}}), ran("fill"));
    check(r, {Transpose{r.order(shape.size())}, {x}});
    check(r, {Reshape{{1, -1}}, {x}});
    check(r, {Expand{Dims::filled(shape.size() + 1, 1)}, {x}});
    if (shape.empty()) return;
    check(r,
          {Slice{r.axis(shape.size()), r.between(-6, 6), r.between(-6, 6), r.pick({-2, -1, 1, 3})},
           {x}});
  });
}

TEST(Copy, MatricesOfEverySizeOfElementAreTransposed) {
  sweep(160, [](Random& r, int seed) {
    const DType type = r.pick({DType::u8, DType::i16, DType::f32, DType::i64});
    // A few planes or a few channels have kernels of their own, as have columns a page apart.
    Dims shape{2, seed % 2 == 0 ? r.between(2, 5) : r.between(6, 140),
               seed % 16 == 1 ? 1024 : 3 + seed};
    if (r.one_in(2)) std::swap(shape[1], shape[2]);
    check(r, {.op = Transpose{{0, 2, 1}},
              .inputs = {r.tensor({type, shape})},
              .order = Dims{0, 1, 2},
              .opencl_variants = 0});
  });
}

TEST(Copy, StepsAndRepeatsOfEverySizeOfElementAgreeWithTheReference) {
  sweep(80, [](Random& r, int seed) {
    const Tensor x =
        r.tensor({r.pick({DType::u8, DType::i16, DType::f32, DType::i64}), {2, 30 + seed, 1}});
    for (const Operator& op :
         {Operator(Slice{1, r.between(0, 3), INT64_MAX, r.pick({2, 3, 4, 5})}),
          Operator(Slice{1, -1, INT64_MIN, -1}), Operator(Expand{{r.between(2, 70)}}),
          Operator(Expand{{r.between(2, 9), 1, 1, 1}})}) {
      check(r, {.op = op, .inputs = {x}, .order = Dims{0, 1, 2}, .opencl_variants = 0});
    }
  });
}

TEST(Pad, AnyModeAndAmountAgreesWithTheReference) {
  Algorithms seen;
  sweep(300, [&](Random& r, int seed) {
    const Tensor x = r.tensor({r.type(), r.shape(r.axis(4))});
    Pad op{.mode = static_cast<Pad::Mode>(seed % 5)};
    if (op.mode == Pad::Mode::constant && r.one_in(2)) op.value = 1;
    op.amounts.resize(r.between(0, 3));
    for (Pad::Amount& amount : op.amounts) amount = {r.between(-1, 6), r.between(-1, 6)};
    if (validate(op, {x.info()})) seen.merge(check(r, {op, {x}}));
  });
  EXPECT_THAT(seen, ran("copy"));
}

/// With no gaps and long rows, as streaming needs. Every tenth is large enough for several tasks.
Case streamable(Random& r, int seed) {
  const Dims order = r.order(3);
  Dims shape = r.shape(3, 4);
  shape[static_cast<int>(order[2])] = r.between(64, 100);
  if (seed % 10 == 0) shape = {31, 37, 41};
  return {.op = Copy{},
          .inputs = {r.tensor({seed % 10 == 0 ? DType::f64 : r.type(), shape})},
          .order = order};
}

TEST(Streaming, PadAndConcatAgreeWithTheReference) {
  sweep(100, [](Random& r, int seed) {
    Case test = streamable(r, seed);
    Pad pad{std::vector<Pad::Amount>(3), static_cast<Pad::Mode>(r.between(0, 4))};
    if (pad.mode == Pad::Mode::constant) pad.value = 1;
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t least = test.inputs[0].shape()[axis] > 1 ? -1 : 0;
      if (r.one_in(2)) pad.amounts[axis] = {r.between(least, 3), r.between(0, 3)};
    }
    test.op = pad;
    EXPECT_THAT(check(r, test), ran("stream"));

    const int axis = r.axis(3);
    TensorInfo other = test.inputs[0].info();
    other.shape[axis] = r.between(0, 9);
    test.inputs.insert(test.inputs.begin() + r.axis(2), r.tensor(other));
    test.op = Concat{axis};
    EXPECT_THAT(check(r, test), ran("stream"));
  });
}

std::vector<int32_t> padded(const std::vector<int32_t>& values, Pad::Amount amount,
                            Pad::Mode mode = {}) {
  return compute(Pad{{amount}, mode}, {Tensor::from({std::ssize(values)}, values)})
      .to_vector<int32_t>();
}

TEST(Pad, EachModeGivesKnownValues) {
  using enum Pad::Mode;
  EXPECT_THAT(padded({1, 2, 3}, {2, 2}, reflect), ElementsAre(3, 2, 1, 2, 3, 2, 1));
  EXPECT_THAT(padded({1, 2, 3}, {2, 2}, symmetric), ElementsAre(2, 1, 1, 2, 3, 3, 2));
  EXPECT_THAT(padded({1, 2, 3}, {2, 2}, edge), ElementsAre(1, 1, 1, 2, 3, 3, 3));
  EXPECT_THAT(padded({1, 2, 3}, {2, 2}, wrap), ElementsAre(2, 3, 1, 2, 3, 1, 2));
  EXPECT_THAT(padded({1, 2}, {3, 0}, reflect), ElementsAre(2, 1, 2, 1, 2));
  EXPECT_THAT(padded({1, 2, 3, 4}, {-1, 2}), ElementsAre(2, 3, 4, 0, 0));
  EXPECT_THAT(padded({1, 2}, {-3, 4}), ElementsAre(0, 0, 0));
  EXPECT_THAT(padded({}, {1, 1}), ElementsAre(0, 0));
  EXPECT_THAT([] { padded({}, {1, 1}, edge); }, fails_with("no elements to repeat"));
  EXPECT_THAT([] { padded({1}, {-2, 0}); }, fails_with("remove more than"));
}

TEST(Pad, TheListEndsAtTheLastAxis) {
  const TensorInfo x{.shape = {2, 3}};
  EXPECT_EQ(validate(Pad{{{1, 0}}}, {x}).outputs.at(0).shape, (Dims{2, 4}));
  EXPECT_EQ(validate(Pad{{{1, 1}, {0, 0}, {0, 2}}}, {x}).outputs.at(0).shape, (Dims{3, 2, 5}));
}

TEST(Pad, TheValueIsOfTheTensorsType) {
  const Tensor x = Tensor::from<uint64_t>({1}, {1});
  EXPECT_THAT(compute(Pad{.amounts = {{1, 0}}, .value = UINT64_MAX}, {x}).to_vector<uint64_t>(),
              ElementsAre(UINT64_MAX, 1));
  EXPECT_THAT(validate(Pad{.value = -1}, {x.info()}).error,
              testing::HasSubstr("uint64 cannot hold the value -1"));
  EXPECT_FALSE(validate(Pad{.value = 0.5}, {x.info()}));
}

template <typename T>
Tensor quantized(const std::vector<T>& values, Quantization quantization) {
  const Tensor plain = Tensor::from({std::ssize(values)}, values);
  return Tensor::borrow({plain.type(), plain.shape(), {}, quantization}, plain.raw_data()).clone();
}

TEST(Pad, AQuantizedTensorIsPaddedWithItsZeroPoint) {
  EXPECT_THAT(compute(Pad{{{1, 1}}}, {quantized<int8_t>({-4}, {1, -5})}).to_vector<int8_t>(),
              ElementsAre(-5, -4, -5));
}

TEST(Concat, AnyAxisTypeAndQuantizationAgreesWithTheReference) {
  Algorithms seen;
  sweep(200, [&](Random& r, int /*seed*/) {
    TensorInfo info{r.type(), r.shape(1 + r.axis(4))};
    const int axis = r.axis(info.rank());
    const bool quantize = is_integer(info.type) && size_of(info.type) <= 2;
    Case test{Concat{r.one_in(2) ? axis : axis - info.rank()}};
    for (int64_t count = r.between(1, 4); count > 0; --count) {
      info.shape[axis] = r.one_in(5) ? 0 : r.between(1, 20);
      if (quantize) info.quantization = random_quantization(r);
      test.inputs.push_back(r.tensor(info));
    }
    if (quantize && r.one_in(2)) test.output_quantization = random_quantization(r);
    seen.merge(check(r, test));
  });
  EXPECT_THAT(seen, ran("copy"));
}

TEST(Concat, RequantizesWithTiesToEvenAndSaturates) {
  const Tensor coarse = quantized<int16_t>({1}, Quantization::fixed_point(2));
  const Tensor fine = quantized<int16_t>({1, 3, 5, -3}, Quantization::fixed_point(3));
  const Tensor whole = quantized<int16_t>({10000, -10000}, Quantization::fixed_point(0));
  for (const std::string& device : all_devices()) {
    const Tensor y = compute(Concat{}, {coarse, fine, whole}, device);
    EXPECT_EQ(y.info().quantization, Quantization{0.25});
    EXPECT_THAT(y.to_vector<int16_t>(), ElementsAre(1, 0, 2, 2, -2, 32767, -32768));
  }
}

TEST(Gather, TakesSlicesAndRefusesAnIndexOutOfRange) {
  const Tensor x = Tensor::from<int8_t>({2, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor y = compute(Gather{1}, {x, Tensor::from<int32_t>({1, 2}, {-1, 0})});
  EXPECT_EQ(y.shape(), (Dims{2, 1, 2}));
  EXPECT_THAT(y.to_vector<int8_t>(), ElementsAre(3, 1, 6, 4));
  EXPECT_THAT(
      [&] {
        compute(Gather{1}, {x, Tensor::from<int64_t>({}, {3})});
      },
      fails_with("the index 3 is out of range"));
}

}  // namespace
}  // namespace tilewise::test
