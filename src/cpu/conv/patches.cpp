#include "cpu/conv/patches.h"

#include <algorithm>

namespace tilewise::cpu {
namespace {

/// For up to `count` outputs from `first` on.
Window window_of_patch(Window window, int64_t first, int64_t count) {
  window.pad_before = -window.position(first);
  window.output = std::min(count, window.output - first);
  return window;
}

}  // namespace

ConvRoutine configure_patches(const Convolution& conv, const PatchSize& size,
                              FunctionRef<ConvRoutine(const Convolution&)> configure) {
  ConvSequence patches(conv.types);
  for (int64_t image = 0; image < conv.batch; image += size.images) {
    for (int64_t y = 0; y < conv.y.output; y += size.rows) {
      for (int64_t x = 0; x < conv.x.output; x += size.columns) {
        Convolution patch = conv;
        patch.batch = std::min(size.images, conv.batch - image);
        patch.y = window_of_patch(conv.y, y, size.rows);
        patch.x = window_of_patch(conv.x, x, size.columns);
        patches.add(configure(patch),
                    {.input = conv.input.offset(image, 0, 0),
                     .residual = conv.residual.value_or(ImageStrides{}).offset(image, y, x),
                     .output = conv.output.offset(image, y, x)});
      }
    }
  }
  return std::move(patches).routine();
}

}  // namespace tilewise::cpu
