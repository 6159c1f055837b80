#include "graph/datum.h"

#include "core/arithmetic.h"
#include "core/fail.h"
#include "reference/numbers.h"

namespace tilewise {

void expect_item_type(DType type, const TensorInfo& item) {
  require(item.type == type, "a sequence of {} cannot hold {}", type, item);
}

Sequence::Sequence(DType type, std::vector<Tensor> items)
    : type_(type),
      items_(std::make_shared<std::vector<Tensor>>(std::move(items))),
      size_(std::ssize(*items_)) {
  for (const Tensor& item : *items_) expect_item_type(type, item.info());
}

void Sequence::expect_room_for(int64_t count) {
  constexpr int64_t bytes_per_item =
      3 * sizeof(Tensor);  // with the vector's spare room, and malloc's
  MemoryLimit::expect_room(checked_multiply(count, bytes_per_item));
}

Sequence Sequence::with_item_at(int64_t position, const Tensor& item) const {
  expect_item_type(type_, item.info());
  expect_room_for(size_ + 1);
  Sequence longer = *this;
  if (position != std::ssize(*items_)) {
    longer.items_ = std::make_shared<std::vector<Tensor>>(items().begin(), items().end());
  }
  longer.items_->insert(longer.items_->begin() + position, item);
  ++longer.size_;
  return longer;
}

Sequence Sequence::without_item_at(int64_t position) const {
  Sequence shorter = *this;
  if (position != --shorter.size_) {
    shorter.items_ = std::make_shared<std::vector<Tensor>>(items().begin(), items().end());
    shorter.items_->erase(shorter.items_->begin() + position);
  }
  return shorter;
}

const Tensor& tensor_at(const Data& inputs, size_t index) {
  require(has_input(inputs, index), "its input {} is missing", index);
  return std::get<Tensor>(inputs[index]);
}

std::optional<Tensor> optional_tensor(const Data& inputs, size_t index) {
  return has_input(inputs, index) ? std::optional(tensor_at(inputs, index)) : std::nullopt;
}

std::vector<int64_t> integers_of(const Tensor& tensor) {
  return reference::read<int64_t>(tensor.to_host());
}

}  // namespace tilewise
