#include "runtime/plan/view_chain.h"

#include <algorithm>

namespace tilewise {

ViewChain::ViewChain(const Dims& shape) {
  int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (shape[axis] > 1) factors_.insert(factors_.begin(), {shape[axis], stride});
    stride *= shape[axis];
  }
}

bool ViewChain::transpose(const Dims& shape, const Dims& order) {
  std::vector<std::vector<Factor>> axes(shape.size());
  auto next = factors_.begin();
  for (int axis = 0; axis < shape.size(); ++axis) {
    for (int64_t left = shape[axis]; left > 1;) {
      const int64_t taken = std::min(left, next->size);
      if (std::max(left, next->size) % taken != 0) return false;
      left /= taken;
      next->size /= taken;
      axes[axis].push_back({taken, next->stride * next->size});
      if (next->size == 1) ++next;
    }
  }
  factors_.clear();
  for (const int64_t axis : order) {
    factors_.insert(factors_.end(), axes[axis].begin(), axes[axis].end());
  }
  return true;
}

std::optional<ViewChain::Equivalent> ViewChain::equivalent() const {
  const auto rank = static_cast<int>(factors_.size());
  if (rank > max_rank) return std::nullopt;
  Equivalent views{{Dims::filled(rank, 1)}, {}};
  for (const Factor& factor : factors_) {
    const auto lies_outside = [&](const Factor& other) { return other.stride > factor.stride; };
    const auto axis = static_cast<int>(std::ranges::count_if(factors_, lies_outside));
    views.split.shape[axis] = factor.size;
    views.transpose.order.push_back(axis);
  }
  return views;
}

}  // namespace tilewise
