#include "ops/local_response.h"

#include <algorithm>

#include "core/fail.h"
#include "ops/infer.h"

namespace tilewise {

ResponseWindow::ResponseWindow(const LocalResponseNorm& op, const Dims& shape) : factor(op.alpha) {
  using enum LocalResponseNorm::Region;
  const Dims axes = op.region == across_maps  ? Dims{1}
                    : op.region == within_row ? Dims{3}
                                              : Dims{2, 3};
  for (const int64_t each : axes) {
    const auto axis = static_cast<int>(each);
    before[axis] = std::min((op.size - 1) / 2, shape[axis] - 1);
    after[axis] = std::min(op.size / 2, shape[axis] - 1);
    terms *= std::min(before[axis] + 1 + after[axis], shape[axis]);
    factor /= static_cast<double>(op.size);
  }
}

TensorInfo output_of(const LocalResponseNorm& op, Infos inputs) {
  expect_count(inputs, 1, 1);
  expect_floats(inputs);
  expect_rank(inputs[0], 4, "input", "[N,C,H,W]");
  require(op.size >= 1, "the size must be at least 1, not {}", op.size);
  require(op.region <= LocalResponseNorm::Region::within_map, "there is no region {}",
          static_cast<int>(op.region));
  return inputs[0];
}

}  // namespace tilewise
