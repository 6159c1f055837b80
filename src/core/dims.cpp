#include <tilewise/dims.h>

#include "core/fail.h"

namespace tilewise {
namespace {

int checked_rank(size_t rank) {
  require_supported(rank <= max_rank, "a tensor may have at most {} axes, not {}", max_rank, rank);
  return static_cast<int>(rank);
}

}  // namespace

Dims::Dims(std::span<const int64_t> values) : size_(checked_rank(values.size())) {
  std::copy(values.begin(), values.end(), begin());
}

Dims Dims::filled(int count, int64_t value) {
  Dims dims;
  dims.size_ = checked_rank(count);
  std::fill(dims.begin(), dims.end(), value);
  return dims;
}

void Dims::insert(int axis, int64_t value) {
  size_ = checked_rank(size_ + 1);
  for (int i = size_ - 1; i > axis; --i) values_[i] = values_[i - 1];
  values_[axis] = value;
}

void Dims::erase(int axis) {
  std::copy(begin() + axis + 1, end(), begin() + axis);
  --size_;
}

std::string to_string(const Dims& dims) {
  std::string text;
  for (const int64_t value : dims) text += formatted("{}{}", text.empty() ? "" : ",", value);
  return formatted("[{}]", text);
}

}  // namespace tilewise
