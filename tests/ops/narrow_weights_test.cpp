#include <cmath>

#include "core/arithmetic.h"
#include "harness/differential.h"
#include "harness/expect.h"
#include "os/cpu.h"

namespace tilewise::test {
namespace {

using Input = BlockMatMul::Input;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;

struct ProductSizes {
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

/// Every remainder of the rows, and of a panel of columns.
ProductSizes product_sizes(Random& r, int seed) {
  return {seed % 3 == 0 ? 1 : 1 + seed % 14, r.between(1, seed % 35 == 0 ? 900 : 100),
          1 + seed % 70 + (seed % 4 == 0 ? 64 : 0)};
}

/// The inputs of a DequantizeBlocks with that output, whose last size must suit the bits.
std::vector<Tensor> random_blocks(Random& r, const DequantizeBlocks& op, Dims shape,
                                  bool has_integer_zero_points) {
  const DType type = r.pick({DType::u8, DType::i8});
  const int last = shape.size() - 1;
  Dims blocks = shape;
  blocks[op.axis] = (shape[op.axis] - 1) / op.block_size + 1;
  Dims packed_blocks = blocks;
  packed_blocks[last] = ceil_div(blocks[last] * op.bits, 8);
  shape[last] = shape[last] * op.bits / 8;
  // The scales bring the weights to between -1 and 1.
  const auto reals = [&](const Dims& sizes) {
    const Unary shrink{Unary::Function::affine, 1.0 / (1 << op.bits)};
    return compute(Cast{r.pick({DType::f32, DType::f16, DType::bf16})},
                   {compute(shrink, {r.floats(sizes)})});
  };
  const Tensor middle = Tensor::from<int32_t>({}, {type == DType::u8 ? 8 : -3});
  const Tensor zero_points = r.one_in(3) ? compute(Cast{type}, {middle})
                             : has_integer_zero_points || r.one_in(2)
                                 ? r.tensor({type, packed_blocks})
                                 : reals(r.one_in(4) ? Dims{} : blocks);
  return {r.tensor({type, shape}), reals(r.one_in(5) ? Dims{} : blocks), zero_points};
}

void add_random_epilogue(Random& r, const ProductSizes& sizes, Case& test) {
  if (r.one_in(2)) test.inputs.push_back(r.floats({sizes.columns}));
  test.fusion.residual = r.one_in(3);
  if (test.fusion.residual) test.inputs.push_back(r.floats({sizes.rows, sizes.columns}));
}

Case random_block_product(Random& r, ProductSizes sizes, Input input) {
  const bool is_dynamic = input == Input::dynamic;
  BlockMatMul op{.weights = {.axis = r.axis(2),
                             .block_size = is_dynamic ? INT64_MAX : r.pick({8, 16, 32, 1000}),
                             .bits = is_dynamic ? 8 : r.pick({4, 8})},
                 .input = input,
                 .activation = r.pick<Unary>({{}, {}, Relu{}, {Unary::Function::silu}})};
  Dims shape{sizes.columns, round_up(sizes.depth + (r.one_in(4) ? 9 : 0), 2)};
  if (op.weights.axis == 0) {
    sizes.columns = round_up(sizes.columns, 8 / op.weights.bits);
    shape = {sizes.depth, sizes.columns};
  }
  Case test{op, random_blocks(r, op.weights, shape, input != Input::exact), 3e-6, 1};
  const Tensor a = r.floats({sizes.rows, sizes.depth});
  // Such an input loses nothing when each block is rounded to 8 bits.
  for (int64_t i = 0; input == Input::blocks && i < a.info().elements(); ++i) {
    const int64_t k = i % sizes.depth;
    const auto steps = static_cast<float>(k % 8 == 0 ? r.pick({-127, 127}) : r.between(-127, 127));
    a.data<float>()[i] = std::ldexp(steps, -7 - static_cast<int>(k / op.weights.block_size % 3));
  }
  test.inputs.insert(test.inputs.begin(), a);
  add_random_epilogue(r, sizes, test);
  return test;
}

TEST(BlockMatMul, UnpackedWeightsAgreeWithTheReference) {
  sweep(140, [](Random& r, int seed) {
    Case test = random_block_product(r, product_sizes(r, seed), Input::exact);
    test.opencl_variants = seed % 7 == 0 ? 1 : 0;
    EXPECT_THAT(check(r, test), IsSupersetOf({"unpack_rows", "unpack_gemm"}));
  });
}

TEST(BlockMatMul, ProductsOfBytesAgreeWithTheReference) {
  sweep(280, [](Random& r, int seed) {
    const Input input = seed % 2 == 0 ? Input::blocks : Input::dynamic;
    Case test = random_block_product(r, product_sizes(r, seed / 2), input);
    test.opencl_variants = seed % 21 == 0 ? 1 : 0;
    const Algorithms seen = check(r, test);
    EXPECT_THAT(seen, ran("narrow_gemm", false));
    EXPECT_EQ(seen.contains("narrow_gemm_i8mm"), cpu_features().arm_i8mm);
  });
}

TEST(BlockMatMul, ManyRowsAreCutIntoBlocks) {
  Random r(0);
  for (const Input input : {Input::exact, Input::blocks, Input::dynamic})
    check(r, random_block_product(r, {310, 40, 70}, input));
}

TEST(BlockMatMul, TheDeepestDynamicProductDoesNotOverflow) {
  Random r(0);
  constexpr int64_t depth = 1 << 15;
  for (const float sign : {1.0F, -1.0F}) {
    const std::vector inputs{Tensor::from({1, depth}, std::vector(depth, 255 * sign)),
                             Tensor::from({depth, 1}, std::vector<uint8_t>(depth, 255)),
                             Tensor::from<float>({}, {1}), Tensor::from<uint8_t>({}, {0})};
    const BlockMatMul op{{0, depth, 8}, Input::dynamic};
    check(r, {op, inputs, 0, 1});
    EXPECT_THAT(compute(op, inputs, "cpu", 1).to_vector<float>(),
                ElementsAre(sign * 255 * 255 * depth));
  }
}

TEST(BlockMatMul, ARowThatIsNotFiniteSpoilsNoOther) {
  const std::vector inputs{Tensor::from<float>({3, 2}, {NAN, 1, 127, 127, INFINITY, 1}),
                           Tensor::from<int8_t>({2, 1}, {1, 2}), Tensor::from<float>({}, {1}),
                           Tensor::from<int8_t>({}, {0})};
  const auto is_not_finite = testing::Truly([](float x) { return !std::isfinite(x); });
  for (const std::string& device : all_devices()) {
    EXPECT_THAT(compute(BlockMatMul{{0}, Input::blocks}, inputs, device, 1).to_vector<float>(),
                ElementsAre(testing::IsNan(), 381, is_not_finite));
  }
}

TEST(MatMul, SixteenBitWeightsAgreeWithTheReference) {
  sweep(140, [](Random& r, int seed) {
    const ProductSizes sizes = product_sizes(r, seed);
    const Cast narrow{seed % 2 == 0 ? DType::f16 : DType::bf16};
    Case test{MatMul{r.activation()},
              {r.floats({sizes.rows, sizes.depth}),
               compute(narrow, {r.floats({sizes.depth, sizes.columns})})},
              3e-6,
              1};
    add_random_epilogue(r, sizes, test);
    if (r.one_in(3)) test.fusion.channel_scale = r.floats({sizes.columns}).to_vector<float>();
    test.opencl_variants = seed % 21 == 0 ? 1 : 0;
    EXPECT_THAT(check(r, test), IsSupersetOf({"unpack_rows", "unpack_gemm"}));
  });
}

TEST(MatMul, EveryFloat16WeightIsReadExactly) {
  Random r(0);
  const Tensor all({DType::f16, {1, 1 << 16}});
  for (int bits = 0; bits < 1 << 16; ++bits)
    all.data<Half>()[bits].bits = static_cast<uint16_t>(bits);
  const Tensor sizes = compute(Unary{Unary::Function::abs}, {compute(Cast{DType::f32}, {all})});
  check(r, {.op = MatMul{},
            .inputs = {Tensor::from<float>({1, 1}, {1}), all},
            .tolerance = 1e-7,
            .first_constant = 1,
            .error_scales = sizes});
}

TEST(DequantizeBlocks, EveryFormAgreesWithTheReference) {
  sweep(140, [](Random& r, int seed) {
    Dims shape = r.shape(1 + seed % 3);
    shape[shape.size() - 1] = round_up(shape.back(), 2);
    const DequantizeBlocks op{r.axis(shape.size()), r.pick({1, 2, 3, 16, 1000}), r.pick({4, 8})};
    EXPECT_THAT(check(r, {op, random_blocks(r, op, shape, false)}), ran("rows", false));
  });
}

TEST(DequantizeBlocks, TheLowHalfOfAByteComesFirst) {
  const auto decoded = [](DType type, const Tensor& zero_points) {
    const Tensor codes = compute(Cast{type}, {Tensor::from<uint8_t>({2}, {0x9B, 0x70})});
    return compute(DequantizeBlocks{0, 2, 4},
                   {codes, Tensor::from<float>({2}, {1, 2}), zero_points}, "cpu:reference")
        .to_vector<float>();
  };
  EXPECT_THAT(decoded(DType::u8, Tensor::from<uint8_t>({1}, {0x18})), ElementsAre(3, 1, -2, 12));
  EXPECT_THAT(decoded(DType::i8, Tensor::from<int8_t>({}, {0})), ElementsAre(-5, -7, 0, 14));
}

TEST(BlockMatMul, InputsThatDoNotMatchAreRefused) {
  const auto refusal = [](const BlockMatMul& op, int64_t depth, const Dims& scales) {
    return validate(op, {{DType::f32, {1, depth}},
                         {DType::u8, {3, 32}},
                         {DType::f32, scales},
                         {DType::u8, {}}})
        .error;
  };
  EXPECT_EQ(refusal({{1, 32, 4}}, 64, {3, 2}), "");
  EXPECT_THAT(refusal({{1, 32, 4}}, 65, {3, 2}), HasSubstr("deeper than the weights"));
  EXPECT_THAT(refusal({{1, 32, 4}}, 64, {3, 1}), HasSubstr("[3,2]"));
  EXPECT_THAT(refusal({{1, 32, 3}}, 64, {3, 2}), HasSubstr("4 or 8 bits"));
  EXPECT_THAT(refusal({{1, 32, 4}, Input::dynamic}, 64, {3, 2}), HasSubstr("one block"));
}

}  // namespace
}  // namespace tilewise::test
