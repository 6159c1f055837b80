// Which tensors a model stores as float16 on OpenCL, and as bfloat16 on the CPU. Nothing here
// compiles a kernel.
#include <deque>

#include "core/strides.h"
#include "graph/passes/passes.h"
#include "harness/devices.h"
#include "harness/differential.h"
#include "harness/expect.h"
#include "harness/random.h"
#include "runtime/open_backend.h"

namespace tilewise::test {
namespace {

using testing::Each;
using testing::ElementsAre;

template <typename Base>
class WithProgram : public Base {
 protected:
  static constexpr DType f16 = DType::f16;
  static constexpr DType f32 = DType::f32;

  TensorId input(DType type, const Dims& shape = {4, 8}) {
    return program.inputs.emplace_back(program.add_tensor(dense({type, shape})));
  }

  TensorId constant(float value, const Dims& shape = {1}) {
    const std::vector<float> values(TensorInfo{.shape = shape}.elements(), value);
    return program.add_constant(Tensor::from(shape, values));
  }

  TensorId add(const Operator& op, const TensorIds& inputs) {
    std::vector<TensorInfo> infos;
    for (const TensorId id : inputs) infos.push_back(program[id].info);
    const TensorId output = program.add_tensor(dense(validate(op, infos).outputs.at(0)));
    program.steps.push_back({"", op, inputs, output});
    return output;
  }

  TensorId product(TensorId x, float weight = 0.5) {
    return add(MatMul{}, {x, constant(weight, {8, 8})});
  }

  void optimize_for(TensorId output, const Options& options = {"opencl", 1, Precision::f16}) {
    program.outputs.push_back(output);
    optimize(program, *open_backend(options), cache);
  }

  std::vector<DType> types(const TensorIds& ids) const {
    std::vector<DType> result;
    for (const TensorId id : ids) result.push_back(program[id].info.type);
    return result;
  }

  std::vector<DType> types_of_steps() const {
    TensorIds outputs;
    for (const Step& step : program.steps) outputs.push_back(step.output);
    return types(outputs);
  }

  Program program;
  WeightCache cache;
};

using StoreHalves = WithProgram<OnOpencl>;

class StoreBfloats : public WithProgram<testing::Test> {
 protected:
  static constexpr DType bf16 = DType::bf16;

  TensorId trained(const Dims& shape) {
    const TensorId id = program.add_constant(weights.emplace_back(random.floats(shape)));
    program[id].whole = &weights.back();
    return id;
  }

  TensorId layer(TensorId x) { return add(MatMul{}, {x, trained({64, 64})}); }

  void optimize_on_tiles(TensorId output, Precision precision = Precision::bf16) {
    program.outputs.push_back(output);
    optimize(program, *open_with_plain_tiles(1, precision), cache);
  }

