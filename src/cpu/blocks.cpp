#include "cpu/blocks.h"

#include "core/strides.h"

namespace tilewise::cpu {

Blocks::Blocks(const Dims& shape, const StrideList& strides, int64_t elements)
    : outer_(shape, strides), columns_(outer_.take_innermost()) {
  std::optional<Loop> crossing;
  for (int tensor = 1; tensor < std::ssize(strides) && !crossing; ++tensor) {
    if (column_stride(tensor) != 0 && column_stride(tensor) != 1) {
      crossing = outer_.take_contiguous(tensor);
    }
  }
  rows_ = crossing ? *crossing : outer_.take_innermost();
  const int64_t fewest_rows = crossing ? std::min<int64_t>(rows_.size, 64) : 1;
  width_ = std::min(columns_.size, elements / fewest_rows / 16 * 16);
  height_ = elements / width_;
  if (height_ > 16) height_ = height_ / 16 * 16;
  across_ = ceil_div(columns_.size, width_);
  down_ = ceil_div(rows_.size, height_);
  layers_ = outer_.take_innermost();
  thickness_ = std::max<int64_t>(elements / (width_ * std::min(height_, rows_.size)), 1);
  stacks_ = ceil_div(layers_.size, thickness_);
}

Blocks Blocks::of_map(const TensorInfo& output, std::span<const TensorInfo> inputs,
                      int64_t elements) {
  StrideList strides{output.strides};
  for (const TensorInfo& input : inputs) {
    strides.push_back(broadcast_to(input, output.shape).strides);
  }
  return {output.shape, strides, elements};
}

void Blocks::for_each_in(int64_t task, FunctionRef<void(const Block&)> visit) const {
  const int64_t column = task % across_ * width_;
  const int64_t row = task / across_ % down_ * height_;
  const int64_t stack = task / across_ / down_;
  const int64_t layer = stack % stacks_ * thickness_;
  Block block{std::min(height_, rows_.size - row), std::min(width_, columns_.size - column),
              outer_.offsets(stack / stacks_)};
  for (size_t i = 0; i < block.start.size(); ++i) {
    block.start[i] +=
        layer * layers_.strides[i] + row * rows_.strides[i] + column * columns_.strides[i];
  }
  for (int64_t left = std::min(thickness_, layers_.size - layer); left > 0; --left) {
    visit(block);
    for (size_t i = 0; i < block.start.size(); ++i) block.start[i] += layers_.strides[i];
  }
}

}  // namespace tilewise::cpu
