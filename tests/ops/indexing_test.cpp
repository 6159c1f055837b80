// The operators that take indices, and those that give them.
#include <cmath>
#include <cstring>

#include "harness/differential.h"
#include "harness/expect.h"
#include "reference/numbers.h"

namespace tilewise::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tensor indices_into(Random& r, int64_t size, const Dims& shape) {
  std::vector<int64_t> values(TensorInfo{.shape = shape}.elements());
  for (int64_t& value : values) value = r.between(-size, size - 1);
  return compute(Cast{r.pick({DType::i32, DType::i64})}, {Tensor::from(shape, values)});
}

TEST(Gather, AnyAxisAndTypeAgreeWithTheReference) {
  sweep(100, [](Random& r, int seed) {
    const Dims shape = seed % 21 == 0 ? Dims{3, 5000} : r.shape(1 + r.axis(3));
    const int axis = r.axis(shape.size());
    const Dims picks = seed % 21 == 0 ? Dims{4} : r.shape(r.axis(3), 2);
    const Case test{.op = Gather{axis},
                    .inputs = {r.tensor({r.type(), shape}), indices_into(r, shape[axis], picks)},
                    .first_constant = r.pick<size_t>({0, 1, 2}),
                    .opencl_variants = 0};
    EXPECT_THAT(check(r, test), ran("gather", false));
  });
}

TEST(Gather, ReadsAnUnalignedTableWhereItLies) {
  alignas(4) std::byte bytes[1 + 2 * sizeof(float)]{};
  const Tensor table = Tensor::borrow({.shape = {2, 1}}, bytes + 1);
  const Tensor row = Tensor::from<int64_t>({}, {0});
  const Kernel kernel = Device::open("cpu").configure(Gather{}, {table, row.info()});
  const float written_later = 7;  // which a copy of the table would miss
  std::memcpy(bytes + 1, &written_later, sizeof(float));
  EXPECT_THAT(kernel.run({row})[0].to_vector<float>(), ElementsAre(7));
}

/// A shape for the indices of GatherElements or ScatterElements. It may make them repeat.
Dims picks_from(Random& r, const Dims& shape, int axis) {
  Dims picks = shape;
  for (int64_t& size : picks) size = r.one_in(3) ? r.between(1, size) : size;
  picks[axis] = r.between(1, shape[axis] + 2);
  return picks;
}

TEST(GatherElements, AnyAxisAndTypeAgreeWithTheReference) {
  sweep(80, [](Random& r, int seed) {
    const Dims shape = seed % 21 == 0 ? Dims{150, 150} : r.shape(1 + r.axis(4));
    const int axis = r.axis(shape.size());
    const Dims picks = picks_from(r, shape, axis);
    const Case test{.op = GatherElements{axis},
                    .inputs = {r.tensor({r.type(), shape}), indices_into(r, shape[axis], picks)},
                    .opencl_variants = 0};
    EXPECT_THAT(check(r, test), ran("gather", false));
  });
}

TEST(GatherElements, NamesTheFirstIndexOutOfRange) {
  const Tensor x = Tensor::from<float>({3}, {1, 2, 3});
  const Tensor indices = Tensor::from<int64_t>({3}, {-3, INT64_MIN, 3});
  for (const std::string& device : cpu_variants()) {
    const auto gather = [&] { compute(GatherElements{}, {x, indices}, device); };
    EXPECT_THAT(gather, fails_with("the index -9223372036854775808 is out of range"));
  }
  EXPECT_THAT(validate(GatherElements{}, {{.shape = {2, 2}}, {DType::i32, {2, 3}}}).error,
              HasSubstr("along axis 0 only"));
}

TEST(ScatterElements, AnyAxisAndTypeAgreeWithTheReference) {
  sweep(140, [](Random& r, int seed) {
    const Dims shape = seed % 23 == 0 ? Dims{200, 200} : r.shape(1 + r.axis(4));
    const int axis = r.axis(shape.size());
    const Dims picks = picks_from(r, shape, axis);
    const DType type = r.type();
    ScatterElements op{axis};
    using enum Binary::Function;
    if (type != DType::boolean && type != DType::f16 && r.one_in(2))
      op.combine = r.pick({add, multiply, min, max});
    const Case test{.op = op,
                    .inputs = {r.tensor({type, shape}), indices_into(r, shape[axis], picks),
                               r.tensor({type, picks})},
                    .opencl_variants = 0};
    EXPECT_THAT(check(r, test), ran("scatter", false));
  });
}

