// ScaledMultiply, and convolution and deconvolution in 16-bit fixed point.
#include "ops/fixed_point.h"

#include "core/element.h"
#include "cpu/elementwise/typed_map.h"
#include "cpu/offers.h"

namespace tilewise::cpu {
namespace {

/// A task is one row of the output. The vectors lie across the channels of a pixel.
class FixedPointRows {
 public:
  FixedPointRows(const Machine& machine, const Request& request, WorkspaceLayout& workspace)
      : kernels_(&machine.typed_kernels),
        inputs_(request.input_infos()),
        output_(request.output()),
        conv_(request.op, inputs_, output_),
        biases_(workspace.add<double>(output_.shape[1], machine.threads())),
        sums_(workspace.add<double>(output_.shape[1], machine.threads())) {}

  int64_t tasks() const { return output_.shape[0] * output_.shape[2]; }

  void run(const Call& call, int64_t task, int worker) const {
    const int64_t image = task / output_.shape[2];
    const int64_t y = task % output_.shape[2];
    const int64_t channels = output_.shape[1];
    double* biases = biases_.in(call.workspace, worker);
    double* sums = sums_.in(call.workspace, worker);
    for (int64_t k = 0; k < channels; ++k) biases[k] = static_cast<double>(bias_of(call, k));
    uint16_t* row = call.output<uint16_t>() + image * output_.strides[0] + y * output_.strides[2];
    for (int64_t x = 0; x < output_.shape[3]; ++x) {
      std::copy_n(biases, channels, sums);
      add_taps(call, image, y, x, sums);
      kernels_->rescale(conv_.rescaling, sums, row + x * output_.strides[3], channels);
    }
  }

 private:
  int64_t bias_of(const Call& call, int64_t channel) const {
    if (inputs_.size() < 3) return 0;
    const TensorInfo& bias = inputs_[2];
    const int64_t offset = channel * bias.strides[0] * size_of(bias.type);
    return load_as<int64_t>(bias.type, call.inputs[2] + offset) << conv_.bias_shift;
  }

  void add_taps(const Call& call, int64_t image, int64_t y, int64_t x, double* sums) const {
    const Dims& strides = inputs_[0].strides;
    for (int64_t i = 0; i < conv_.window.y.kernel; ++i) {
      const int64_t row = conv_.source(conv_.window.y, y, i);
      for (int64_t j = 0; row >= 0 && j < conv_.window.x.kernel; ++j) {
        const int64_t column = conv_.source(conv_.window.x, x, j);
        if (column < 0) continue;
        const int64_t pixel = image * strides[0] + row * strides[2] + column * strides[3];
        const int64_t tap = i * conv_.weights.row + j * conv_.weights.column;
        kernels_->add_fixed_point_tap({conv_.groups, conv_.group_inputs, conv_.group_outputs,
                                       conv_.weights.group, conv_.weights.input,
                                       call.input<int16_t>(0) + pixel, call.input<int16_t>(1) + tap,
                                       sums});
      }
    }
  }

  const TypedKernels* kernels_;
  std::vector<TensorInfo> inputs_;
  TensorInfo output_;
  FixedPointConvolution conv_;
  Scratch<double> biases_;
  Scratch<double> sums_;
};

}  // namespace

Offers fixed_point_convolution_offers(const Machine& machine, const Request& request) {
  const FixedPointConvolution conv(request.op, request.input_infos(), request.output());
  const int output_axis = conv.is_transposed && conv.group_outputs > 1 ? 1 : 0;
  return sole_offer(machine, "fixed_point",
                    {Layout::channels_last(), Layout::innermost(output_axis)},
                    Layout::channels_last(), routine_of_tasks<FixedPointRows>);
}

Offers typed_offers(const Machine& machine, const ScaledMultiply& op, const Request& request) {
  const Rescaling by = rescaling_of(op, request.input(0), request.input(1), request.output());
  const auto loop = [&kernels = machine.typed_kernels, by, a = request.input(0).type,
                     b = request.input(1).type, result = request.output().type](
                        const MapInputs& inputs, void* output, int64_t count) {
    constexpr int64_t chunk = 512;
    std::array<double, chunk> left;
    std::array<double, chunk> right;
    std::array<double, chunk> products;
    std::array<uint16_t, chunk> words;
    for (int64_t done = 0; done < count; done += chunk) {
      const int64_t part = std::min(chunk, count - done);
      const auto widen = [&](const void* input, DType type, double* target) {
        const std::byte* first = static_cast<const std::byte*>(input) + done * size_of(type);
        kernels.cast(type, DType::f64)({first}, target, part);
      };
      widen(inputs.of[0], a, left.data());
      widen(inputs.of[1], b, right.data());
      kernels.binary(Binary::Function::multiply, DType::f64)({left.data(), right.data()},
                                                             products.data(), part);
      kernels.rescale(by, products.data(), words.data(), part);
      std::byte* target = static_cast<std::byte*>(output) + done * size_of(result);
      kernels.cast(DType::u16, result)({words.data()}, target, part);
    }
  };
  return map_offers(machine, loop);
}

}  // namespace tilewise::cpu
