// The geometry of a sliding window, resolved once, an axis at a time.
#pragma once

#include <tilewise/operators.h>

#include <algorithm>

#include "core/arithmetic.h"

namespace tilewise {

/// The integers in [begin, end).
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

/// Output o reads input  o * stride - pad_before + tap * dilation  for each tap of the kernel.
/// In a deconvolution, input and output swap those roles.
struct Window {
  int64_t input = 0;
  int64_t output = 0;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  int64_t extent() const { return (kernel - 1) * dilation + 1; }
  int64_t position(int64_t out, int64_t tap = 0) const {
    return out * stride - pad_before + tap * dilation;
  }
  bool contains(int64_t place) const { return place >= 0 && place < input; }

  /// The taps of an output whose positions lie in `places`.
  Range taps_within(int64_t out, Range places) const {
    const int64_t first = position(out);
    if (first >= places.begin && first + extent() <= places.end) return {0, kernel};
    const int64_t begin = std::clamp<int64_t>(ceil_div(places.begin - first, dilation), 0, kernel);
    return {begin, std::clamp(ceil_div(places.end - first, dilation), begin, kernel)};
  }
  Range taps_inside(int64_t out) const { return taps_within(out, {0, input}); }
  /// Of `count` places that are a stride apart from `start` on, those inside the input.
  Range strides_inside(int64_t start, int64_t count) const {
    const int64_t begin = std::clamp<int64_t>(ceil_div(-start, stride), 0, count);
    return {begin, std::clamp(ceil_div(input - start, stride), begin, count)};
  }
  /// What an average divides by.
  int64_t tap_count(int64_t out, bool count_pads) const {
    return (count_pads ? taps_within(out, {-pad_before, input + pad_after}) : taps_inside(out))
        .size();
  }
};

/// Cuts a range of outputs into runs that have the same taps inside, and calls `visit(run, taps)`.
template <typename Visit>
void for_each_run_of_taps(const Window& window, Range outputs, const Visit& visit) {
  const int64_t whole_end =
      floor_div(window.input + window.pad_before - window.extent(), window.stride) + 1;
  while (outputs.size() > 0) {
    const Range taps = window.taps_inside(outputs.begin);
    const int64_t end =
        taps.size() == window.kernel ? std::min(whole_end, outputs.end) : outputs.begin + 1;
    visit(Range{outputs.begin, end}, taps);
    outputs.begin = end;
  }
}

struct Window2d {
  Window y;
  Window x;
};

// Each takes the shapes of the operator's inputs, of rank 4, and throws if there is no such window.
Window2d window_of(const Conv2d& op, const Dims& input, const Dims& weights);
Window2d window_of(const Deconv2d& op, const Dims& input, const Dims& weights);
Window2d window_of(const Pool2d& op, const Dims& input);
Window2d window_of(const WinogradInputTransform& op, const Dims& input);

/// Which end of an axis gets the odd element when a total of padding is shared out.
enum class OddPad : uint8_t { before, after };

// These take a window's input, kernel, stride and dilation, and throw if those are impossible.

/// The pads with which a convolution or pooling gives ceil(input / stride) outputs.
Pad::Amount same_pads(const Window& window, OddPad odd);
/// The pads with which a deconvolution gives `window.output` outputs. If it gives too few with
/// none, it is extended at the end.
Pad::Amount deconv_pads(const Window& window, int64_t output_padding, OddPad odd);

}  // namespace tilewise