TEST(ScatterElements, WholeRowsAtOneIndexAgreeWithTheReference) {
  sweep(40, [](Random& r, int seed) {
    const DType type = r.pick({DType::u8, DType::i32, DType::i64, DType::f32});
    const Dims picks{seed % 10 == 0 ? 700 : r.between(1, 9), 1 + 2 * seed};
    const std::vector inputs{r.tensor({type, {5, picks[1]}}),
                             reference::broadcast_view(indices_into(r, 5, {picks[0], 1}), picks),
                             r.tensor({type, picks})};
    ScatterElements op;
    if (!r.one_in(4)) op.combine = r.pick({Binary::Function::add, Binary::Function::max});
    for (const std::string& device : cpu_variants())
      EXPECT_TRUE(agrees(compute(op, inputs, device), compute(op, inputs, "cpu:reference"), 0))
          << device;
  });
}

TEST(ScatterElements, RepeatedIndicesAreCombinedInOrder) {
  const std::vector inputs{Tensor::from<int16_t>({1, 3}, {1, 2, 3}),
                           Tensor::from<int32_t>({1, 3}, {2, 0, -1}),
                           Tensor::from<int16_t>({1, 3}, {10, -4, 5})};
  const auto scattered = [&](std::optional<Binary::Function> combine) {
    return compute(ScatterElements{1, combine}, inputs).to_vector<int16_t>();
  };
  EXPECT_THAT(scattered({}), ElementsAre(-4, 2, 5));
  EXPECT_THAT(scattered(Binary::Function::add), ElementsAre(-3, 2, 18));
  EXPECT_THAT(scattered(Binary::Function::multiply), ElementsAre(-4, 2, 150));
  EXPECT_THAT(scattered(Binary::Function::max), ElementsAre(1, 2, 10));
  const auto by_comparison = [&] { compute(ScatterElements{-1, Binary::Function::less}, inputs); };
  EXPECT_THAT(by_comparison, fails_with("add, multiply, min or max"));
}

TEST(TopIndices, AnyAxisAndCountAgreeWithTheReference) {
  sweep(120, [](Random& r, int seed) {
    const Dims shape = seed % 7 == 0 ? Dims{r.between(2, 20), 300} : r.shape(1 + r.axis(4));
    const int axis = r.axis(shape.size());
    const int64_t count = r.one_in(2) ? 1 : r.between(1, r.one_in(2) ? shape[axis] : 5);
    std::vector<float> values = r.floats(shape).to_vector<float>();
    for (float& value : values) value = std::round(value * 20);  // so that some are equal
    for (const float special : {NAN, NAN, INFINITY, -INFINITY}) {
      values[r.between(0, std::ssize(values) - 1)] = special;
    }
    const TopIndices op{axis, std::min(count, shape[axis]), r.one_in(2), r.one_in(2)};
    const Case test{.op = op, .inputs = {Tensor::from(shape, values)}, .opencl_variants = 0};
    EXPECT_THAT(check(r, test), ran("select", false));
  });
}

TEST(TopIndices, EveryTypeAgreesWithTheReferenceAtTheEndsOfItsRange) {
  sweep(160, [](Random& r, int seed) {
    const Dims shape = seed % 8 == 0 ? Dims{r.between(2, 9), 1100} : r.shape(1 + r.axis(3), 9);
    const int axis = r.axis(shape.size());
    std::vector<double> values(TensorInfo{.shape = shape}.elements());
    for (double& value : values) value = r.pick<double>({-1e30, -3, -0.0, 0, 2, 100, 1e30});
    const DType type = r.type();
    if (type == DType::boolean || type == DType::f16) return;
    const Tensor x =
        r.one_in(2) ? r.tensor({type, shape}) : compute(Cast{type}, {Tensor::from(shape, values)});
    const TopIndices op{axis, r.between(1, std::min<int64_t>(shape[axis], 10)), r.one_in(2)};
    EXPECT_THAT(check(r, {.op = op, .inputs = {x}, .opencl_variants = 0}), ran("select", false));
  });
}

