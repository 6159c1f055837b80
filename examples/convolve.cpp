// One operator, in its three steps.
#include <tilewise/tilewise.h>

#include <iostream>

int main() {
  using tilewise::Tensor;
  const Tensor x = Tensor::from({1, 3, 32, 32}, std::vector<float>(3 * 32 * 32, 1));
  const Tensor w = Tensor::from({8, 3, 3, 3}, std::vector<float>(8 * 3 * 3 * 3, 1));

  const tilewise::Conv2d conv{.pads = {1, 1, 1, 1}, .activation = tilewise::Relu{}};
  const auto checked = tilewise::validate(conv, {x.info(), w.info()});
  if (!checked) {
    std::cerr << checked.error << '\n';
    return 1;
  }
  const auto device = tilewise::Device::open("cpu");
  const auto kernel = device.configure(conv, {x.info(), w});  // w is constant: packed once
  const Tensor y(checked.outputs[0]);
  kernel.run({x}, {y});

  std::cout << to_string(y.info()) << " by " << kernel.algorithm() << ": " << y.data<float>()[33]
            << '\n';
}