  Random random{0};
  std::deque<Tensor> weights;
};

TEST_F(StoreBfloats, BetweenProductsAndThroughCopiesAndResiduals) {
  const TensorId first = add(Relu{}, {layer(input(f32, {4, 64}))});
  const TensorId sum = add(Binary{}, {layer(first), first});
  optimize_on_tiles(layer(add(Concat{0}, {sum, constant(2, {1, 64})})));
  EXPECT_THAT(types_of_steps(), ElementsAre(bf16, bf16, bf16, f32));
  EXPECT_THAT(types(program.steps[2].inputs), Each(bf16));
}

TEST_F(StoreBfloats, NotWhatASoftmaxOrAProductOfRoundWeightsReads) {
  const TensorId scores = layer(input(f32, {4, 64}));
  const TensorId counted = layer(add(Softmax{}, {scores}));
  optimize_on_tiles(add(MatMul{}, {counted, constant(1, {64, 64})}));
  EXPECT_THAT(types_of_steps(), Each(f32));
}

TEST_F(StoreBfloats, NotAComputedBias) {
  const TensorId bias = add(Reshape{{64}}, {layer(input(f32, {1, 64}))});
  optimize_on_tiles(add(MatMul{}, {input(f32, {4, 64}), trained({64, 64}), bias}));
  EXPECT_THAT(types_of_steps(), Each(f32));
}

TEST_F(StoreBfloats, NothingUnlessItIsAskedFor) {
  optimize_on_tiles(layer(layer(input(f32, {4, 64}))), Precision::f32);
  EXPECT_THAT(types_of_steps(), Each(f32));
}

TEST_F(StoreHalves, AllBetweenTheFirstProductAndTheLast) {
  const TensorId first = add(Relu{}, {product(input(f32))});
  const TensorId joined = add(Concat{0}, {first, constant(2, {1, 8})});
  const TensorId normal = add(LayerNorm{}, {joined, constant(1, {8})});
  optimize_for(add(Reduce{.axes = {0}}, {product(normal)}));
  EXPECT_THAT(types_of_steps(), ElementsAre(f16, f16, f16, f32, f32));
  EXPECT_THAT(types(program.steps[1].inputs), Each(f16));
}

TEST_F(StoreHalves, NotAMaskThatIsFusedIntoTheScores) {
  const TensorId mask = add(Binary{}, {input(f32), input(f32)});
  optimize_for(product(add(Softmax{}, {add(Binary{}, {product(input(f32)), mask})})));
  EXPECT_TRUE(program.steps.at(1).fusion.residual);
  EXPECT_EQ(program[mask].info.type, f32);
}

TEST_F(StoreHalves, NotAQuotientByAnyTinyConstant) {
  const TensorId divisors = program.add_constant(Tensor::from<float>({4, 1}, {1, 1, 1e-6F, 1}));
  const TensorId quotient = add(Binary{Binary::Function::divide}, {product(input(f32)), divisors});
  optimize_for(product(quotient));
  EXPECT_EQ(program[quotient].info.type, f32);
}

TEST_F(StoreHalves, NotAroundAKernelThatTakesFloat32Alone) {
  const TensorId projected = add(Reshape{{4, 1, 1, 8}}, {product(input(f32))});
  const TensorId states = add(Recurrent{Recurrent::Cell::rnn},
                              {projected, constant(0.5, {1, 8, 8}), constant(0, {1, 1, 1, 8})});
  optimize_for(product(product(states)));
  EXPECT_THAT(types({projected, states}), Each(f32));
}

TEST_F(StoreHalves, NothingUnlessItIsAskedFor) {
  optimize_for(product(product(input(f32))), {"opencl"});
  EXPECT_THAT(types_of_steps(), Each(f32));
}

TEST_F(StoreHalves, NothingOnTheCpuAroundRoundWeights) {
  optimize_for(product(product(input(f32))), {"cpu", 1, Precision::f16});
  EXPECT_THAT(types_of_steps(), Each(f32));
}

TEST_F(StoreHalves, OnlyWhatAMixedModelHasAsFloat16) {
  const TensorId wide = product(product(input(f32)));
  const TensorId weights = program.add_constant(Random(0).tensor({f16, {8, 8}}));
  const TensorId narrow = add(MatMul{}, {add(Cast{f16}, {wide}), weights});
  optimize_for(add(MatMul{}, {narrow, weights}), {"opencl"});
  // The Cast stays, and what would widen its result or narrow the last one becomes a view.
  EXPECT_THAT(types_of_steps(), ElementsAre(f32, f32, f16, f16, f16, f16, f16));
  EXPECT_EQ(program.steps[4].inputs[1], weights);
}

TEST_F(StoreHalves, NotTheScoresOfASoftmaxNorTheirMask) {
  const TensorId query = product(input(f32));
  const TensorId mask =
      add(Binary{Binary::Function::multiply}, {input(f32, {8}), constant(-1e30F)});
  const TensorId scores = add(Binary{}, {product(query), mask});
  const TensorId shares = add(Softmax{}, {scores});
  optimize_for(product(shares));
  EXPECT_THAT(types({query, mask, scores, shares}), ElementsAre(f16, f32, f32, f16));
}

TEST_F(StoreHalves, NotTheStatisticsOfANormalisationThatIsSpelledOut) {
  const TensorId x = product(input(f32));
  const TensorId squares = add(Binary{Binary::Function::multiply}, {x, x});
  const TensorId mean = add(Reduce{.axes = {1}, .keep_dims = true}, {squares});
  const TensorId root = add(Unary{Unary::Function::sqrt}, {mean});
  const TensorId normal = add(Binary{Binary::Function::divide}, {x, root});
  optimize_for(product(normal));
  EXPECT_THAT(types({squares, mean, root, normal}), ElementsAre(f32, f32, f32, f16));
}

TEST_F(StoreHalves, NotCoordinatesOrWhatBecomesAnInteger) {
  const TensorId features = product(input(f32));
  const TensorId image = add(Reshape{{1, 1, 4, 8}}, {features});
  const TensorId grid = add(Reshape{{1, 2, 8, 2}}, {product(features)});
  const TensorId sizes = product(features);
  program.outputs.push_back(add(Cast{DType::i64}, {sizes}));
  optimize_for(product(add(GridSample{}, {image, grid})));
  EXPECT_THAT(types({image, grid, sizes}), ElementsAre(f16, f32, f32));
}

TEST_F(StoreHalves, NotAroundWeightsThatAreOutOfRange) {
  for (const float weight : {1e5F, 1e-6F}) {
    program = {};
    const TensorId before = product(input(f32));
    const TensorId after = product(before, weight);
    const TensorId tamed = add(Unary{Unary::Function::tanh}, {product(after)});
    const TensorId later = product(tamed);
    optimize_for(product(later));
    EXPECT_THAT(types({before, after, later}), ElementsAre(f32, f32, f16)) << weight;
  }
}

TEST_F(StoreHalves, NotAroundAStepOnTheCpu) {
  const TensorId terms = product(input(f32));
  const TensorId sums = add(CumulativeSum{}, {terms});
  optimize_for(product(sums));
  EXPECT_THAT(types({terms, sums}), Each(f32));
}

}  // namespace
}  // namespace tilewise::test
