// Runs one channels-last convolution, or a model of float32 inputs, on one thread, a given number
// of times. It is for counting instructions under an emulator: the difference between 2 runs and 1
// is one warm run.
#include <tilewise/tilewise.h>

#include <cmath>
#include <iostream>
#include <random>
#include <string>

namespace {

using namespace tilewise;

constexpr const char* usage =
    "usage: tilewise_layer SIZE INPUT_CHANNELS OUTPUT_CHANNELS KERNEL RUNS [PRECISION | int8]\n"
    "       tilewise_layer MODEL.onnx RUNS [PRECISION]\n";

/// Floats are uniform up to that magnitude, so that weights look trained. Bytes take any value.
Tensor random_tensor(const TensorInfo& info, float magnitude = 1) {
  static std::minstd_rand engine;  // NOLINT(cert-msc32-c, cert-msc51-cpp): runs must be alike
  std::uniform_real_distribution<float> uniform(-magnitude, magnitude);
  Tensor tensor(info);
  for (int64_t i = 0; i < info.elements(); ++i) {
    if (info.type == DType::f32) {
      static_cast<float*>(tensor.raw_data())[i] = uniform(engine);
    } else {
      static_cast<uint8_t*>(tensor.raw_data())[i] = static_cast<uint8_t>(engine());
    }
  }
  return tensor;
}

struct Layer {
  int64_t size;
  int64_t inputs;
  int64_t outputs;
  int64_t side;

  Conv2d conv() const { return {.pads = {side / 2, side / 2, side / 2, side / 2}}; }
  Dims weights() const { return {outputs, inputs, side, side}; }
  float root_of_depth() const { return std::sqrt(static_cast<float>(inputs * side * side)); }
};

void run_model(const Model& model, const Inputs& inputs, int runs) {
  for (; runs > 0; --runs) model.run(inputs);
  for (const StepReport& step : model.plan(inputs).steps) std::cout << step.algorithm << '\n';
}

/// A size that the model leaves open is 1.
void run_file(const std::string& path, int runs, Precision precision) {
  const Model model = Model::load(path, {.threads = 1, .precision = precision});
  Inputs inputs;
  for (const Port& port : model.inputs()) {
    Dims shape;
    for (const auto& dimension : port.shape.value()) shape.push_back(dimension.size.value_or(1));
    inputs.emplace(port.name, random_tensor({.shape = shape}));
  }
  run_model(model, inputs, runs);
}

/// It is a model, since only those take a narrow precision. Its input and output are float32.
void run_floats(const Layer& layer, int runs, Precision precision) {
  Graph graph;
  const Value pixels = graph.input("x", DType::f32, {1, layer.size, layer.size, layer.inputs});
  const Tensor weights = random_tensor({.shape = layer.weights()}, 1 / layer.root_of_depth());
  const Value y = graph.add(layer.conv(),
                            {graph.add(Transpose{{0, 3, 1, 2}}, {pixels}), graph.constant(weights),
                             graph.constant(random_tensor({.shape = {layer.outputs}}))});
  graph.output("y", graph.add(Transpose{{0, 2, 3, 1}}, {y}));
  run_model(Model(graph, {.threads = 1, .precision = precision}),
            {{"x", random_tensor({.shape = {1, layer.size, layer.size, layer.inputs}})}}, runs);
}

void run_bytes(const Layer& layer, int runs) {
  const Tensor x = random_tensor(channels_last(
      {DType::u8, {1, layer.inputs, layer.size, layer.size}, {}, Quantization{1, 128}}));
  const Tensor weights = random_tensor({DType::i8, layer.weights(), {}, Quantization{}});
  const Tensor bias = Tensor::from({layer.outputs}, std::vector<int32_t>(layer.outputs, 1));
  const Quantized conv{layer.conv(), DType::u8, {128 * layer.root_of_depth(), 128}};
  const Kernel kernel = Device::open({.threads = 1}).configure(conv, {x.info(), weights, bias});
  const Tensor y(kernel.outputs()[0]);
  for (; runs > 0; --runs) kernel.run({x}, {y});
  std::cout << kernel.algorithm() << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string format = argc == 4 || argc == 7 ? argv[argc - 1] : "f32";
  if (argc == 3 || argc == 4) {
    run_file(argv[1], std::stoi(argv[2]), precision_named(format));
  } else if (argc == 6 || argc == 7) {
    const Layer layer{std::stoi(argv[1]), std::stoi(argv[2]), std::stoi(argv[3]),
                      std::stoi(argv[4])};
    const int runs = std::stoi(argv[5]);
    format == "int8" ? run_bytes(layer, runs) : run_floats(layer, runs, precision_named(format));
  } else {
    std::cerr << usage;
    return 2;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
