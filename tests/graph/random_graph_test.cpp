// Holds the optimised plans of random graphs to the same graphs on the reference, which fuses and
// places nothing.
#include "harness/expect.h"
#include "harness/random.h"

namespace tilewise::test {
namespace {

/// Every tensor in it has four axes.
class RandomGraph {
 public:
  explicit RandomGraph(Random& random) : r_(random) {
    const Dims shape{r_.between(1, 2), r_.between(1, 6), r_.between(1, 5), r_.between(1, 5)};
    const Tensor input(r_.strides({.shape = shape}));
    Device::open("cpu")
        .configure(Copy{}, {TensorInfo{.shape = shape}})
        .run({r_.floats(shape)}, {input});
    inputs["x"] = input;
    tensors_.push_back({graph.input("x", DType::f32, {{}, {}, {}, {}}), shape});
    while (tensors_.size() < 14) grow();
    graph.output("last", tensors_.back().value);
    for (int i = 0; i < 3; ++i) graph.output(std::to_string(i), any().value);
  }

  Graph graph;
  Inputs inputs;

 private:
  struct Made {
    Value value;
    Dims shape;
  };

  Made any() { return tensors_[r_.between(0, std::ssize(tensors_) - 1)]; }
  Made constant(const Dims& shape) { return {graph.constant(r_.floats(shape)), shape}; }

  /// Half of the time, weights of one shape are shared.
  Made weights(const Dims& shape) {
    const auto shared = weights_.find(to_string(shape));
    if (shared != weights_.end() && r_.one_in(2)) return shared->second;
    return weights_[to_string(shape)] = constant(shape);
  }

  /// A tensor whose shape is that of `x` on all axes but one, which may be -1 for none.
  Made like(const Made& x, int free_axis) {
    for (int attempt = 0; attempt < 20; ++attempt) {
      const Made other = any();
      Dims shape = other.shape;
      if (free_axis >= 0) shape[free_axis] = x.shape[free_axis];
      if (shape == x.shape) return other;
    }
    return x;
  }

  void add(const Operator& op, const std::vector<Made>& operands) {
    std::vector<TensorInfo> infos;
    std::vector<Value> values;
    for (const auto& [value, shape] : operands) {
      infos.push_back({.shape = shape});
      values.push_back(value);
    }
    const Validation checked = validate(op, infos);
    if (!checked || checked.outputs[0].elements() > 3000 || checked.outputs[0].elements() == 0)
      return;
    tensors_.push_back({graph.add(op, values), checked.outputs[0].shape});
  }

  void grow() {
    const Made x = r_.one_in(3) ? any() : tensors_.back();
    const Dims& s = x.shape;
    const Dims channels{s[1]};
    const int axis = r_.one_in(2) ? 1 : r_.axis(4);
    const int64_t outputs = r_.one_in(2) ? s[1] : r_.between(1, 6);
    const auto amount = [&] { return Pad::Amount{r_.between(-1, 2), r_.between(0, 2)}; };
    const Binary arithmetic{
        r_.pick({Binary::Function::add, Binary::Function::add, Binary::Function::multiply})};
    switch (r_.between(0, 16)) {
      case 0: return add(Conv2d{.pads = {1, 1, 1, 1}}, {x, weights({outputs, s[1], 3, 3})});
      case 1: return add(Conv2d{}, {x, weights({outputs, s[1], 1, 1}), constant({outputs})});
      case 2: return add(Deconv2d{.stride = {2, 1}}, {x, weights({s[1], outputs, 2, 1})});
      case 3: return add(MatMul{}, {x, weights({s[3], s[3]})});
      case 4: return add(Relu{}, {x});
      case 5: return add(Unary{Unary::Function::sigmoid}, {x});
      case 6: return add(arithmetic, {like(x, -1), x});
      case 7: return add(arithmetic, {x, constant(r_.pick<Dims>({{s[1], 1, 1}, {s[3]}, {}, s}))});
      case 8:
        return add(BatchNorm{2}, {x, constant(channels), constant(channels), constant(channels),
                                  constant(channels)});
      case 9:
        return add(Pad{{amount(), amount()}, r_.pick({Pad::Mode::constant, Pad::Mode::reflect})},
                   {x});
      case 10: return add(Concat{axis}, {like(x, axis), x});
      case 11: return add(Concat{axis}, {like(x, axis), like(x, axis), x});
      case 12: return add(Transpose{r_.order(4)}, {x});
      case 13:
        return add(Slice{axis, r_.between(-2, 1), r_.pick<int64_t>({99, -99}), r_.pick({1, 2, -1})},
                   {x});
      case 14:
        return add(
            Reshape{r_.pick<Dims>({{s[0], -1, 1, s[3]}, {s[0], s[1], 1, -1}, {1, 2, -1, 1}})}, {x});
      case 15: return add(Pool2d{.kernel = {2, 2}, .pads = {1, 1, 0, 0}}, {x});
      default: return add(Reduce{.axes = {axis}, .keep_dims = true}, {x});
    }
  }

  Random& r_;
  std::vector<Made> tensors_;
  std::map<std::string, Made> weights_;
};

void check_graphs(int count, const Options& options) {
  int fused = 0;
  int placed = 0;
  sweep(count, [&](Random& random, int /*seed*/) {
    const RandomGraph made(random);
    const Model model(made.graph, options);
    const std::vector<Tensor> expected =
        Model(made.graph, {.device = "cpu:reference"}).run(made.inputs);
    const std::vector<Tensor> actual = model.run(made.inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(agrees(actual[i], expected[i], 1e-4)) << "output " << i;
      EXPECT_TRUE(actual[i].info().is_dense());
    }
    for (const StepReport& step : model.plan(made.inputs).steps) {
      EXPECT_NE(step.algorithm, "reference");
      EXPECT_EQ(step.device, model.device().name);
      fused += step.fused.empty() ? 0 : 1;
      placed += step.writes_into.empty() ? 0 : 1;
    }
  });
  EXPECT_GT(fused, 20);
  EXPECT_GT(placed, 20);
}

TEST(RandomGraphs, OptimisedPlansAgreeWithTheReference) { check_graphs(1500, {.threads = 2}); }

using OpenclRandomGraphs = OnOpencl;

TEST_F(OpenclRandomGraphs, OptimisedPlansAgreeWithTheReference) { check_graphs(400, {"opencl"}); }

}  // namespace
}  // namespace tilewise::test
