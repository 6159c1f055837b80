// Times operators on one thread beside what the machine can do at best: a large matrix product
// beside a loop of nothing but multiply-adds, and Pad and Concat beside memcpy. Each operator takes
// turns with its ceiling, and its share is the median of the ratios.
#include <fmt/format.h>
#include <tilewise/tilewise.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <random>

#include "core/function_ref.h"
#include "core/strides.h"
#include "cpu/processor.h"

namespace tilewise {
namespace {

constexpr int rounds = 15;

double seconds_of(FunctionRef<void()> work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

/// Both do `amount` of work.
void compare(const std::string& name, double amount, const char* unit, FunctionRef<void()> ours,
             FunctionRef<void()> ceiling) {
  ours();
  ceiling();
  std::vector<double> our_rates;
  std::vector<double> ceiling_rates;
  std::vector<double> shares;
  for (int round = 0; round < rounds; ++round) {
    our_rates.push_back(amount / seconds_of(ours));
    ceiling_rates.push_back(amount / seconds_of(ceiling));
    shares.push_back(our_rates.back() / ceiling_rates.back());
  }
  fmt::print("{:<52} {:6.1f} of {:6.1f} {:<8} {:4.0f}%\n", name, median(our_rates) / 1e9,
             median(ceiling_rates) / 1e9, unit, 100 * median(shares));
}

Tensor random_tensor(const Dims& shape) {
  Tensor tensor({.shape = shape});
  std::minstd_rand engine(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::generate_n(tensor.data<float>(), tensor.info().elements(), [&] { return uniform(engine); });
  return tensor;
}

void time_matmul(const Device& device, int64_t size) {
  const cpu::Kernels* kernels = cpu::usable_variants().front().kernels;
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

/// Each output has about 50 MB. Along the last axis, the runs that are copied have 256 or 260
/// bytes.
void time_pad_and_concat(const Device& device) {
  const Tensor whole = random_tensor({48, 64, 64, 64});
  const Tensor half = random_tensor({25, 64, 64, 65});
  const Tensor other_half = half.clone();
  for (int axis = 0; axis < 4; ++axis) {
    time_movement(device, fmt::format("Concat along axis {}", axis), Concat{axis},
                  {half, other_half});
  }
  for (const auto& [mode, name] :
       {std::pair(Pad::Mode::constant, "constant"), {Pad::Mode::reflect, "reflect"}}) {
    for (int axis = 0; axis < 4; ++axis) {
      Pad pad{std::vector<Pad::Amount>(4), mode};
      pad.amounts[axis] = {1, 2};
      time_movement(device, fmt::format("Pad ({}) along axis {}", name, axis), pad, {whole});
    }
    time_movement(device, fmt::format("Pad ({}) along axes 2 and 3", name),
                  Pad{{{1, 1}, {1, 1}}, mode}, {whole});
  }
}

}  // namespace
}  // namespace tilewise

int main() {
  const auto device = tilewise::Device::open({.threads = 1});
  fmt::print("{}, {}, one thread\n", device.info().description, device.info().variant);
  tilewise::time_matmul(device, 1024);
  tilewise::time_matmul(device, 2048);
  tilewise::time_pad_and_concat(device);
}
