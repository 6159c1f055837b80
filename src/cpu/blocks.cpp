#include "cpu/blocks.h"

namespace tilewise::cpu {

Blocks::Blocks(const Dims& shape, const std::vector<Dims>& strides, int64_t elements)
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
}

Blocks::Block Blocks::operator[](int64_t index) const {
  const int64_t column = index % across_ * width_;
  const int64_t row = index / across_ % down_ * height_;
  Block block{std::min(height_, rows_.size - row), std::min(width_, columns_.size - column),
              outer_.offsets(index / across_ / down_)};
  for (size_t i = 0; i < block.start.size(); ++i) {
    block.start[i] += row * rows_.strides[i] + column * columns_.strides[i];
  }
  return block;
}

}  // namespace tilewise::cpu
