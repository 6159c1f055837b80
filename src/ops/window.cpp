#include "ops/window.h"

namespace tilewise {
namespace {

// With parameters below this, and inputs below it too, no position overflows.
constexpr int64_t limit = INT32_MAX;

void check(const Window& window) {
  const auto check_range = [](const char* name, int64_t value, int64_t lowest) {
    require(value >= lowest && value <= limit, "the {} must be from {} to {}, not {}", name, lowest,
            limit, value);
  };
  check_range("kernel size", window.kernel, 1);
  check_range("stride", window.stride, 1);
  check_range("dilation", window.dilation, 1);
  check_range("dilated kernel size", window.extent(), 1);
  check_range("padding", window.pad_before, -limit);
  check_range("padding", window.pad_after, -limit);
  check_range("input's height and width", window.input, 0);
}

Window slide(Window window, bool ceil_mode = false) {
  check(window);
  const int64_t padded = window.input + window.pad_before + window.pad_after;
  const int64_t room = padded - window.extent();
  window.output = (ceil_mode ? ceil_div(room, window.stride) : floor_div(room, window.stride)) + 1;
  require(window.output >= 1, "a kernel that spans {} does not fit in an input of {} ({} padded)",
          window.extent(), window.input, padded);
  if (ceil_mode && window.position(window.output - 1) >= window.input) --window.output;
  return window;
}

int64_t uncropped_size(const Window& window, int64_t output_padding) {
  check(window);
  require(window.input > 0, "the input's height and width cannot be 0");
  require(output_padding >= 0 && output_padding < std::max(window.stride, window.dilation),
          "the output padding {} must be from 0 to below the stride {} or the dilation {}",
          output_padding, window.stride, window.dilation);
  return (window.input - 1) * window.stride + window.extent() + output_padding;
}

Window spread(Window window, int64_t output_padding) {
  const int64_t full = uncropped_size(window, output_padding);
  window.output = full - window.pad_before - window.pad_after;
  require(window.output >= 1, "the pads {} and {} leave nothing of an output of {}",
          window.pad_before, window.pad_after, full);
  return window;
}

Window2d unresolved(const Dims& input, Size2d kernel, Size2d stride, Size2d dilation, Pads2d pads) {
  return {
      .y = {input[2], 0, kernel.height, stride.height, dilation.height, pads.top, pads.bottom},
      .x = {input[3], 0, kernel.width, stride.width, dilation.width, pads.left, pads.right},
  };
}

Pad::Amount share(int64_t total, OddPad odd) {
  const int64_t half = total / 2;
  return odd == OddPad::after ? Pad::Amount{half, total - half} : Pad::Amount{total - half, half};
}

}  // namespace

Window2d window_of(const Conv2d& op, const Dims& input, const Dims& weights) {
  const auto [y, x] = unresolved(input, {weights[2], weights[3]}, op.stride, op.dilation, op.pads);
  return {slide(y), slide(x)};
}

Window2d window_of(const Deconv2d& op, const Dims& input, const Dims& weights) {
  const auto [y, x] = unresolved(input, {weights[2], weights[3]}, op.stride, op.dilation, op.pads);
  return {spread(y, op.output_padding.height), spread(x, op.output_padding.width)};
}

Window2d window_of(const Pool2d& op, const Dims& input) {
  require(std::min({op.pads.top, op.pads.left, op.pads.bottom, op.pads.right}) >= 0,
          "the pads cannot be negative");
  const auto [y, x] = unresolved(input, op.kernel, op.stride, op.dilation, op.pads);
  return {slide(y, op.ceil_mode), slide(x, op.ceil_mode)};
}

Window2d window_of(const WinogradInputTransform& op, const Dims& input) {
  const auto [y, x] = unresolved(input, op.kernel, {}, {}, op.pads);
  return {slide(y), slide(x)};
}

Pad::Amount same_pads(const Window& window, OddPad odd) {
  check(window);
  const int64_t output = ceil_div(window.input, window.stride);
  const int64_t total = (output - 1) * window.stride + window.extent() - window.input;
  return share(std::max<int64_t>(total, 0), odd);
}

Pad::Amount deconv_pads(const Window& window, int64_t output_padding, OddPad odd) {
  require(window.output >= 1, "the output size must be positive, not {}", window.output);
  const int64_t total = uncropped_size(window, output_padding) - window.output;
  return total < 0 ? Pad::Amount{0, total} : share(total, odd);
}

}  // namespace tilewise
