// The parts that the axes of a Resize play on the CPU, which follow from the output's strides.
#pragma once

#include <span>
#include <vector>

#include "backend/backend.h"
#include "ops/window.h"

namespace tilewise::cpu {

/// One axis of the two tensors. If it has no table, each output is the input of the same index.
struct ResampledAxis {
  int64_t size = 1;
  int64_t input_stride = 0;
  int64_t output_stride = 0;
  int64_t taps = 1;
  std::vector<int64_t> firsts{};
  std::vector<float> weights{1};
  std::vector<uint8_t> outside{};  ///< empty, if no output is

  bool is_resized() const { return !firsts.empty(); }
  bool is_outside(int64_t i) const { return !outside.empty() && outside[i] != 0; }
  int64_t first(int64_t i) const { return is_resized() ? firsts[i] : i; }
  std::span<const float> weights_of(int64_t i) const {
    return std::span(weights).subspan(is_resized() ? i * taps : 0, taps);
  }
};

struct ResizeRoles {
  explicit ResizeRoles(const Request& request);

  // A part that no axis plays has a size of 1.
  std::vector<ResampledAxis> planes;  ///< all the others, resized or not, outermost first
  ResampledAxis rows;                 ///< the next that is resized, or else any other
  ResampledAxis columns;              ///< the innermost that is resized
  ResampledAxis depth;                ///< the innermost, if it is not resized: often the channels
  /// The columns around the middle whose taps, none of weight 0, repeat one input further on after
  /// every two. That is all but the edges of an axis that doubles, and there no gather is needed.
  Range doubled{};
};

}  // namespace tilewise::cpu
