// Quantised convolution as a product: a row for each output pixel, which holds the pixels under its
// taps. Only a block of those rows exists at a time.
#include "cpu/quantized/convolution.h"
#include "cpu/quantized/product.h"

namespace tilewise::cpu {
namespace {

ProductShape unfolded_shape(const ConvShape& conv) {
  return {conv.groups, conv.pixels(), conv.group_outputs, conv.taps() * conv.group_inputs, true};
}

/// Fills the block's rows for the pixels of one row of the output.
class Unfolder {
 public:
  explicit Unfolder(const IntegerConvolution& conv)
      : conv_(conv),
        taps_adjoin_(conv.x.dilation * conv.input.pixel == conv.group_inputs),
        inside_{ceil_div(conv.x.pad_before, conv.x.stride),
                floor_div(conv.x.input + conv.x.pad_before - conv.x.extent(), conv.x.stride) + 1} {}

  /// `row` is that of the block for the first of the `pixels`.
  void unfold(const IntegerProduct::Block& block, int64_t row, const std::byte* image, int64_t y,
              Range pixels) const {
    const int64_t channels = conv_.group_inputs;
    const int64_t kernel_row = conv_.x.kernel * channels;
    const int64_t leap = conv_.x.stride * conv_.input.pixel;
    const int64_t begin = std::clamp(inside_.begin, pixels.begin, pixels.end);
    const int64_t end = std::clamp(inside_.end, begin, pixels.end);
    for (int64_t tap_y = 0; tap_y < conv_.y.kernel; ++tap_y) {
      const int64_t input_y = conv_.y.position(y, tap_y);
      if (!conv_.y.contains(input_y)) {
        block.stage(row, pixels.size(), tap_y * kernel_row, kernel_row, nullptr, 0);
        continue;
      }
      const auto stage = [&](int64_t x, int64_t count, Range taps, bool is_inside) {
        const int64_t together = taps_adjoin_ || !is_inside ? taps.size() : 1;
        for (int64_t tap = taps.begin; tap < taps.end; tap += together) {
          const int64_t offset = conv_.input.offset(0, input_y, conv_.x.position(x, tap));
          block.stage(row + x - pixels.begin, count, tap_y * kernel_row + tap * channels,
                      together * channels, is_inside ? image + offset : nullptr, leap);
        }
      };
      if (begin < end) stage(begin, end - begin, {0, conv_.x.kernel}, true);
      for (const Range edge : {Range{pixels.begin, begin}, Range{end, pixels.end}}) {
        for (int64_t x = edge.begin; x < edge.end; ++x) {
          const Range taps = conv_.x.taps_inside(x);
          stage(x, 1, {0, taps.begin}, false);
          stage(x, 1, taps, true);
          stage(x, 1, {taps.end, conv_.x.kernel}, false);
        }
      }
    }
  }

 private:
  IntegerConvolution conv_;
  bool taps_adjoin_;  // so that a row of the kernel is one run of the input
  Range inside_;      // the outputs that have no tap in the pads to the left or right
};

/// A pointwise convolution whose rows follow one another evenly is one long row.
IntegerConvolution with_joined_rows(IntegerConvolution conv) {
  const auto is_plain = [](const Window& w) {
    return w.kernel == 1 && w.stride == 1 && w.pad_before == 0 && w.input == w.output;
  };
  if (is_plain(conv.y) && is_plain(conv.x) && conv.input.row == conv.x.input * conv.input.pixel &&
      conv.output.row == conv.x.output * conv.output.pixel) {
    conv.x.input = conv.x.output *= conv.y.output;
    conv.y.input = conv.y.output = 1;
  }
  return conv;
}

}  // namespace

double unfolded_cost(const Machine& machine, const GemmKernel& kernel, const ConvShape& shape) {
  return integer_product_cost(machine, kernel, unfolded_shape(shape));
}

Routine configure_unfolded(const Machine& machine, const GemmKernel& kernel,
                           const IntegerConvolution& given, const Request& request,
                           WeightCache& cache) {
  const IntegerConvolution conv = with_joined_rows(given);
  const auto weights = [view = conv.weights](const std::byte* data, int64_t group) {
    const auto& [type, shape, strides, quantization] = view.info;
    return TapMatrix{.data = data + view.offset + group * strides[0],
                     .columns = shape[1],
                     .depth = shape[2],
                     .taps = {shape[3], shape[4]},
                     .column_stride = strides[1],
                     .depth_stride = strides[2],
                     .tap_strides = {strides[3], strides[4]}};
  };
  const std::string part = formatted("{} {} {}", conv.weights.offset, conv.weights.info.shape,
                                     conv.weights.info.strides);
  const IntegerProduct product(machine, kernel, unfolded_shape(conv), request, conv.activation,
                               weights, part, cache);
  const int64_t group_bytes = conv.group_outputs * size_of(request.output().type);

  const auto run = [=, unfolder = Unfolder(conv)](const Call& call) {
    product.run(call, [&](const IntegerProduct::Block& block) {
      const std::byte* input = call.inputs[0] + block.matrix * conv.group_inputs;
      std::byte* output = call.outputs[0] + conv.output_start + block.matrix * group_bytes;
      int64_t x = block.first_row % conv.x.output;
      int64_t line = block.first_row / conv.x.output;
      for (int64_t row = 0; row < block.rows; x = 0, ++line) {
        const int64_t image = line / conv.y.output;
        const int64_t y = line % conv.y.output;
        const int64_t end = std::min(conv.x.output, x + block.rows - row);
        unfolder.unfold(block, row, input + image * conv.input.image, y, {x, end});
        for (; x < end; ++x) block.outputs[row++] = output + conv.output.offset(image, y, x);
      }
    });
  };
  return {run, product.workspace_bytes()};
}

}  // namespace tilewise::cpu
