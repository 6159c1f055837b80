// Runs each random graph at several sizes in one model. Each result must have the bits that a fresh
// model gives, and agree with the same graph on the reference, which fuses and places nothing.
#include "core/strides.h"
#include "harness/expect.h"
#include "harness/random.h"

namespace tilewise::test {
namespace {

constexpr int size_count = 4;

/// It is valid for each of its inputs, which differ along some of their axes.
class RandomGraph {
 public:
  explicit RandomGraph(Random& random) : r_(random) {
    const Dims first{r_.between(1, 2), r_.between(1, 6), r_.between(1, 5), r_.between(1, 5)};
    const Dims varies{r_.between(0, 1), r_.between(0, 3) / 3, 1, r_.between(0, 1)};
    Made x{graph.input("x", DType::f32, {{}, {}, {}, {}})};
    for (TensorInfo& info : x.infos) {
      info.shape = first;
      for (int axis = 0; axis < 4; ++axis) info.shape[axis] += varies[axis] * r_.between(0, 3);
      const Tensor input(r_.strides(info));
      Device::open("cpu").configure(Copy{}, {info}).run({r_.floats(info.shape)}, {input});
      inputs.push_back({{"x", input}});
    }
    tensors_.push_back(x);
    while (tensors_.size() < 14) grow();
    graph.output("last", tensors_.back().value);
    for (int i = 0; i < 3; ++i) graph.output(std::to_string(i), any().value);
  }

  Graph graph;
  std::vector<Inputs> inputs;

 private:
  struct Made {
    Value value;
    std::array<TensorInfo, size_count> infos{};

    const Dims& shape() const { return infos[0].shape; }
  };

  Made any() { return tensors_[r_.between(0, std::ssize(tensors_) - 1)]; }

  Made constant(const Tensor& tensor) {
    Made made{graph.constant(tensor)};
    made.infos.fill(tensor.info());
    return made;
  }
  Made floats(const Dims& shape) { return constant(r_.floats(shape)); }

  /// Half of the time, weights of one shape are shared.
  Made weights(const Dims& shape) {
    const auto shared = weights_.find(to_string(shape));
    if (shared != weights_.end() && r_.one_in(2)) return shared->second;
    return weights_[to_string(shape)] = floats(shape);
  }

  /// A tensor whose shape is that of `x` on all axes but one, which may be -1 for none.
  Made like(const Made& x, int free_axis) {
    for (int attempt = 0; attempt < 20; ++attempt) {
      const Made other = any();
      Dims shape = other.shape();
      if (free_axis >= 0 && free_axis < shape.size()) shape[free_axis] = x.shape()[free_axis];
      if (shape == x.shape()) return other;
    }
    return x;
  }

  /// Nothing, unless it is valid and of a modest size for each input.
  std::optional<Made> apply(const Operator& op, const std::vector<Made>& operands) {
    Made result;
    for (int size = 0; size < size_count; ++size) {
      std::vector<TensorInfo> infos;
      for (const Made& operand : operands) infos.push_back(operand.infos[size]);
      const Validation checked = validate(op, infos);
      if (!checked) return std::nullopt;
      const TensorInfo& output = result.infos[size] = checked.outputs[0];
      if (output.elements() > 3000 || output.elements() == 0 || output.rank() == 0)
        return std::nullopt;
    }
    std::vector<Value> values;
    for (const Made& operand : operands) values.push_back(operand.value);
    result.value = graph.add(op, values);
    return result;
  }

  void add(const Operator& op, const std::vector<Made>& operands) {
    if (const std::optional<Made> result = apply(op, operands)) tensors_.push_back(*result);
  }

  void grow() {
    const Made x = r_.one_in(3) ? any() : tensors_.back();
    if (x.shape().size() == 4 && r_.one_in(3)) return grow_image(x);
    r_.one_in(2) ? grow_arithmetic(x) : grow_movement(x);
  }

  void grow_image(const Made& x) {
    const int64_t channels = x.shape()[1];
    const int64_t outputs = r_.one_in(2) ? channels : r_.between(1, 6);
    const auto per_channel = [&] { return floats({channels}); };
    switch (r_.between(0, 5)) {
      case 0: return add(Conv2d{.pads = 1}, {x, weights({outputs, channels, 3, 3})});
      case 1: return add(Conv2d{}, {x, weights({outputs, channels, 1, 1}), floats({outputs})});
      case 2: return add(Deconv2d{.stride = {2, 1}}, {x, weights({channels, outputs, 2, 1})});
      case 3:
        return add(BatchNorm{2}, {x, per_channel(), per_channel(), per_channel(), per_channel()});
      case 4: return add(random_arithmetic(), {x, floats({channels, 1, 1})});
      default: return add(Pool2d{.kernel = {2, 2}, .pads = {1, 1, 0, 0}}, {x});
    }
  }

