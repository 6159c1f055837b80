// A network built in C++. Its three operators run as one step.
#include <tilewise/tilewise.h>

#include <iostream>

int main() {
  using namespace tilewise;
  Graph graph;
  const Value x = graph.input("x", DType::f32, {"batch", 2});
  const Value weights = graph.constant(Tensor::from<float>({2, 2}, {1, 1, -1, 2}));
  const Value bias = graph.constant(Tensor::from<float>({2}, {0, 0.5}));
  const Value product = graph.add(MatMul{}, {x, weights});
  const Value sum = graph.add(Binary{Binary::Function::add}, {product, bias});
  graph.output("y", graph.add(Relu{}, {sum}));

  const Model model(graph, {.threads = 1});
  const auto outputs = model.run({{"x", Tensor::from<float>({1, 2}, {1, 2})}});
  std::cout << outputs[0].data<float>()[0] << ' ' << outputs[0].data<float>()[1] << '\n';
}
