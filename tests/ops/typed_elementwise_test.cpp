// Cast, Where, comparisons, logic and integer arithmetic.
#include <cmath>

#include "core/element.h"
#include "harness/differential.h"
#include "harness/expect.h"

namespace tilewise::test {
namespace {

using testing::DoubleEq;
using testing::ElementsAre;

/// Few values, so that many are equal, with some axes left to broadcast.
Tensor operand_within(Random& r, DType type, Dims shape) {
  for (int64_t& size : shape) size = r.one_in(4) ? 1 : size;
  if (r.one_in(2)) return r.tensor({type, shape});
  std::vector<double> values(TensorInfo{type, shape}.elements());
  for (double& value : values) value = r.pick<double>({-1, 0, 1, 2, NAN});
  return compute(Cast{type}, {Tensor::from(shape, values)});
}

Dims shape_of_some_blocks(Random& r, int seed) {
  return seed % 21 == 0 ? Dims{70, 130} : r.shape(r.axis(4));
}

Algorithms check_on_cpu(Random& r, const Operator& op, const std::vector<Tensor>& inputs) {
  return check(r, {.op = op, .inputs = inputs, .opencl_variants = 0});
}

TEST(TypedElementwise, EveryFunctionOfTwoAgreesWithTheReferenceForEveryType) {
  sweep(700, [](Random& r, int seed) {
    const DType type = r.type();
    const Binary op{static_cast<Binary::Function>(seed % 16)};
    const Dims shape = shape_of_some_blocks(r, seed);
    const std::vector inputs{operand_within(r, type, shape), operand_within(r, type, shape)};
    if (type == DType::f16 || !validate(op, {inputs[0].info(), inputs[1].info()})) return;
    // Powers of floats are not exact, and the other two run on the reference for float64.
    using enum Binary::Function;
    if (is_float(type) && op.function == power) return;
    if (type == DType::f64 && (op.function == modulo || op.function == remainder)) return;
    // Only a NaN's bits may differ, for which any tolerance will do.
    const double tolerance = is_float(type) ? 1e-300 : 0;
    EXPECT_THAT(
        check(r, {.op = op, .inputs = inputs, .tolerance = tolerance, .opencl_variants = 0}),
        ran("elementwise", false));
  });
}

TEST(TypedElementwise, DivisionIsExactAtTheEndsOfEachRange) {
  Random r(0);
  for (const DType type : all_types) {
    if (!is_integer(type)) continue;
    const auto [lowest, highest] = range_of(type);
    const auto top = static_cast<int64_t>(highest);
    const Tensor ends = compute(
        Cast{type},
        {Tensor::from<int64_t>({9}, {lowest, lowest + 1, -1, 0, 1, 3, top / 2, top - 1, top})});
    using enum Binary::Function;
    for (const Binary::Function function : {divide, modulo, remainder, power})
      check_on_cpu(r, Binary{function}, {ends.reshape({-1, 1}), ends});
  }
}

TEST(TypedElementwise, FunctionsOfIntegersAndDoublesAgreeWithTheReference) {
  sweep(120, [](Random& r, int seed) {
    using enum Unary::Function;
    const DType type = r.type();
    if (!is_integer(type) && type != DType::f64) return;
    const Unary op = type == DType::f64 && r.one_in(2)
                         ? Unary{r.pick({sqrt, exp, log})}
                         : Unary{r.pick({relu, clip, negate, abs}), r.pick({-HUGE_VAL, -0.5, 3.0}),
                                 r.pick({0.25, 100.0, 1e30})};
    const Tensor x = r.tensor({type, shape_of_some_blocks(r, seed)});
    const Case test{
        .op = op, .inputs = {x}, .tolerance = is_float(type) ? 1e-300 : 0, .opencl_variants = 0};
    EXPECT_THAT(check(r, test), ran("elementwise", false));
  });
}

TEST(TypedElementwise, QuantizingToSixteenBitsAgreesWithTheReference) {
  std::vector<float> values{NAN, INFINITY, -INFINITY};
  for (int step = -300; step <= 300; ++step)
    values.push_back(static_cast<float>(step * std::abs(step)) / 4);
  const Tensor x = Tensor::from({std::ssize(values)}, values);
  Random r(0);
  for (const Quantize& op : {Quantize{DType::i16, {0.5F, -7}}, Quantize{DType::u16, {0.3F, 40000}}})
    EXPECT_THAT(check_on_cpu(r, op, {x}), ran("elementwise", false));
}

TEST(TypedElementwise, WhereAgreesWithTheReferenceForEveryType) {
  sweep(60, [](Random& r, int seed) {
    const DType type = r.type();
    const Dims shape = shape_of_some_blocks(r, seed);
    const std::vector inputs{operand_within(r, DType::boolean, shape),
                             operand_within(r, type, shape), operand_within(r, type, shape)};
    EXPECT_THAT(check_on_cpu(r, Where{}, inputs), ran("elementwise", false));
  });
}

TEST(TypedElementwise, CastsRoundSaturateAndWrapAsTheReferenceDoes) {
  std::vector<double> values{0, -0.0, NAN, INFINITY, -INFINITY, 65504, 65519.9, 65520};
  for (int power = -26; power <= 64; ++power) {
    for (const double factor : {1.0, -1.0, 1.5, 1 + 0x1p-11, 1 + 0x3p-11, 1 - 0x1p-24, -1.01}) {
      values.push_back(std::ldexp(factor, power));
    }
  }
  const Tensor numbers = Tensor::from({std::ssize(values)}, values);
  Random r(0);
  for (const DType from : all_types) {
    const Tensor x = compute(Cast{from}, {numbers});
    for (const DType to : all_types) {
      if (from == DType::f64 && to == DType::f16) continue;  // It runs on the reference.
      EXPECT_THAT(check_on_cpu(r, Cast{to}, {x}), ran("elementwise", false));
    }
  }
}

TEST(TypedElementwise, EveryHalfWidensAndNarrowsAsInTheReference) {
  std::vector<Half> halves(1 << 16);
  for (size_t i = 0; i < halves.size(); ++i) halves[i].bits = static_cast<uint16_t>(i);
  const Tensor x = Tensor::from({1 << 16}, halves);
  const Tensor wide = compute(Cast{DType::f32}, {x});
  EXPECT_TRUE(agrees(wide, compute(Cast{DType::f32}, {x}, "cpu:reference"), 0));
  EXPECT_TRUE(agrees(compute(Cast{DType::f16}, {wide}),
                     compute(Cast{DType::f16}, {wide}, "cpu:reference"), 0));
}

TEST(TypedElementwise, AnyByteButZeroIsTrue) {
  const uint8_t bytes[] = {2, 0, 255, 1, 1, 0};
  const Tensor a = Tensor::borrow({DType::boolean, {3}}, bytes);
  const Tensor b = Tensor::borrow({DType::boolean, {3}}, bytes + 3);
  EXPECT_THAT(compute(Binary{Binary::Function::bit_and}, {a, b}).to_vector<bool>(),
              ElementsAre(true, false, false));
  EXPECT_THAT(compute(Cast{DType::i32}, {a}).to_vector<int32_t>(), ElementsAre(1, 0, 1));
}

TEST(TypedElementwise, IntegersKeepAllTheirBits) {
  const Tensor a = Tensor::from<uint64_t>({2}, {UINT64_MAX, 12});
  const Tensor b = Tensor::from<uint64_t>({2}, {UINT64_MAX - 1, 10});
  EXPECT_THAT(compute(Binary{Binary::Function::less}, {b, a}).to_vector<bool>(),
              ElementsAre(true, true));
  EXPECT_THAT(compute(Binary{Binary::Function::bit_xor}, {a, b}).to_vector<uint64_t>(),
              ElementsAre(1, 6));
  const Tensor odd = Tensor::from<int64_t>({1, 2}, {(int64_t{1} << 31) + 1, 1});
  EXPECT_THAT(compute(MatMul{}, {odd, odd.transpose({1, 0})}).to_vector<int64_t>(),
              ElementsAre((int64_t{1} << 62) + (int64_t{1} << 32) + 2));
}

TEST(TypedElementwise, TheReferenceKeepsItsPrecisionAtTheExtremes) {
  const Tensor x = Tensor::from<double>({3}, {-1e-20, -700, 1000});
  EXPECT_THAT(compute(Unary{Unary::Function::softplus}, {x}).to_vector<double>(),
              ElementsAre(DoubleEq(std::log(2.0)), DoubleEq(std::exp(-700.0)), 1000));
  EXPECT_THAT(compute(Unary{Unary::Function::elu, 2}, {x}).to_vector<double>(),
              ElementsAre(DoubleEq(-2e-20), -2, 1000));
}

TEST(TypedElementwise, RefusesBitsOfFloatsAndSumsOfBool) {
  EXPECT_EQ(validate(Binary{Binary::Function::bit_or}, {{}, {}}).error,
            "BitOr: it takes integers or bool, not float32");
  EXPECT_EQ(validate(Binary{}, {{DType::boolean}, {DType::boolean}}).error,
            "Add: it takes numbers, not bool");
}

}  // namespace
}  // namespace tilewise::test
