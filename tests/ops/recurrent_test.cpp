#include "ops/recurrent.h"

#include <cmath>

#include "harness/differential.h"
#include "harness/expect.h"

namespace tilewise::test {
namespace {

using Cell = Recurrent::Cell;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::IsSupersetOf;

constexpr Cell all_cells[] = {Cell::rnn, Cell::gru, Cell::gru_reset_after, Cell::lstm,
                              Cell::coupled_lstm};

struct LayerSizes {
  int64_t time;
  int64_t batch;
  int64_t directions;
  int64_t hidden;
};

Case random_layer(Random& r, Cell cell, const LayerSizes& sizes) {
  const auto [time, batch, directions, hidden] = sizes;
  Recurrent op{.cell = cell, .reverse = r.one_in(2)};
  if (r.one_in(3)) op.gate = {Unary::Function::hard_sigmoid, 0.2, 0.5};
  if (r.one_in(3)) op.candidate = r.pick<Unary>({Clip(-0.5, 1), {Unary::Function::softsign}});
  if (r.one_in(3)) op.output = Relu{};
  if (r.one_in(3)) op.clip = 0.75F;

  // Larger weights would amplify rounding from one step to the next.
  const int64_t width = gate_count(cell) * hidden;
  const Tensor scale = Tensor::from<float>({}, {1 / std::sqrt(static_cast<float>(hidden))});
  Case test{.op = op,
            .inputs = {r.floats({time, batch, directions, width}),
                       compute(Binary{Binary::Function::multiply},
                               {r.floats({directions, width, hidden}), scale}),
                       r.floats({state_count(cell), batch, directions, hidden})},
            .tolerance = 4e-6,
            .first_constant = r.pick<size_t>({1, SIZE_MAX})};
  if (is_lstm(cell) && r.one_in(2)) test.inputs.push_back(r.floats({directions, 3 * hidden}));
  if (cell == Cell::gru_reset_after && r.one_in(2))
    test.inputs.push_back(r.floats({directions, hidden}));
  if (r.one_in(2)) return test;
  std::vector<int32_t> lengths(batch);
  for (int32_t& length : lengths) length = static_cast<int32_t>(r.between(0, time));
  test.inputs.push_back(Tensor::from({batch}, lengths));
  return test;
}

TEST(Recurrent, EveryCellAgreesWithTheReference) {
  sweep(140, [](Random& r, int seed) {
    const int64_t batch = seed % 20 == 14 ? 50 : std::max<int64_t>(r.between(-2, 7), 1);
    const LayerSizes sizes{r.between(1, 5), batch, r.between(1, 2), 1 + seed % 70};
    Case test = random_layer(r, all_cells[seed % std::size(all_cells)], sizes);
    test.opencl_variants = seed % 3 == 0 ? 2 : 0;
    const Algorithms algorithms = check(r, test);
    EXPECT_THAT(algorithms, ran("recurrent", false));
    if (!tests_opencl() || test.opencl_variants == 0) return;
    EXPECT_THAT(algorithms, IsSupersetOf({"opencl persistent", "opencl stepwise"}));
  });
}

TEST(Recurrent, EveryCellAgreesWithTheReferenceInBfloats) {
  sweep(40, [](Random& r, int seed) {
    const bool is_wide = seed % 13 == 0;  // so that threads share the units
    const LayerSizes sizes{3, is_wide ? 1 : r.pick({1, 2, 17, 50}), is_wide ? 1 : r.between(1, 2),
                           is_wide ? 320 : 7 + seed};
    Case test = random_layer(r, all_cells[seed % std::size(all_cells)], sizes);
    test.inputs[0] = compute(Cast{DType::f32}, {compute(Cast{DType::bf16}, {test.inputs[0]})});
    test.first_constant = 1;
    test.tolerance = 0x1p-7;  // The reference does not round the hidden states.
    test.precision = Precision::bf16;
    EXPECT_THAT(check(r, test), testing::Contains("bf16_amx_recurrent"));
  });
}

TEST(Recurrent, ThreadsShareTheUnitsOfAWideLayer) {
  Random r(0);
  for (const Cell cell : {Cell::gru, Cell::lstm}) check(r, random_layer(r, cell, {3, 1, 1, 320}));
}

TEST(Recurrent, AStateMayBeWiderThanAWorkGroupHoldsAtOnce) {
  Random r(2);
  Case test = random_layer(r, Cell::rnn, {2, 2, 1, 1030});
  test.opencl_variants = 2;
  check(r, test);
}

TEST(Recurrent, ALongSequenceTakesSeveralLaunches) {
  Random r(1);
  check(r, random_layer(r, Cell::gru, {600, 1, 2, 2}));
}

TEST(Recurrent, ARelusLayerAddsUpEachSequenceFromEitherEnd) {
  const Recurrent op{.cell = Cell::rnn, .candidate = Relu{}};
  const Tensor y =
      compute(op,
              {Tensor::from<float>({3, 1, 2, 1}, {1, 1, 2, 2, 9, 9}),
               Tensor::from<float>({2, 1, 1}, {1, 10}), Tensor::from<float>({1, 1, 2, 1}, {0, 1}),
               Tensor::from<int32_t>({1}, {2})},
              "cpu:reference");
  EXPECT_THAT(y.to_vector<float>(), ElementsAre(1, 121, 3, 12, 0, 0, 3, 121));
}

TEST(Recurrent, AnLstmWithOpenGatesAddsItsCandidateToItsCell) {
  const Tensor y = compute(
      Recurrent{},
      {Tensor::from<float>({1, 1, 1, 4}, {99, 0, 99, 1}),
       Tensor::from<float>({1, 4, 1}, {0, 0, 0, 1}), Tensor::from<float>({2, 1, 1, 1}, {-0.5, 2})},
      "cpu:reference");
  const float cell = 2 + std::tanh(0.5F);
  const auto hidden = FloatNear(std::tanh(cell) / 2, 1e-6F);
  EXPECT_THAT(y.to_vector<float>(), ElementsAre(hidden, hidden, FloatNear(cell, 1e-6F)));
}

TEST(Recurrent, ALengthOutOfRangeFailsTheRun) {
  Random r(0);
  for (const std::string& device : all_devices()) {
    for (const int32_t length : {-1, 4}) {
      const std::vector inputs{r.floats({3, 2, 1, 2}), r.floats({1, 2, 2}), r.floats({1, 2, 1, 2}),
                               Tensor::from<int32_t>({2}, {3, length})};
      EXPECT_THAT([&] { compute(Recurrent{Cell::rnn}, inputs, device); },
                  fails_with("the length " + std::to_string(length) + ", but there are 3"));
    }
  }
}

TEST(Recurrent, ShapesThatDoNotMatchAreRefused) {
  const auto refusal = [](Cell cell, const std::vector<Dims>& shapes) {
    std::vector<TensorInfo> infos;
    for (const Dims& shape : shapes) infos.push_back({.shape = shape});
    return validate(Recurrent{cell}, infos).error;
  };
  EXPECT_THAT(refusal(Cell::gru, {{5, 1, 1, 8}, {1, 8, 2}, {1, 1, 1, 2}}), HasSubstr("[5,1,1,6]"));
  EXPECT_THAT(refusal(Cell::lstm, {{5, 1, 1, 8}, {1, 8, 2}, {1, 1, 1, 2}}), HasSubstr("states"));
  EXPECT_THAT(refusal(Cell::rnn, {{5, 1, 3, 2}, {3, 2, 2}, {1, 1, 3, 2}}), HasSubstr("directions"));
  EXPECT_THAT(refusal(Cell::rnn, {{5, 1, 1, 2}, {1, 2, 2}, {1, 1, 1, 2}, {1, 2}}),
              HasSubstr("neither peepholes"));
}

}  // namespace
}  // namespace tilewise::test
