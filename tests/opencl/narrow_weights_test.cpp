// What is particular to narrow weights on OpenCL: its variants, its slabs, and its memory.
#include <cmath>

#include "core/strides.h"
#include "harness/differential.h"
#include "harness/environment.h"
#include "harness/expect.h"

namespace tilewise::test {
namespace {

using testing::Contains;
using testing::Each;
using testing::Field;
using testing::IsSupersetOf;
using testing::Not;

class OpenclNarrowWeights : public OnOpencl {
 protected:
  /// With 4 bits in blocks of 32, a bias and a residual.
  Case four_bit_product(Dims input, int64_t columns) {
    const int64_t blocks = (input.back() + 31) / 32;
    Case test{BlockMatMul{{1, 32, 4}},
              {r.floats(input), r.tensor({DType::u8, {columns, 16 * blocks}}),
               r.tensor({DType::f16, {columns, blocks}}),
               r.tensor({DType::u8, {columns, (blocks + 1) / 2}}), r.floats({columns})},
              3e-6,
              1};
    input[input.size() - 1] = columns;
    test.inputs.push_back(r.floats(input));
    test.fusion.residual = true;
    return test;
  }

  Case dynamic_product(int64_t rows, int64_t depth, int64_t columns) {
    return {.op = BlockMatMul{{0, depth, 8}, BlockMatMul::Input::dynamic},
            .inputs = {r.floats({rows, depth}), r.tensor({DType::i8, {depth, columns}}),
                       r.floats({1, columns}), r.tensor({DType::i8, {1, columns}})},
            .tolerance = 3e-7,
            .first_constant = 1,
            .opencl_variants = SIZE_MAX};
  }

  Random r{0};
};

TEST_F(OpenclNarrowWeights, InputsOfAnyRankAndDepthAgreeWithTheReference) {
  for (const Dims& input : {Dims{2600}, Dims{2, 3, 2084}, Dims{5, 77}}) {
    Case test = four_bit_product(input, 37);
    test.order = all_axes(input.size());
    test.opencl_variants = 2;
    EXPECT_THAT(check(r, test), IsSupersetOf({"opencl unpack_rows", "opencl unpack_gemm"}));
  }
}

TEST_F(OpenclNarrowWeights, ASmallDeviceExpandsThemInSlabs) {
  const ScopedVariable limits("TILEWISE_OPENCL_LIMITS", "allocation=40000,work_group=8");
  EXPECT_THAT(check(r, four_bit_product({9, 300}, 37)), Not(Contains("opencl unpack_gemm")));
  EXPECT_THAT(check(r, four_bit_product({9, 70}, 2 * 32 + 5)), Contains("opencl unpack_gemm"));
}

TEST_F(OpenclNarrowWeights, ADynamicInputOfAnySizeHasOneRange) {
  for (const int64_t rows : {1, 11, 70}) {
    Case test = dynamic_product(rows, 203, 21);
    test.inputs[0].data<float>()[rows * 203 - 1] = 3;
    EXPECT_THAT(check(r, test), Contains("opencl dynamic_rows"));
    test.inputs[0].data<float>()[rows * 100] = -INFINITY;
    check(r, test);
  }
}

TEST_F(OpenclNarrowWeights, PlansForFewAndManyRowsShareOneNarrowCopy) {
  const Case test = four_bit_product({1, 512}, 256);
  Graph graph;
  std::vector inputs{graph.input("x", DType::f32, {"rows", 512})};
  int64_t file_bytes = 0;
  for (size_t i = 1; i < 4; ++i) {
    inputs.push_back(graph.constant(test.inputs[i]));
    file_bytes += bytes_of(test.inputs[i].info());
  }
  graph.output("y", graph.add(test.op, inputs));
  const Model model(graph, {"opencl"});
  for (const auto& [rows, algorithm] : {std::pair{1, "unpack_rows"}, {4096, "unpack_gemm"}}) {
    const PlanReport plan = model.plan({{"x", Tensor({.shape = {rows, 512}})}});
    EXPECT_THAT(plan.steps, Each(Field(&StepReport::algorithm, testing::StartsWith(algorithm))));
    EXPECT_THAT(plan.packed_bytes,
                testing::AllOf(testing::Ge(file_bytes), testing::Le(file_bytes * 13 / 10)));
  }
}

}  // namespace
}  // namespace tilewise::test
