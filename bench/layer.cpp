// Runs one channels-last convolution on one thread, a given number of times. It is for counting
// instructions under an emulator: the difference between 2 runs and 1 is one warm run.
#include <tilewise/tilewise.h>

#include <iostream>
#include <string>

int main(int argc, char** argv) try {
  if (argc != 6) {
    std::cerr << "usage: tilewise_layer SIZE INPUT_CHANNELS OUTPUT_CHANNELS KERNEL RUNS\n";
    return 2;
  }
  using namespace tilewise;
  const int64_t size = std::stoi(argv[1]);
  const int64_t inputs = std::stoi(argv[2]);
  const int64_t outputs = std::stoi(argv[3]);
  const int64_t side = std::stoi(argv[4]);
  const Device device = Device::open({.threads = 1});
  const auto filled = [&](const TensorInfo& info) {
    Tensor tensor(info);
    device.configure(Fill{info, 0.5}, {}).run({}, {tensor});
    return tensor;
  };
  const Tensor x = filled(channels_last({.shape = {1, inputs, size, size}}));
  const Tensor weights = filled({.shape = {outputs, inputs, side, side}});
  const Conv2d conv{.pads = {side / 2, side / 2, side / 2, side / 2}};
  const Kernel kernel = device.configure(conv, {x.info(), weights, filled({.shape = {outputs}})});
  const Tensor y(kernel.outputs()[0]);
  for (int runs = std::stoi(argv[5]); runs > 0; --runs) kernel.run({x}, {y});
  std::cout << kernel.algorithm() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
