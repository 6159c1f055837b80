// Where the kernel is as large as the stride, each output comes from one input pixel, and there is
// so little arithmetic that changing the layout on the way in and out costs a third as much again.
// So for NCHW tensors the product is turned around: the weights are the left matrix, with a row for
// each channel and tap, and pixels lie across the vectors. The results for the taps of one kernel
// row are then interleaved into a row of the output.
#include "cpu/conv/planar_deconv.h"

#include "core/copy_elements.h"
#include "core/strides.h"

namespace tilewise::cpu {
namespace {

/// The pixels of an input row that one task takes. A multiple of every panel width.
constexpr int64_t span_width = 128;

class PlanarDeconv {
 public:
  PlanarDeconv(const Machine& machine, const Request& request, const Tensor& weights,
               WeightCache& cache)
      : kernels_(&machine.kernels),
        shape_(request.input(0).shape),
        input_(request.input(0).strides),
        output_(request.output().strides),
        kernel_{weights.shape()[2], weights.shape()[3]},
        depth_(shape_[1]),
        lines_(weights.shape()[1] * kernel_.height),
        spans_(ceil_div(shape_[3], span_width)),
        activation_(activation_of(std::get<Deconv2d>(request.op).activation)),
        scale_(request.fusion.channel_scale) {
    const Tensor by_tap = weights.transpose({1, 2, 3, 0});
    packed_ = cache.get(weights, {}, "planar", weights.info().elements(), [&](float* target) {
      copy_elements(by_tap.info(), by_tap.raw_data(), dense(by_tap.info()), target);
    });
    weight_rows_.resize(lines_ * kernel_.width);
    for (size_t row = 0; row < weight_rows_.size(); ++row) {
      weight_rows_[row] = packed_.get() + row * depth_;
    }
    panels_ = workspace_.add<float>(depth_ * span_width, machine.threads());
    products_ = workspace_.add<float>(rows_at_once() * span_width, machine.threads());
    product_rows_ = workspace_.add<float*>(rows_at_once(), machine.threads());
  }

  int64_t tasks() const { return shape_[0] * shape_[2] * spans_; }
  int64_t workspace_bytes() const { return workspace_.bytes(); }

  void run(const ConvData& data, int64_t task, int worker) const {
    const int64_t image = task / spans_ / shape_[2];
    const int64_t y = task / spans_ % shape_[2];
    const int64_t x = task % spans_ * span_width;
    const int64_t count = std::min(span_width, shape_[3] - x);
    float* b = panels_.in(data.workspace, worker);
    pack_pixels(data.input + input_.offset(image, y, x), count, b);
    float** c = product_rows_.in(data.workspace, worker);
    for (int64_t row = 0; row < rows_at_once(); ++row) {
      c[row] = products_.in(data.workspace, worker) + row * span_width;
    }

    const auto line_at = [&](int64_t line) {
      return data.output + line / kernel_.height * output_.channel +
             output_.offset(image, y * kernel_.height + line % kernel_.height, x * kernel_.width);
    };
    for (int64_t first = 0; first < lines_; first += lines_at_once()) {
      const int64_t last = std::min(first + lines_at_once(), lines_);
      kernels_->gemm({.rows = (last - first) * kernel_.width,
                      .columns = count,
                      .depth = depth_,
                      .a = &weight_rows_[first * kernel_.width],
                      .b = b,
                      .b_rows = depth_,
                      .c = c});
      for (int64_t line = first; line < last; ++line) {
        const int64_t channel = line / kernel_.height;
        kernels_->interleave(
            {.ways = kernel_.width,
             .count = count,
             .input = c[(line - first) * kernel_.width],
             .input_stride = span_width,
             .scale = scale_.empty() ? 1 : scale_[channel],
             .shift = data.bias != nullptr ? data.bias[channel] : 0,
             .activation = activation_,
             .output = line_at(line),
             .next_output = line_at(std::min(line + lines_at_once(), lines_ - 1))});
      }
    }
  }

 private:
  int64_t lines_at_once() const { return kernels_->tile_rows; }
  int64_t rows_at_once() const { return lines_at_once() * kernel_.width; }

  void pack_pixels(const float* pixels, int64_t count, float* panels) const {
    const TapMatrix matrix{.data = reinterpret_cast<const std::byte*>(pixels),
                           .columns = count,
                           .depth = depth_,
                           .column_stride = 1,
                           .depth_stride = input_.channel};
    for (int64_t first = 0; first < count; first += kernels_->panel_width) {
      pack_panel(*kernels_, matrix, first, panels);
    }
  }

  const Kernels* kernels_;
  Dims shape_;  // of the input
  ImageStrides input_;
  ImageStrides output_;
  Size2d kernel_;
  int64_t depth_;
  int64_t lines_;  // of output, for a row of input
  int64_t spans_;  // in a row of input
  Activation activation_;
  std::vector<float> scale_;
  WeightCache::Packed packed_;
  std::vector<const float*> weight_rows_;

  WorkspaceLayout workspace_;
  Scratch<float> panels_;
  Scratch<float> products_;
  Scratch<float*> product_rows_;
};

ConvRoutine configure_planar(const Machine& machine, const Request& request, const Tensor& weights,
                             WeightCache& cache) {
  const auto deconv = std::make_shared<const PlanarDeconv>(machine, request, weights, cache);
  const auto run = [deconv, &machine](const ConvData& data) {
    machine.pool.parallel_for(deconv->tasks(),
                              [&](int64_t task, int worker) { deconv->run(data, task, worker); });
  };
  return {run, deconv->workspace_bytes()};
}

}  // namespace

std::optional<Offer> planar_deconv_offer(const Machine& machine, const Deconv2d& op,
                                         const Request& request, double rival_cost) {
  const TensorInfo& input = request.input(0);
  const Size2d kernel{request.input(1).shape[2], request.input(1).shape[3]};
  const bool tiles_the_output = kernel == op.stride && op.dilation == Size2d{} &&
                                op.pads == Pads2d{} && op.output_padding == Size2d{0, 0};
  if (!tiles_the_output || kernel.width < 2 || kernel.width > 4 || op.groups > 1 ||
      request.fusion.residual) {
    return std::nullopt;
  }
  // It wins by the copies that it saves, so only where the input is planar as it stands.
  const bool saves_copies = !Layout::channels_last().accepts(input) && input.strides[3] == 1 &&
                            input.shape[3] >= machine.kernels.panel_width;
  return conv_offer(request, "planar_gemm", rival_cost * (saves_copies ? 0.8 : 1.2),
                    {.family = ConvAlgorithm::Family::planar},
                    std::bind_front(configure_planar, std::cref(machine)));
}

}  // namespace tilewise::cpu
