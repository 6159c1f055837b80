// Times operators on one thread beside what the machine can do at best: a large matrix product
// beside a loop of nothing but multiply-adds, and Pad and Concat beside memcpy. And it times the
// least that a run of a model can cost.
#include <cstring>

#include "core/strides.h"
#include "cpu/processor.h"
#include "rounds.h"

namespace tilewise {
namespace {

void time_matmul(const Device& device, int64_t size) {
  const cpu::Kernels* kernels = cpu::usable_instruction_sets().front().kernels;
  if (kernels == nullptr) return;
  const Tensor a = random_tensor({size, size});
  const Tensor c({.shape = {size, size}});
  const Kernel kernel = device.configure(MatMul{}, {a.info(), random_tensor({size, size})});
  const int64_t multiply_adds = size * size * size;
  float sink = 0.5F;
  const int64_t bursts = multiply_adds / kernels->multiply_add_burst(1, &sink);
  const auto peak = [&] {
    sink = 0.5F;
    kernels->multiply_add_burst(bursts, &sink);
  };
  compare(
      fmt::format("MatMul {0} x {0} x {0}", size), 2 * static_cast<double>(multiply_adds),
      "GFLOP/s", [&] { kernel.run({a}, {c}); }, peak);
}

void time_movement(const Device& device, const std::string& name, const Operator& op,
                   const std::vector<Tensor>& inputs) {
  std::vector<Operand> operands;
  for (const Tensor& input : inputs) operands.emplace_back(input.info());
  const Kernel kernel = device.configure(op, operands);
  const Tensor output(kernel.outputs()[0]);
  const Tensor source = random_tensor(output.shape());
  const int64_t bytes = bytes_of(output.info());
  compare(
      name, static_cast<double>(bytes), "GB/s", [&] { kernel.run(inputs, {output}); },
      [&] { std::memcpy(output.raw_data(), source.raw_data(), bytes); });
}

void time_smallest_model() {
  constexpr int runs = 10000;
  Graph graph;
  graph.output("y", graph.add(Relu{}, {graph.input("x", DType::f32, {"batch", 16})}));
  const Model model(graph);
  const Inputs inputs{{"x", random_tensor({1, 16})}};
  std::vector<double> times(rounds);
  for (double& time : times) {
    time = seconds_of([&] {
      for (int run = 0; run < runs; ++run) model.run(inputs);
    });
  }
  fmt::print("A model of one small node: {:.2f} µs a run\n", median(times) / runs * 1e6);
}

}  // namespace
}  // namespace tilewise

int main() {
  const auto device = tilewise::Device::open({.threads = 1});
  fmt::print("{}, {}, one thread\n", device.info().description, device.info().variant);
  tilewise::time_smallest_model();
  tilewise::time_matmul(device, 1024);
  tilewise::time_matmul(device, 2048);
  tilewise::time_pad_and_concat(device, 48, std::bind_front(tilewise::time_movement, device));
}
