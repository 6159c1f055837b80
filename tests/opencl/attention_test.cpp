// What is particular to attention on OpenCL: its tiles and splits, float16, and small devices.
#include <cmath>

#include "harness/differential.h"
#include "harness/environment.h"
#include "harness/expect.h"
#include "opencl/relative_error.h"

namespace tilewise::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsSupersetOf;

class OpenclAttention : public OnOpencl {
 protected:
  struct Sizes {
    int64_t queries;
    int64_t keys;
    int64_t depth;
    int64_t width;
  };

  /// Two batches, with two heads of queries for one of keys. Every other seed has rows that are
  /// contiguous.
  static Case case_of(Random& r, int seed, const Sizes& sizes, DType type) {
    Attention op{.soft_cap = r.one_in(4) ? 0.7F : 0};
    if (r.one_in(2)) op.keys_after = r.pick({0, 0, 9});
    if (r.one_in(3)) op.keys_before = r.between(0, sizes.keys);
    if (r.one_in(4)) op.first_position = r.between(-2, sizes.keys);
    Case test{.op = op,
              .inputs = {r.tensor({type, {2, 2, sizes.queries, sizes.depth}}),
                         r.tensor({type, {2, 1, sizes.keys, sizes.depth}}),
                         r.tensor({type, {2, 1, sizes.keys, sizes.width}})},
              .tolerance = type == DType::f16 ? 0x1p-10 : 3e-6,
              .opencl_variants = SIZE_MAX,
              .output_type = type};
    if (seed % 2 == 0) test.order = Dims{0, 2, 1, 3};
    if (seed % 3 != 0) {
      const DType mask = seed % 3 == 2 ? DType::boolean : seed == 4 ? DType::f32 : type;
      test.inputs.push_back(r.tensor({mask, {2, 1, sizes.queries, sizes.keys}}));
    }
    if (r.one_in(3)) {
      test.inputs.push_back(Tensor::from<int64_t>({2}, {r.between(0, sizes.keys), sizes.keys}));
    }
    return test;
  }

  static bool has_tensor_form() {
    const TensorInfo heads{DType::f16, {16, 16}};
    const auto names = Device::open("opencl").algorithms(Attention{}, {heads, heads, heads});
    return std::ranges::count(names, "tensor_tiled") > 0;
  }
};

TEST_F(OpenclAttention, HeadsOfAnySizeTakeSeveralStepsAndTiles) {
  sweep(8, [](Random& r, int seed) {
    const Sizes sizes = seed < 4 ? Sizes{r.between(1, 4), r.between(65, 140), 4 * r.between(9, 40),
                                         seed < 2 ? 64 : 132}
                                 : Sizes{r.between(65, 80), r.between(65, 140), 4, seed + 2};
    EXPECT_THAT(check(r, case_of(r, seed, sizes, DType::f32)),
                IsSupersetOf({"opencl dot", "opencl tiled"}));
  });
}

TEST_F(OpenclAttention, SplitsOfTheKeysAreMergedWithTheirGuards) {
  for (const auto guard :
       {Attention::Guard::none, Attention::Guard::masked_rows, Attention::Guard::nan_rows}) {
    Random r(0);
    constexpr int64_t keys = 1100;
    const Tensor mask = r.floats({4, keys});
    auto* const addends = mask.data<float>();
    std::fill_n(addends, 2 * keys - 3, -INFINITY);  // all of one row, and most of the next
    addends[2 * keys + 700] = NAN;
    addends[3 * keys + 700] = 50;
    check(r, {.op = Attention{.guard = guard},
              .inputs = {r.floats({4, 4}), r.floats({keys, 4}), r.floats({keys, 5}), mask},
              .tolerance = 3e-6,
              .opencl_variants = SIZE_MAX});
  }
}

TEST_F(OpenclAttention, ValuesOutsideAWindowSpoilNoTile) {
  for (const DType type : {DType::f32, DType::f16}) {
    Random r(0);
    Case test = case_of(r, 0, {70, 90, 8, 8}, type);
    test.op = Attention{.keys_before = 20, .keys_after = 0};
    const Tensor values = r.floats({2, 1, 90, 8});
    values.data<float>()[50 * 8 + 3] = NAN;
    values.data<float>()[150 * 8 + 6] = INFINITY;
    test.inputs[2] = compute(Cast{type}, {values});
    check(r, test);
  }
}

TEST_F(OpenclAttention, Float16AgreesWithTheReference) {
  sweep(6, [](Random& r, int seed) {
    const Sizes sizes{r.between(1, 40), r.between(1, 140), seed % 2 == 0 ? 8 : 5, 8};
    EXPECT_THAT(check(r, case_of(r, seed, sizes, DType::f16)), Contains("opencl tiled"));
  });
}

