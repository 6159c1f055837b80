// A GEMM on tensor cores that takes along the LayerNorm before it, or the pooling after it.
#include <cmath>

#include "opencl/joint_offers.h"
#include "opencl/relative_error.h"

namespace tilewise::test {
namespace {

bool has_algorithm(const std::string& name) {
  const TensorInfo matrix{DType::f16, {16, 16}};
  return std::ranges::count(Device::open("opencl").algorithms(MatMul{}, {matrix, matrix}), name) >
         0;
}

bool has_step(const Model& model, const Inputs& inputs, const std::string& algorithm) {
  return std::ranges::count(model.plan(inputs).steps, algorithm, &StepReport::algorithm) > 0;
}

Tensor in_float32(const Tensor& tensor) { return compute(Cast{DType::f32}, {tensor}); }

using OpenclPooledConvolution = OnOpencl;

TEST_F(OpenclPooledConvolution, AgreesWithTheTwoSteps) {
  if (!has_algorithm("tensor_gemm")) GTEST_SKIP() << "the device has no tensor cores";
  const std::shared_ptr<const Backend> backend = open_backend({"opencl"});
  sweep(40, [&](Random& r, int seed) {
    const DType type = seed % 2 == 0 ? DType::f16 : DType::f32;
    const int64_t side = seed % 10 < 2 ? 90 : 17;
    const int64_t channels = seed % 8 < 2 ? r.between(32, 50) : 8 * r.between(4, 12);
    const Tensor x =
        r.tensor({type, {r.between(1, 3), channels, r.between(5, side), r.between(5, side)}});
    const int64_t outputs = 4 * r.between(2, 40);
    const Tensor weights =
        in_float32(r.tensor({type, {outputs, channels, r.between(1, 3), r.between(1, 3)}}));
    const Tensor bias = r.floats({outputs});
    if (type == DType::f32 && r.one_in(3)) x.data<float>()[r.between(0, 24)] = NAN;
    const Conv2d op{.stride = {r.between(1, 2), 1},
                    .pads = {r.between(0, 1), r.between(0, 1), r.between(0, 1), r.between(0, 1)},
                    .activation = r.one_in(2) ? Unary(Relu{}) : Unary{}};
    const Pool2d pool{.kernel = 2, .stride = 2};
    const Tensor between = compute(op, {in_float32(x), weights, bias}, "cpu:reference");
    const Tensor expected = compute(Cast{type}, {compute(pool, {between}, "cpu:reference")});

    const Tensor placed = laid_out(x, channels_last(x.info()));
    Request requests[] = {
        {op, {placed.info(), weights, bias}, {channels_last({type, between.shape()})}},
        {pool, {channels_last({type, between.shape()})}, {channels_last(expected.info())}}};
    note_trained_weights(requests[0]);
    const std::optional<Offer> offer = backend->joint_offer(requests);
    ASSERT_TRUE(offer);
    EXPECT_TRUE(agrees(
        run_joined(*backend->accelerator(), *offer, {placed, weights, bias}, requests[1].output()),
        expected, type == DType::f16 ? 0x1p-10 : 5e-5));
  });
}

TEST_F(OpenclPooledConvolution, APlanJoinsOnlyTheMaximaOfWholeSquares) {
  const bool can_join = has_algorithm("tensor_gemm");
  for (const auto& [pool, joins] :
       {std::pair{Pool2d{.kernel = 2, .stride = 2}, can_join},
        {{.kernel = 2, .stride = 2, .ceil_mode = true}, false},
        {{.function = Pool2d::Function::average, .kernel = 2, .stride = 2}, false}}) {
    Random r(0);
    Graph graph;
    const Value x = graph.input("x", DType::f32, {1, 32, 15, 15});
    const Value y = graph.add(Conv2d{}, {x, graph.constant(r.floats({32, 32, 1, 1}))});
    graph.output("y", graph.add(Transpose{{0, 2, 3, 1}}, {graph.add(pool, {y})}));
    const Inputs inputs{{"x", r.floats({1, 32, 15, 15})}};
    const Model model(graph, {"opencl"});
    EXPECT_TRUE(agrees(model.run(inputs)[0], Model(graph, {"cpu:reference"}).run(inputs)[0], 5e-5));
    EXPECT_EQ(has_step(model, inputs, "pooled_gemm"), joins);
  }
}

using OpenclNormalizedProduct = OnOpencl;

/// The error of each row is held to that of rounding the operands to float16.
TEST_F(OpenclNormalizedProduct, AgreesWithTheTwoStepsOnRowsOfAnyMeanAndDeviation) {
  if (!has_algorithm("warpgroup_gemm")) GTEST_SKIP() << "the device is no Hopper";
  const auto backend = open_backend({.device = "opencl", .precision = Precision::f16});
  sweep(40, [&](Random& r, int seed) {
    const int64_t rows = r.between(1, seed % 10 == 0 ? 3000 : 200);
    const int64_t depth = seed % 8 == 1 ? r.between(32, 200) : 8 * r.between(4, 130);
    const int64_t columns = seed % 8 == 2 ? r.between(32, 200) : 4 * r.between(16, 200);
    const Tensor floats = r.floats({rows, depth});
    for (int64_t row = 0; row < rows; ++row) {
      const float size = r.pick({0.01F, 1.0F, 5000.0F});
      const float mean = r.pick({0.0F, -1.0F, 2.0F});
      // Now and then the row is constant, or nearly.
      const float spread = r.one_in(10) ? r.pick({0.0F, 0.01F}) : 1;
      for (float& each : std::span(floats.data<float>() + row * depth, depth))
        each = size * (spread * each + mean);
    }
    const Tensor x = compute(Cast{DType::f16}, {floats});
    const LayerNorm norm{.rms = seed % 3 == 0};
    std::vector of_norm{x, r.floats({depth})};
    if (!r.one_in(3)) of_norm.push_back(r.floats({depth}));
    std::vector of_product{x, r.floats({depth, columns})};
    if (!r.one_in(3)) of_product.push_back(r.floats({columns}));
    Request requests[] = {
        {norm, {of_norm.begin(), of_norm.end()}, {x.info()}},
        {MatMul{}, {of_product.begin(), of_product.end()}, {dense({DType::f16, {rows, columns}})}}};
    requests[0].inputs[0] = requests[1].inputs[0] = x.info();
    for (Request& request : requests) {
      for (Operand& input : request.inputs) {
        if (input.info.rank() == 1)
          input = moved_to(input.constant.value(), backend->accelerator());
      }
    }
    note_trained_weights(requests[1]);
    const std::optional<Offer> offer = backend->joint_offer(requests);
    ASSERT_TRUE(offer);
    std::vector placed = of_norm;
    placed.insert(placed.end(), of_product.begin() + 1, of_product.end());
    const Tensor actual =
        in_float32(run_joined(*backend->accelerator(), *offer, placed, requests[1].output()));

    of_norm[0] = in_float32(x);
    of_product[0] = compute(norm, of_norm, "cpu:reference");
    const Tensor expected = compute(MatMul{}, of_product);
    for (int64_t row = 0; row < rows; ++row) {
      ASSERT_TRUE(agrees(actual.slice(0, row, row + 1), expected.slice(0, row, row + 1), 3e-3))
          << "in row " << row;
    }
  });
}

TEST_F(OpenclNormalizedProduct, APlanJoinsThemAcrossAViewThatKeepsTheRows) {
  const bool can_join = has_algorithm("warpgroup_gemm");
  for (const bool keeps_rows : {true, false}) {
    Random r(0);
    Graph graph;
    const auto dense = [&](Value input) {
      return graph.add(MatMul{}, {input, graph.constant(r.floats({64, 64}))});
    };
    const Value x = dense(graph.input("x", DType::f32, {3, 64, 64}));
    const Value normal = graph.add(LayerNorm{}, {x, graph.constant(r.floats({64}))});
    const Transpose view{keeps_rows ? Dims{1, 0, 2} : Dims{0, 2, 1}};
    graph.output("y", dense(dense(graph.add(view, {normal}))));
    const Inputs inputs{{"x", r.floats({3, 64, 64})}};
    const Model model(graph, {.device = "opencl", .precision = Precision::f16});
    EXPECT_LT(relative_error(model.run(inputs)[0], Model(graph, {"cpu"}).run(inputs)[0]), 2e-3);
    EXPECT_EQ(has_step(model, inputs, "normalized_gemm"), can_join && keeps_rows);
  }
}

}  // namespace
}  // namespace tilewise::test