  Binary random_arithmetic() {
    return {r_.pick({Binary::Function::add, Binary::Function::add, Binary::Function::multiply})};
  }

  void grow_arithmetic(const Made& x) {
    const int64_t width = x.shape().back();
    const int rank = x.shape().size();
    switch (r_.between(0, 9)) {
      case 0: return add(MatMul{}, {x, weights({width, width})});
      case 1: return add(Relu{}, {x});
      case 2: return add(Unary{Unary::Function::sigmoid}, {x});
      case 3: return add(random_arithmetic(), {like(x, -1), x});
      case 4: return add(random_arithmetic(), {x, floats(r_.pick<Dims>({{width}, {}, x.shape()}))});
      case 5: return add(Softmax{r_.axis(rank)}, {x});
      case 6: return add(LayerNorm{.epsilon = 1}, {x, floats({width}), floats({width})});
      case 7: {
        Dims order = all_axes(rank);
        std::swap(order[std::max(rank - 2, 0)], order[rank - 1]);
        return add(MatMul{}, {x, apply(Transpose{order}, {x}).value()});
      }
      case 8: {
        // The two sides meet where the condition changes, so a rounding cannot show.
        const Made zero = constant(Tensor::from<float>({}, {0}));
        return add(Where{}, {apply(Binary{Binary::Function::less}, {x, zero}).value(), zero, x});
      }
      default: return add(Reduce{.axes = {r_.axis(rank)}, .keep_dims = !r_.one_in(3)}, {x});
    }
  }

  void grow_movement(const Made& x) {
    const Dims& s = x.shape();
    const int axis = s.size() > 1 && r_.one_in(2) ? 1 : r_.axis(s.size());
    const auto amount = [&] { return Pad::Amount{r_.between(-1, 2), r_.between(0, 2)}; };
    switch (r_.between(0, 6)) {
      case 0:
        return add(Pad{{amount(), amount()}, r_.pick({Pad::Mode::constant, Pad::Mode::reflect})},
                   {x});
      case 1: return add(Concat{axis}, {like(x, axis), x});
      case 2: return add(Concat{axis}, {like(x, axis), like(x, axis), x});
      case 3: return add(Transpose{r_.order(s.size())}, {x});
      case 4:
        return add(Slice{axis, r_.between(-2, 1), r_.pick<int64_t>({99, -99}), r_.pick({1, 2, -1})},
                   {x});
      case 5: {
        const Dims shape = r_.pick<Dims>({{}, {2}, {2, 1}});
        std::vector<int64_t> indices(TensorInfo{.shape = shape}.elements());
        for (int64_t& index : indices) index = r_.between(-1, 0);
        return add(Gather{axis}, {x, constant(Tensor::from(shape, indices))});
      }
      default:
        return add(Reshape{r_.pick<Dims>({{s[0], -1, 1, s.back()},
                                          {1, 2, -1, 1},
                                          {-1, s.back()},
                                          {s[0], 1, -1},
                                          {1, -1, 1, 1, s.back()}})},
                   {x});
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
    const Model reference(made.graph, {.device = "cpu:reference"});
    for (const Inputs& inputs : made.inputs) {
      const std::vector<Tensor> expected = reference.run(inputs);
      const std::vector<Tensor> fresh = Model(made.graph, options).run(inputs);
      const std::vector<Tensor> actual = model.run(inputs);
      for (size_t i = 0; i < expected.size(); ++i) {
        SCOPED_TRACE(testing::Message()
                     << "output " << i << " for " << to_string(inputs.at("x").info()));
        EXPECT_TRUE(agrees(actual[i], expected[i], 1e-4));
        EXPECT_TRUE(agrees(actual[i], fresh[i], 0));
        EXPECT_TRUE(actual[i].info().is_dense());
      }
    }
    for (const StepReport& step : model.plan(made.inputs[0]).steps) {
      EXPECT_NE(step.algorithm, "reference");
      EXPECT_EQ(step.device, model.device().name);
      fused += step.fused.empty() ? 0 : 1;
      placed += step.writes_into.empty() ? 0 : 1;
    }
  });
  EXPECT_GT(fused, 10);
  EXPECT_GT(placed, 10);
}

TEST(RandomGraphs, OptimisedPlansAgreeWithTheReference) { check_graphs(1000, {.threads = 2}); }

using OpenclRandomGraphs = OnOpencl;

TEST_F(OpenclRandomGraphs, OptimisedPlansAgreeWithTheReference) { check_graphs(150, {"opencl"}); }

}  // namespace
}  // namespace tilewise::test
