#include <cmath>

#include "harness/differential.h"
#include "harness/expect.h"

namespace tilewise::test {
namespace {

using Guard = Attention::Guard;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;

struct HeadSizes {
  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t width;
};

Tensor random_mask(Random& r, Dims shape) {
  for (int64_t& size : shape) size = r.one_in(3) ? 1 : size;
  if (r.one_in(3)) shape.erase(0);
  const bool is_bool = r.one_in(2);
  Tensor mask = r.tensor({is_bool ? DType::boolean : DType::f32, shape});
  // Long runs hide whole blocks of keys, and whole rows.
  const float hidden = r.pick({-INFINITY, -3.4028235e38F});
  const int64_t run = r.pick({1, 7, 200});
  bool hides = false;
  for (int64_t i = 0; i < mask.info().elements(); ++i) {
    if (i % run == 0) hides = r.one_in(3);
    if (is_bool) mask.data<bool>()[i] = !hides;
    if (!is_bool && hides) mask.data<float>()[i] = hidden;
  }
  return mask;
}

Case random_attention(Random& r, const HeadSizes& sizes) {
  Dims q;
  Dims k;
  for (int64_t axes = r.pick({0, 1, 2, 2, 2, 3}); axes > 0; --axes) {
    k.push_back(r.between(1, 2));
    q.push_back(k.back() * (axes == 1 ? r.between(1, 3) : r.pick({1, 1, 1, 2})));
  }
  const auto with = [](Dims shape, int64_t rows, int64_t columns) {
    shape.push_back(rows);
    shape.push_back(columns);
    return shape;
  };
  Attention op{.guard = r.pick({Guard::none, Guard::masked_rows, Guard::nan_rows})};
  if (r.one_in(2)) op.scale = 0.75F;
  if (r.one_in(4)) op.soft_cap = 1.5F;
  if (r.one_in(2)) op.keys_after = r.pick<int64_t>({0, 0, 3, INT64_MAX});
  if (r.one_in(3)) op.keys_before = r.between(0, sizes.keys);
  if (r.one_in(3)) op.first_position = r.between(-2, sizes.keys);
  Case test{.op = op,
            .inputs = {r.floats(with(q, sizes.queries, sizes.depth)),
                       r.floats(with(k, sizes.keys, sizes.depth)),
                       r.floats(with(k, sizes.keys, sizes.width))},
            .tolerance = 3e-6};
  const Cast cache_type{r.pick({DType::f32, DType::f32, DType::f32, DType::f16, DType::bf16})};
  for (const size_t input : {1, 2}) test.inputs[input] = compute(cache_type, {test.inputs[input]});
  if (r.one_in(2)) test.inputs.push_back(random_mask(r, with(q, sizes.queries, sizes.keys)));
  if (q.empty() || !r.one_in(3)) return test;
  std::vector<int64_t> counts(q[0]);
  for (int64_t& count : counts) count = r.between(-1, sizes.keys + 1);
  const Tensor wide = Tensor::from({q[0]}, counts);
  test.inputs.push_back(r.one_in(2) ? wide : compute(Cast{DType::i32}, {wide}));
  return test;
}

TEST(Attention, EveryFormAgreesWithTheReference) {
  sweep(140, [](Random& r, int seed) {
    const HeadSizes sizes{1 + seed % 70, r.between(1, seed % 5 == 0 ? 130 : 30), r.between(1, 20),
                          r.between(1, 20)};
    Case test = random_attention(r, sizes);
    test.opencl_variants = seed % 4 == 0 ? 1 : 0;
    EXPECT_THAT(check(r, test), IsSupersetOf({"dot", "tiled"}));
  });
}

/// The weights of the values are rounded too, each by up to 2^-9.
constexpr double bfloat_tolerance = 0x1p-7;

TEST(Attention, EveryFormAgreesWithTheReferenceInBfloats) {
  sweep(50, [](Random& r, int seed) {
    const HeadSizes sizes{seed % 10 == 0 ? 100 : 1 + seed, r.between(1, seed % 7 == 0 ? 500 : 70),
                          r.between(1, 40), r.between(1, 40)};
    Case test = random_attention(r, sizes);
    std::get<Attention>(test.op).scale = 0.25F;  // which leaves a rounded query as it is
    test.tolerance = bfloat_tolerance;
    test.precision = Precision::bf16;
    EXPECT_THAT(check(r, test), testing::Contains("bf16_amx_tiled"));
  });
}

TEST(Attention, FewQueriesShareOutManyKeys) {
  sweep(21, [](Random& r, int seed) {
    const int64_t size = r.pick({8, 64, 67, 80});
    check(r, random_attention(r, {1 + seed % 2, r.between(250, 600), size, size}));
  });
}

TEST(Attention, ATaskMayHaveSeveralPanelsOfQueries) {
  sweep(7, [](Random& r, int) { check(r, random_attention(r, {r.between(130, 300), 70, 4, 7})); });
}

TEST(Attention, KeysOutsideTheWindowOrTheCountHaveNoEffect) {
  Random r(0);
  for (const float poison : {NAN, INFINITY}) {
    const Tensor q = r.floats({1, 40, 8});
    const Tensor k = r.floats({1, 50, 8});
    const Tensor v = r.floats({1, 50, 8});
    for (const int64_t key : {0, 45, 49}) v.data<float>()[key * 8 + 3] = poison;
    for (const int64_t key : {0, 49}) k.data<float>()[key * 8 + 3] = poison;
    const Attention op{.keys_before = 5, .keys_after = 0};
    const std::vector inputs{q, k, v, Tensor::from<int32_t>({1}, {47})};
    check(r, {.op = op, .inputs = inputs, .tolerance = 3e-6});
    check(
        r,
        {.op = op, .inputs = inputs, .tolerance = bfloat_tolerance, .precision = Precision::bf16});
    const std::vector<float> before = compute(op, inputs).slice(1, 0, 38).to_vector<float>();
    EXPECT_THAT(before, Each(testing::FloatNear(0, 1)));
  }
}

TEST(Attention, AMaskedKeyMayHoldAnything) {
  Random r(0);
  const Tensor k = r.floats({3, 8});
  k.data<float>()[8] = NAN;
  for (const Tensor& mask :
       {Tensor::from<bool>({3}, {true, false, true}), Tensor::from<float>({3}, {0, -3e38F, 0})}) {
    const std::vector inputs{r.floats({20, 8}), k, r.floats({3, 8}), mask};
    check(r, {.op = Attention{}, .inputs = inputs, .tolerance = 3e-6});
    EXPECT_THAT(compute(Attention{}, inputs).to_vector<float>(), Each(testing::FloatNear(0, 1)));
  }
}

TEST(Attention, TheGuardSaysWhichQueriesGiveZeros) {
  const Tensor q = Tensor::from<float>({3, 1}, {1, 1, NAN});
  const Tensor kv = Tensor::from<float>({2, 1}, {2, 2});
  const Tensor mask = Tensor::from<bool>({3, 1}, {true, false, true});
  const auto is_nan = testing::IsNan();
  for (const std::string& device : all_devices()) {
    const auto attend = [&](Guard guard) {
      return compute(Attention{.guard = guard}, {q, kv, kv, mask}, device).to_vector<float>();
    };
    EXPECT_THAT(attend(Guard::none), ElementsAre(2, is_nan, is_nan));
    EXPECT_THAT(attend(Guard::masked_rows), ElementsAre(2, 0, is_nan));
    EXPECT_THAT(attend(Guard::nan_rows), ElementsAre(2, 0, 0));
  }
}

TEST(Attention, CausalQueriesEndAtTheLastKey) {
  const Tensor zeros = Tensor::from<float>({3, 1}, {0, 0, 0});
  const std::vector inputs{zeros.slice(0, 0, 2), zeros, Tensor::from<float>({3, 1}, {2, 4, 9})};
  const auto attend = [&](const Attention& op) {
    return compute(op, inputs, "cpu:reference").to_vector<float>();
  };
  EXPECT_THAT(attend({.keys_after = 0}), ElementsAre(3, 5));
  EXPECT_THAT(attend({.keys_after = 0, .first_position = 0}), ElementsAre(2, 3));
  EXPECT_THAT(attend({.keys_before = 1, .keys_after = 0}), ElementsAre(3, 6.5));
}

TEST(Attention, ScratchDoesNotGrowWithTheScores) {
  for (const std::string& name : all_devices()) {
    const TensorInfo heads{.shape = {1, 2, 16000, 64}};
    const Kernel kernel = Device::open({name, 1}).configure(Attention{}, {heads, heads, heads});
    EXPECT_LE(kernel.workspace_size(), 4 * bytes_of(heads)) << name;
  }
}

TEST(Attention, ShapesThatDoNotMatchAreRefused) {
  const auto refusal = [](const std::vector<Dims>& shapes) {
    std::vector<TensorInfo> infos;
    for (const Dims& shape : shapes) infos.push_back({.shape = shape});
    return validate(Attention{}, infos).error;
  };
  EXPECT_THAT(refusal({{3, 5, 8}, {2, 7, 8}, {2, 7, 8}}), HasSubstr("do not suit the queries"));
  EXPECT_THAT(refusal({{4, 5, 8}, {2, 7, 8}, {2, 6, 8}}), HasSubstr("do not suit the keys"));
  EXPECT_THAT(refusal({{4, 5, 8}, {2, 7, 8}, {2, 7, 8}, {2, 1, 1}}), HasSubstr("broadcast"));
  EXPECT_THAT(refusal({{8}, {8}, {8}}), HasSubstr("[...,Q,D]"));
}

TEST(RotaryEmbedding, EveryFormAgreesWithTheReference) {
  sweep(140, [](Random& r, int seed) {
    const int64_t size = 2 * (1 + seed % 35);
    const bool is_partial = r.one_in(3);
    const Dims x{r.between(1, 2), r.between(1, 3), r.between(1, 3), size + (is_partial ? 3 : 0)};
    Dims table{r.one_in(2) ? 1 : x[0], 1, x[2], r.pick({size, size / 2})};
    if (r.one_in(3)) table = {x[2], table.back()};
    const Case test{.op = RotaryEmbedding{is_partial ? size : 0, r.one_in(2)},
                    .inputs = {r.floats(x), r.floats(table), r.floats(table)},
                    .tolerance = 3e-7};
    EXPECT_THAT(check(r, test), ran("rows", false));
  });
}

TEST(RotaryEmbedding, TurnsHalvesOrNeighbors) {
  const std::vector inputs{Tensor::from<float>({5}, {1, 2, 3, 4, 5}),
                           Tensor::from<float>({2}, {0, 1}), Tensor::from<float>({2}, {1, 0})};
  const auto turned = [&](bool interleaved) {
    return compute(RotaryEmbedding{4, interleaved}, inputs, "cpu:reference").to_vector<float>();
  };
  EXPECT_THAT(turned(false), ElementsAre(-3, 2, 1, 4, 5));
  EXPECT_THAT(turned(true), ElementsAre(-2, 1, 3, 4, 5));
}

TEST(RmsNorm, AgreesWithTheReferenceAndSubtractsNoMean) {
  sweep(70, [](Random& r, int seed) {
    const Dims shape{r.between(1, 3), 1 + seed};
    check(r, {LayerNorm{.rms = true}, {r.positive_floats(shape), r.floats({shape[1]})}, 1e-6});
  });
  const Tensor y = compute(LayerNorm{.epsilon = 0, .rms = true},
                           {Tensor::from<float>({2}, {1, 7}), Tensor::from<float>({2}, {5, 10})});
  EXPECT_THAT(y.to_vector<float>(), ElementsAre(testing::FloatEq(1), testing::FloatEq(14)));
}

TEST(GatedActivation, AgreesWithTheReference) {
  sweep(70, [](Random& r, int seed) {
    const Dims shape{r.between(1, 3), 1 + seed};
    const Case test{GatedActivation{r.activation()}, {r.floats(shape), r.floats(shape)}, 1e-6};
    EXPECT_THAT(check(r, test), ran("rows", false));
  });
}

}  // namespace
}  // namespace tilewise::test
