// As bench/layer.cpp, on Arm Compute Library's NEConvolutionLayer with fast math, which lets it
// take Winograd's algorithm: acl_layer SIZE INPUT_CHANNELS OUTPUT_CHANNELS KERNEL RUNS f32|f16|int8
#include <arm_compute/runtime/NEON/NEScheduler.h>
#include <arm_compute/runtime/NEON/functions/NEConvolutionLayer.h>
#include <arm_compute/runtime/Tensor.h>

#include <cstring>
#include <iostream>
#include <string>

using namespace arm_compute;

int main(int argc, char** argv) {
  if (argc != 7) return 2;
  const unsigned size = std::stoul(argv[1]);
  const unsigned inputs = std::stoul(argv[2]);
  const unsigned outputs = std::stoul(argv[3]);
  const unsigned side = std::stoul(argv[4]);
  const std::string format = argv[6];
  const DataType type = format == "int8"  ? DataType::QASYMM8_SIGNED
                        : format == "f16" ? DataType::F16
                                          : DataType::F32;
  const auto describe = [](Tensor& tensor, const TensorShape& shape, DataType element) {
    TensorInfo info(shape, 1, element, QuantizationInfo(1.0F / 64, 0));
    tensor.allocator()->init(info.set_data_layout(DataLayout::NHWC));
  };
  Tensor x, weights, bias, y;
  describe(x, {inputs, size, size}, type);
  describe(weights, {inputs, side, side, outputs}, type);
  describe(bias, TensorShape{outputs}, format == "int8" ? DataType::S32 : type);
  describe(y, {outputs, size, size}, type);

  NEScheduler::get().set_num_threads(1);
  const PadStrideInfo window(1, 1, side / 2, side / 2);
  const Status status =
      NEConvolutionLayer::validate(x.info(), weights.info(), bias.info(), y.info(), window, {},
                                   {1, 1}, {}, /*enable_fast_math=*/true);
  if (!status) {
    std::cerr << status.error_description() << '\n';
    return 1;
  }
  NEConvolutionLayer layer;
  layer.configure(&x, &weights, &bias, &y, window, {}, {1, 1}, {}, /*enable_fast_math=*/true);
  for (Tensor* tensor : {&x, &weights, &bias, &y}) {
    tensor->allocator()->allocate();
    std::memset(tensor->buffer(), 0x3c, tensor->info()->total_size());  // normal in each type
  }
  for (int runs = std::stoi(argv[5]); runs > 0; --runs) layer.run();
}