TEST(TopIndices, NanIsTheLargestAndTiesGoToTheEarlier) {
  const Tensor x = Tensor::from<double>({5}, {2, 5, NAN, 2, 5});
  EXPECT_THAT(compute(TopIndices{0, 4}, {x}).to_vector<int64_t>(), ElementsAre(2, 1, 4, 0));
  EXPECT_THAT(compute(TopIndices{0, 4, false}, {x}).to_vector<int64_t>(), ElementsAre(0, 3, 1, 4));
  EXPECT_THAT(compute(TopIndices{0, 4, false, true}, {x}).to_vector<int64_t>(),
              ElementsAre(2, 0, 3, 1));
  const Tensor close = Tensor::from<uint64_t>({2}, {UINT64_MAX - 1, UINT64_MAX});
  EXPECT_THAT(compute(TopIndices{}, {close}).to_vector<int64_t>(), ElementsAre(1));
  EXPECT_THAT(validate(TopIndices{0, 6}, {x.info()}).error, HasSubstr("cannot take 6 of the 5"));
}

TEST(NonMaxSuppression, DropsWhatOverlapsABetterBoxWhicheverCornersAreGiven) {
  // The second box is the first's upper half, from its other two corners.
  const std::vector inputs{Tensor::from<float>({1, 3, 4}, {0, 0, 2, 2, 1, 0, 0, 2, 5, 5, 6, 6}),
                           Tensor::from<float>({1, 2, 3}, {3, 2, 1, 1, 2, 3})};
  const auto kept = [&](const NonMaxSuppression& op) {
    return compute(op, inputs).to_vector<int64_t>();
  };
  EXPECT_THAT(kept({.overlap = 0.4F}), ElementsAre(0, 2, -1, 2, 1, -1));
  EXPECT_THAT(kept({.overlap = 0.5F}), ElementsAre(0, 1, 2, 2, 1, 0));
  EXPECT_THAT(kept({.most = 2, .score = 2}), ElementsAre(0, -1, 2, -1));
}

TEST(NonMaxSuppression, AnyNumberOfBoxesAgreesWithTheReference) {
  sweep(140, [](Random& r, int seed) {
    const int64_t count = seed % 14 == 0 ? 700 : 1 + seed;
    const int64_t images = r.between(1, 2);
    // On a coarse grid, scores tie and overlaps equal the threshold.
    const auto coarse = [&](const Dims& shape) {
      std::vector<float> values(TensorInfo{.shape = shape}.elements());
      for (float& value : values)
        value = r.one_in(200) ? r.pick({NAN, INFINITY, -INFINITY})
                              : static_cast<float>(r.between(-9, 9));
      return Tensor::from(shape, values);
    };
    const NonMaxSuppression op{r.pick<int64_t>({1, 5, INT64_MAX}),
                               r.pick({0.0F, 0.25F, 0.5F, 1.0F}),
                               r.pick<std::optional<float>>({std::nullopt, 2.0F})};
    const Case test{op, {coarse({images, count, 4}), coarse({images, r.between(1, 3), count})}};
    EXPECT_THAT(check(r, test), ran("suppress", false));
  });
}

TEST(NonZero, AnyTypeAndShareOfZerosAgreesWithTheReference) {
  sweep(140, [](Random& r, int /*seed*/) {
    const Dims shape = r.shape(1 + r.axis(4));
    const int64_t rarity = r.pick({1, 2, 100});
    std::vector<float> values(TensorInfo{.shape = shape}.elements());
    for (float& value : values)
      value = r.one_in(rarity) ? r.pick({1.0F, 64.0F, NAN}) : r.pick({0.0F, -0.0F});
    const Tensor x = compute(Cast{r.type()}, {Tensor::from(shape, values)});
    EXPECT_THAT(check(r, {CountNonZero{}, {x}}), ran("non_zero", false));
    EXPECT_THAT(check(r, {NonZeroIndices{r.between(1, x.info().elements() + 1)}, {x}}),
                ran("non_zero", false));
  });
}

TEST(NonZero, ListsIndicesInRowMajorOrderAndThenMinusOne) {
  const Tensor x = Tensor::from<float>({2, 2}, {0, NAN, 3, -0.0F});
  EXPECT_THAT(compute(CountNonZero{}, {x}).to_vector<int64_t>(), ElementsAre(2));
  EXPECT_THAT(compute(NonZeroIndices{3}, {x}).to_vector<int64_t>(),
              ElementsAre(0, 1, -1, 1, 0, -1));
}

}  // namespace
}  // namespace tilewise::test
