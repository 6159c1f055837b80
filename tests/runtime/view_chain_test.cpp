// Chains of Reshapes and Transposes that are a view only as a whole.
#include "harness/expect.h"
#include "harness/random.h"

namespace tilewise::test {
namespace {

/// Views of a slice of the input, in a graph and on a tensor side by side.
class ChainOfViews {
 public:
  /// It leaves out the last two elements of each row.
  explicit ChainOfViews(const Tensor& input) : input_(input), expected_(input.slice(2, 0, -2)) {
    const Dims& shape = input.shape();
    value_ = graph_.add(Slice{2, 0, -2},
                        {graph_.input("x", DType::f32, {shape[0], shape[1], shape[2]})});
  }

  const Dims& shape() const { return expected_.shape(); }

  void reshape(const Dims& shape) {
    value_ = graph_.add(Reshape{shape}, {value_});
    expected_ = expected_.clone().reshape(shape);
  }

  void transpose(const Dims& order) {
    value_ = graph_.add(Transpose{order}, {value_});
    expected_ = expected_.transpose(order);
  }

  /// Ends the chain. It checks the elements, and gives the number of copies in the plan.
  int64_t check(const std::string& device) {
    graph_.output("y", graph_.add(Relu{}, {value_}));
    const Model model(graph_, {device});
    const Inputs inputs{{"x", input_}};
    EXPECT_TRUE(agrees(model.run(inputs)[0], expected_, 0));
    return std::ranges::count(model.plan(inputs).steps, "Copy", &StepReport::op);
  }

 private:
  Graph graph_;
  Value value_;
  Tensor input_;
  Tensor expected_;
};

TEST(ViewChain, HeadsThatAreMergedWithTheBatchAndPartedAgainAreNotCopied) {
  for (const std::string& device : all_devices()) {
    ChainOfViews chain(Random(0).positive_floats({5, 3, 10}));
    chain.reshape({5, 6, 4});
    chain.transpose({1, 0, 2});
    chain.reshape({3, 2, 5, 4});
    EXPECT_EQ(chain.check(device), 0) << device;
  }
}

TEST(ViewChain, AnyChainKeepsTheOrderOfItsElements) {
  sweep(300, [](Random& r, int /*seed*/) {
    const std::vector<int64_t> factors{2, 2, 2, 3, 3, r.pick<int64_t>({1, 2, 5})};
    const auto any_shape = [&](int rank) {
      Dims shape = Dims::filled(rank, 1);
      for (const int64_t factor : factors) shape[r.axis(rank)] *= factor;
      return shape;
    };
    Dims padded = any_shape(3);
    padded[2] += 2;
    ChainOfViews chain(r.positive_floats(padded));
    for (int64_t left = r.between(2, 4); left > 0; --left) {
      chain.reshape(any_shape(1 + r.axis(5)));
      if (!r.one_in(4)) chain.transpose(r.order(chain.shape().size()));
    }
    chain.check("cpu");
  });
}

}  // namespace
}  // namespace tilewise::test
