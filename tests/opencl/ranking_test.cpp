// The OpenCL kernels that sort: TopIndices, NonMaxSuppression, NonZero and ScatterElements.
#include <cfloat>

#include "core/element.h"
#include "harness/differential.h"
#include "harness/environment.h"
#include "opencl/awkward_values.h"

namespace tilewise::test {
namespace {

using testing::Contains;
using testing::IsSupersetOf;

using OpenclRanking = OnOpencl;

/// In turn: the device's own, and one on which a few hundred elements take several passes.
const char* limits_for(int seed) { return seed % 2 == 0 ? "" : "work_group=16,local_memory=1024"; }

DType number_type(Random& r) {
  const DType type = r.type();
  return type == DType::boolean ? DType::bf16 : type;
}

TEST_F(OpenclRanking, TheBestComeFirstAndEqualsInOrderWhereverNanRanks) {
  sweep(140, [](Random& r, int seed) {
    const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", limits_for(seed));
    const bool is_long = seed % 5 == 0;
    const Dims shape = is_long ? Dims{2, r.pick<int64_t>({512, 513, 1024, 1025, 4097, 8200})}
                               : r.shape(1 + r.axis(3));
    const int axis = is_long ? 1 : r.axis(shape.size());
    const int64_t count = r.pick<int64_t>({1, 2, r.between(1, shape[axis]), shape[axis]});
    const TopIndices op{axis, std::min(count, shape[axis]), r.one_in(2), r.one_in(2)};
    const DType type = number_type(r);
    const Tensor x = r.one_in(3) ? r.tensor({type, shape}) : awkward_tensor(r, type, shape);
    EXPECT_THAT(check(r, {op, {x}}), Contains(op.count == 1 ? "opencl fold" : "opencl sort"));
  });
}

TEST_F(OpenclRanking, BoxesAreKeptAcrossBatchesAndRounds) {
  sweep(24, [](Random& r, int seed) {
    const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", limits_for(seed));
    const int64_t count = seed % 2 == 0 ? r.between(513, 1100) : r.between(33, 200);
    // Small boxes on a grid, so that many are kept, and chains of overlaps are long.
    std::vector<float> corners;
    for (int64_t box = 0; box < 2 * count; ++box) {
      const int64_t y = r.between(0, 20);
      const int64_t x = r.between(0, 20);
      for (const int64_t corner : {y, x, y + r.between(-4, 4), x + r.between(-4, 4)}) {
        corners.push_back(static_cast<float>(corner));
      }
    }
    const DType type = r.pick({DType::f32, DType::f32, DType::f16});
    const NonMaxSuppression op{r.pick<int64_t>({20, 200, INT64_MAX}), r.pick({0.0F, 0.25F, 0.5F}),
                               r.pick<std::optional<float>>({std::nullopt, -3.0F, 1.0F})};
    const Case test{op,
                    {compute(Cast{type}, {Tensor::from({2, count, 4}, corners)}),
                     awkward_tensor(r, type, {2, r.between(1, 2), count})}};
    EXPECT_THAT(check(r, test), IsSupersetOf({"opencl suppress", "opencl suppress_in_rounds"}));
  });
}

TEST_F(OpenclRanking, NonZeroElementsAreListedAcrossSpans) {
  sweep(12, [](Random& r, int seed) {
    const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", limits_for(seed));
    const Dims shape{r.between(1, 3), r.pick<int64_t>({4096, 4097, r.between(4000, 9000)})};
    const Tensor x = awkward_tensor(r, r.type(), shape);
    EXPECT_THAT(check(r, {CountNonZero{}, {x}}), Contains("opencl non_zero"));
    EXPECT_THAT(check(r, {NonZeroIndices{r.pick({shape[1] / 2, x.info().elements()})}, {x}}),
                Contains("opencl non_zero"));
  });
}

TEST_F(OpenclRanking, RepeatedUpdatesAreJoinedInOrderAndRoundedEachTime) {
  using enum Binary::Function;
  sweep(150, [](Random& r, int seed) {
    const ScopedVariable capped("TILEWISE_OPENCL_LIMITS", limits_for(seed));
    const auto function = r.pick<std::optional<Binary::Function>>({{}, add, multiply, min, max});
    const DType type = function ? r.pick({DType::f32, DType::f16, DType::bf16, DType::i8,
                                          DType::u16, DType::i32, DType::u32, DType::i64})
                                : r.type();
    const Dims shape = r.shape(1 + r.axis(3));
    const int axis = r.axis(shape.size());
    Dims picks = shape;
    for (int64_t& size : picks) size = r.between(1, std::min<int64_t>(size, 5));
    picks[axis] = seed % 15 == 0 ? 1100 : r.pick<int64_t>({1, r.between(2, 9), r.between(10, 99)});
    const bool is_awkward = r.one_in(4);
    const Tensor updates = is_awkward ? awkward_tensor(r, type, picks) : r.tensor({type, picks});
    const Case test{
        .op = ScatterElements{axis, function},
        .inputs = {r.tensor({type, shape}), indices_below(r, shape[axis], picks), updates},
        // The values must be equal, but a driver need not keep the bits of a NaN that it computes.
        .tolerance = is_awkward && function && is_float(type) ? DBL_MIN : 0,
        .first_constant = r.pick<size_t>({1, 3})};
    EXPECT_THAT(check(r, test), Contains("opencl scatter"));
  });
}

TEST_F(OpenclRanking, AScatterTakesBroadcastIndicesOrNone) {
  Random r(0);
  for (const int64_t rows : {0, 1, 30}) {
    Graph graph;
    const Value indices =
        graph.add(Expand{{rows, 6}}, {graph.input("rows", DType::i32, {rows, 1})});
    graph.output("y", graph.add(ScatterElements{0, Binary::Function::add},
                                {graph.input("x", DType::f32, {7, 6}), indices,
                                 graph.input("updates", DType::f32, {rows, 6})}));
    const Inputs inputs{{"x", r.floats({7, 6})},
                        {"rows", compute(Cast{DType::i32}, {indices_below(r, 7, {rows, 1})})},
                        {"updates", r.floats({rows, 6})}};
    const Model model(graph, {"opencl"});
    EXPECT_TRUE(agrees(model.run(inputs)[0], Model(graph, {"cpu:reference"}).run(inputs)[0], 0));
    EXPECT_THAT(model.plan(inputs).steps,
                testing::Each(testing::Field(&StepReport::device, testing::Ne("cpu"))));
  }
}

}  // namespace
}  // namespace tilewise::test
