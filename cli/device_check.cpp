#include "device_check.h"

#include <fmt/format.h>
#include <tilewise/tilewise.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "cast.h"
#include "progress_bar.h"

namespace tilewise::cli {
namespace {

struct Case {
  std::string family;
  Operator op;
  std::vector<Tensor> inputs;
  std::vector<Tensor> constants{};  ///< which follow the inputs
};

class Numbers {
 public:
  Tensor floats(const Dims& shape, DType type = DType::f32) {
    return drawn(shape, type, std::uniform_real_distribution<float>(-1, 1));
  }

  /// From 0 to `count` - 1.
  Tensor integers(const Dims& shape, DType type, int count) {
    return drawn(shape, type, std::uniform_int_distribution(0, count - 1));
  }

  Tensor quantized(const Dims& shape) {
    return run_operator(Quantize{DType::u8, {0.01F, 120}}, floats(shape));
  }

 private:
  template <typename Distribution>
  Tensor drawn(const Dims& shape, DType type, Distribution distribution) {
    std::vector<typename Distribution::result_type> values(TensorInfo{.shape = shape}.elements());
    for (auto& value : values) value = distribution(engine_);
    return cast(Tensor::from(shape, values), type);
  }

  std::mt19937 engine_{0};
};

/// The sizes leave a remainder in every tile.
std::vector<Case> cases() {
  Numbers n;
  const Tensor image = n.floats({2, 36, 13, 11});
  const Tensor bytes = n.quantized({2, 48, 13, 11});
  const Tensor rows = n.floats({70, 200});
  const Conv2d same{.pads = 1, .activation = Relu{}};
  const auto heads = [&](DType type) {
    return std::vector{n.floats({2, 70, 64}, type), n.floats({2, 150, 64}, type),
                       n.floats({2, 150, 64}, type)};
  };
  return {
      {"elementwise", Binary{.activation = {Unary::Function::gelu}}, {image, n.floats({11})}},
      {"comparison", Binary{Binary::Function::less}, {rows, n.floats({200})}},
      {"transpose", Transpose{{1, 0}}, {rows}},
      {"pad", Pad{{{1, 2}, {3, 0}}, Pad::Mode::reflect}, {image}},
      {"gather", Gather{1}, {rows, n.integers({9}, DType::i64, 200)}},
      {"scatter",
       ScatterElements{1, Binary::Function::add},
       {rows, n.integers({70, 200}, DType::i64, 200), rows}},
      {"convolution", same, {image}, {n.floats({44, 36, 3, 3}), n.floats({44})}},
      {"depthwise", Conv2d{.pads = 1, .groups = 36}, {image}, {n.floats({36, 1, 3, 3})}},
      {"deconvolution", Deconv2d{.stride = {2, 2}}, {image}, {n.floats({36, 20, 3, 3})}},
      {"float16 product", MatMul{}, {cast(rows, DType::f16)}, {n.floats({200, 136}, DType::f16)}},
      {"4-bit product",
       BlockMatMul{{1, 40, 4}},
       {rows},
       {n.integers({52, 100}, DType::u8, 256), n.floats({52, 5}),
        n.integers({52, 3}, DType::u8, 256)}},
      {"8-bit convolution",
       Quantized{same, DType::u8, {0.2F, 3}},
       {bytes},
       {n.quantized({44, 48, 3, 3})}},
      {"8-bit addition", Quantized{Binary{}, DType::u8, {0.02F, 99}}, {bytes, bytes}},
      {"pooling", Pool2d{.kernel = {3, 3}, .pads = 1}, {image}},
      {"reduction", Reduce{.axes = {2, 3}}, {image}},
      {"softmax", Softmax{}, {rows}},
      {"layer norm", LayerNorm{}, {rows, n.floats({200})}},
      {"attention", Attention{}, heads(DType::f32)},
      {"float16 attention", Attention{}, heads(DType::f16)},
      {"recurrent",
       Recurrent{},
       {n.floats({3, 2, 1, 68})},
       {n.floats({1, 68, 17}), n.floats({2, 2, 1, 17})}},
      {"resize", Resize{.size = {7, 31}, .mode = Resize::Mode::linear}, {image}},
      {"sampling", GridSample{}, {image, n.floats({2, 5, 7, 2})}},
      {"sort", TopIndices{1, 30}, {n.floats({2, 3000})}},
      {"non-zero", NonZeroIndices{99}, {n.integers({3, 3000}, DType::u8, 2)}},
      {"suppression", NonMaxSuppression{}, {n.floats({1, 700, 4}), n.floats({1, 2, 700})}},
      {"image", vision::NonlinearFilter{}, {n.integers({19, 23, 3}, DType::u8, 256)}},
  };
}

std::vector<Operand> operands_of(const Case& test) {
  std::vector<Operand> operands;
  operands.reserve(test.inputs.size() + test.constants.size());
  for (const Tensor& input : test.inputs) operands.emplace_back(input.info());
  operands.insert(operands.end(), test.constants.begin(), test.constants.end());
  return operands;
}

std::vector<double> values_of(const Tensor& tensor) {
  const bool is_quantized = tensor.info().quantization.has_value();
  return cast(is_quantized ? run_operator(Dequantize{}, tensor) : tensor, DType::f64)
      .to_vector<double>();
}

/// Integers must be exact.
std::string fault_in(const Tensor& actual, const Tensor& expected) {
  const std::vector<double> got = values_of(actual.to_host());
  const std::vector<double> wanted = values_of(expected);
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    errors += std::pow(got[i] - wanted[i], 2);
    squares += std::pow(wanted[i], 2);
  }
  const double error = std::sqrt(errors / squares);
  const DType type = expected.type();
  const double tolerance = type == DType::f32 ? 2e-5 : type == DType::f16 ? 2e-3 : 0;
  return error <= tolerance ? "" : fmt::format("WRONG: the relative error is {:.1e}", error);
}

/// A compiler's log can run to pages.
std::string fault_of(const Error& error) {
  constexpr size_t longest = 300;
  return "FAILED: " + std::string(error.what()).substr(0, longest);
}

}  // namespace

bool DeviceCheck::has_passed() const {
  return std::ranges::all_of(algorithms,
                             [](const AlgorithmCheck& each) { return each.fault.empty(); });
}

DeviceCheck check_device(const DeviceInfo& info) {
  DeviceCheck check{info};
  std::optional<Device> device;
  try {
    // On single operators, this precision only adds algorithms for float16 tensors.
    device = Device::open({.device = info.name, .precision = Precision::f16});
  } catch (const Error& error) {
    check.algorithms.push_back({"opening", "", fault_of(error)});
    return check;
  }
  const Device reference = Device::open("cpu:reference");
  const std::vector<Case> all = cases();
  ProgressBar bar("Checking " + info.name);
  for (const Case& test : all) {
    bar.show(&test - all.data(), std::ssize(all));
    const std::vector<Operand> operands = operands_of(test);
    const Tensor expected = reference.configure(test.op, operands).run(test.inputs)[0];
    for (const std::string& algorithm : device->algorithms(test.op, operands)) {
      if (algorithm == "reference") continue;
      std::string fault;
      try {
        const Kernel kernel = device->configure(test.op, operands, {.algorithm = algorithm});
        fault = fault_in(kernel.run(test.inputs)[0], expected);
      } catch (const Error& error) {
        fault = fault_of(error);
      }
      check.algorithms.push_back({test.family, algorithm, fault});
    }
  }
  bar.show(std::ssize(all), std::ssize(all));
  return check;
}

}  // namespace tilewise::cli