TEST_F(OpenclAttention, TensorCoresTakeHeadsUpTo128) {
  if (!has_tensor_form()) GTEST_SKIP() << "the device has no tensor cores";
  sweep(36, [](Random& r, int seed) {
    const auto size = [&] { return seed % 2 == 0 ? 8 * r.between(1, 16) : r.between(1, 70); };
    const bool is_long = seed % 5 == 0;
    const Sizes sizes{r.between(1, is_long ? 20 : 140), r.between(1, 140) + (is_long ? 600 : 0),
                      size(), size()};
    Case test = case_of(r, seed, sizes, DType::f16);
    if (seed % 9 == 4) test.output_type = DType::f32;
    EXPECT_THAT(check(r, test), Contains("opencl tensor_tiled"));
  });
}

TEST_F(OpenclAttention, TensorCoresSplitFloat32) {
  if (!has_tensor_form()) GTEST_SKIP() << "the device has no tensor cores";
  sweep(24, [](Random& r, int seed) {
    const auto size = [&] {
      return seed < 4 ? 32 : seed % 2 == 0 ? 4 * r.between(8, 32) : r.between(32, 70);
    };
    const Sizes sizes{r.between(1, seed % 3 == 0 ? 90 : 20), r.between(1, 250), size(), size()};
    EXPECT_THAT(check(r, case_of(r, seed, sizes, DType::f32)), Contains("opencl split_tiled"));
  });
}

TEST_F(OpenclAttention, SplitProductsKeepTheDigitsOfLargeScoresAndLongSums) {
  if (!has_tensor_form()) GTEST_SKIP() << "the device has no tensor cores";
  for (const auto& [scale, keys] : {std::pair{4.0F, 200}, {0.1F, 9000}}) {
    Random r(0);
    const Attention op{.scale = scale};
    const std::vector inputs{r.floats({8, 64}), r.floats({keys, 64}), r.floats({keys, 64})};
    const Kernel kernel = Device::open("opencl").configure(
        op, {inputs[0].info(), inputs[1].info(), inputs[2].info()}, {.algorithm = "split_tiled"});
    EXPECT_LT(relative_error(kernel.run(inputs)[0], compute(op, inputs, "cpu:reference")), 6e-6);
  }
}

TEST_F(OpenclAttention, InfiniteKeysAndValuesGiveWhatFloatsGive) {
  for (const int64_t keys : {40, 400}) {
    Random r(0);
    const std::vector inputs{r.floats({9, 32}), r.floats({keys, 32}), r.floats({keys, 32})};
    inputs[1].data<float>()[5 * 32 + 1] =
        -INFINITY;  // so that each score is one infinity or the other
    inputs[2].data<float>()[9 * 32 + 7] = INFINITY;
    check(r, {.op = Attention{}, .inputs = inputs, .tolerance = 3e-6, .output_type = DType::f32});
  }
}

TEST_F(OpenclAttention, ASmallDeviceTakesOneQueryAtATime) {
  const ScopedVariable limits("TILEWISE_OPENCL_LIMITS", "work_group=8");
  Random r(0);
  EXPECT_THAT(check(r, case_of(r, 1, {9, 30, 50, 50}, DType::f32)), ElementsAre("opencl dot"));
}

TEST_F(OpenclAttention, HalfPrecisionNarrowsAllButTheMask) {
  Random r(0);
  Graph graph;
  const Value x = graph.add(Relu{}, {graph.input("x", DType::f32, {2, 40, 8})});
  const Value factor = graph.constant(Tensor::from<float>({}, {-3e38F}));
  const Value hidden = graph.add(Relu{}, {graph.input("hidden", DType::f32, {40})});
  const Value mask = graph.add(Binary{Binary::Function::multiply}, {hidden, factor});
  const Value y = graph.add(Attention{}, {x, x, x, mask});
  graph.output("y", graph.add(MatMul{}, {y, graph.constant(r.floats({8, 4}))}));
  const Inputs inputs{{"x", r.floats({2, 40, 8})}, {"hidden", r.floats({40})}};
  const Model model(graph, {.device = "opencl", .precision = Precision::f16});
  EXPECT_TRUE(agrees(model.run(inputs)[0], Model(graph, {"cpu:reference"}).run(inputs)[0], 2e-3));
  const std::vector<StepReport> steps = model.plan(inputs).steps;
  const auto step = std::ranges::find(steps, "Attention", &StepReport::op);
  ASSERT_NE(step, steps.end());
  const auto holds = [](DType type) { return testing::Field(&TensorInfo::type, type); };
  EXPECT_THAT(step->inputs, ElementsAre(holds(DType::f16), holds(DType::f16), holds(DType::f16),
                                        holds(DType::f32)));
  EXPECT_THAT(step->outputs, ElementsAre(holds(DType::f16)));
}

TEST_F(OpenclAttention, RotaryEmbeddingTakesFloat16WithTablesOfFloat32) {
  Random r(0);
  const Case test{.op = RotaryEmbedding{},
                  .inputs = {r.tensor({DType::f16, {2, 3, 8}}), r.floats({3, 4}), r.floats({3, 4})},
                  .tolerance = 0x1p-10,
                  .output_type = DType::f16};
  EXPECT_THAT(check(r, test), Contains("opencl elementwise"));
}

}  // namespace
}  // namespace tilewise::test
