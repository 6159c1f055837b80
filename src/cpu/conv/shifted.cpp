// A convolution of stride 1 as a staged product whose inputs are staged only once. The padded image
// is taken as one list of pixels, line after line. Each tap then reads that list from another
// start. The positions that fall into the padding are computed too, and thrown away.
#include <algorithm>

#include "cpu/conv/gemm.h"

namespace tilewise::cpu {
namespace {

/// The positions from one line to the next, or from one image to the next. The zeros after one are
/// those before the next, as far as they can be.
int64_t pitch_of(const Window& window) {
  const int64_t padded = window.output + window.extent() - 1;
  if (window.pad_before <= 0) return padded;
  return std::min(padded, std::max({window.output, window.input + window.pad_before,
                                    padded - window.pad_before}));
}

/// A wide image is cut into bands, since a block also reads the lines below it.
class PixelList {
 public:
  PixelList(const ConvShape& conv, const GemmKernel& kernel)
      : conv_(conv),
        kernel_(&kernel),
        band_width_(even_part(conv.x.output, std::max<int64_t>(128, 8 * conv.x.extent()))),
        bands_(ceil_div(conv.x.output, band_width_)),
        pitch_(bands_ == 1 ? pitch_of(conv.x) : band_width_ + conv.x.extent() - 1),
        lines_(pitch_of(conv.y)) {}

  GemmShape gemm_shape() const {
    const int64_t last_line = (conv_.batch * bands_ - 1) * lines_ + conv_.y.output - 1;
    return {conv_.groups,
            last_line * pitch_ + band_width_,
            conv_.group_outputs,
            conv_.taps(),
            conv_.group_inputs,
            kernel_,
            conv_.types,
            TapShifts{conv_.x.kernel, conv_.y.dilation * pitch_, conv_.x.dilation}};
  }

  /// Positions within one line. Those before `outputs` have an output, unless y is past the last.
  struct Run : PixelRun {
    int64_t outputs;
  };

  template <typename Visit>
  void for_each_run(int64_t first, int64_t count, const Visit& visit) const {
    int64_t line = first / pitch_;
    for (int64_t row = 0, x = first % pitch_; row < count; x = 0, ++line) {
      const int64_t band = line / lines_;
      const int64_t left = band % bands_ * band_width_;
      const int64_t length = std::min(pitch_ - x, count - row);
      const int64_t outputs = std::min(band_width_, conv_.x.output - left) - x;
      visit(Run{{band / bands_, line % lines_, left + x, length, row},
                std::clamp<int64_t>(outputs, 0, length)});
      row += length;
    }
  }

 private:
  ConvShape conv_;
  const GemmKernel* kernel_;
  int64_t band_width_;
  int64_t bands_;
  int64_t pitch_;
  int64_t lines_;
};

class ShiftedConvolution {
 public:
  ShiftedConvolution(const Machine& machine, const GemmKernel& kernel, const Convolution& conv,
                     const ConvWeights& weights, WeightCache& cache)
      : conv_(conv),
        pixels_(conv, kernel),
        weights_(machine, weights, cache, kernel),
        gemm_(machine, pixels_.gemm_shape(), conv.activation, conv.residual.has_value(),
              workspace_),
        discarded_(workspace_.add<float>(conv.group_outputs, machine.threads())),
        zeros_(std::max(conv.group_inputs, conv.group_outputs)) {}

  int64_t workspace_bytes() const { return workspace_.bytes(); }

  void operator()(const ConvData& data) const {
    gemm_.run(data.workspace, [&](GemmBlock& block) {
      block.b = weights_.panels.get() + block.matrix * (weights_.floats / conv_.groups);
      block.bias = data.bias != nullptr ? data.bias + block.matrix * conv_.group_outputs : nullptr;
      locate_inputs(data, block);
      locate_results(data, block);
    });
  }

 private:
  void locate_inputs(const ConvData& data, GemmBlock& block) const {
    const GemmShape shape = pixels_.gemm_shape();
    block.upcoming = std::min(block.rows, shape.rows - block.first_row - block.rows);
    const int64_t count = shape.inputs_of(block.rows) + block.upcoming;
    const DType type = conv_.types.a;
    const float* input = advanced(data.input, block.matrix * conv_.group_inputs, type);
    pixels_.for_each_run(block.first_row, count, [&](const PixelRun& run) {
      const int64_t y = conv_.y.position(run.y);
      const bool has_line = run.image < conv_.batch && conv_.y.contains(y);
      const int64_t x = conv_.x.position(run.x);
      const int64_t end = has_line ? std::clamp<int64_t>(conv_.x.input - x, 0, run.count) : 0;
      const int64_t begin = std::clamp<int64_t>(-x, 0, end);
      const float** table = block.a + run.row;
      std::fill(table, table + begin, zeros_.data());
      std::fill(table + end, table + run.count, zeros_.data());
      if (begin == end) return;
      const float* first = advanced(input, conv_.input.offset(run.image, y, x + begin), type);
      list_rows(table + begin, end - begin, first, conv_.input.pixel, type);
    });
  }

  void locate_results(const ConvData& data, GemmBlock& block) const {
    float* discarded = discarded_.in(data.workspace, block.worker);
    std::fill_n(discarded, conv_.group_outputs, 0.0F);
    std::fill_n(block.c, block.rows, discarded);
    if (conv_.residual) std::fill_n(block.residual, block.rows, zeros_.data());
    pixels_.for_each_run(block.first_row, block.rows, [&](PixelList::Run run) {
      run.count = run.y < conv_.y.output ? run.outputs : 0;
      if (run.count > 0) locate_outputs(conv_, data, run, block);
    });
  }

  Convolution conv_;
  PixelList pixels_;
  GemmWeights weights_;
  WorkspaceLayout workspace_;
  BlockedGemm gemm_;
  Scratch<float> discarded_;
  std::vector<float> zeros_;
};

}  // namespace

void add_shifted(const Machine& machine, const ConvShape& shape, ConvAlgorithms& algorithms) {
  if (shape.taps() < 2 || shape.y.stride > 1 || shape.x.stride > 1) return;
  // The padding of a widely dilated kernel would be most of the work.
  const auto is_compact = [](const Window& window) { return window.extent() <= 64; };
  if (!is_compact(shape.y) || !is_compact(shape.x)) return;
  for (const GemmKernel* kernel : conv_gemm_kernels(machine, shape)) {
    if (!is_staged(*kernel)) continue;
    const auto configure = [&machine, kernel](const Convolution& conv, const ConvWeights& weights,
                                              WeightCache& cache) {
      const ShiftedConvolution convolution(machine, *kernel, conv, weights, cache);
      return ConvRoutine{convolution, convolution.workspace_bytes()};
    };
    algorithms.push_back({ConvAlgorithm::Family::staged, algorithm_name(*kernel, "shifted"),
                          gemm_cost(machine, PixelList(shape, *kernel).gemm_shape()), configure,
                          kernel->format});
  }
}

}  // namespace tilewise::cpu
