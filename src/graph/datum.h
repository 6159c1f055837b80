// What the values of a network hold during a run.
#pragma once

#include <tilewise/tensor.h>

#include <memory>
#include <span>
#include <variant>
#include <vector>

namespace tilewise {

/// An immutable list of tensors of one type. A list shares its items with those that it was grown
/// from, so a loop that appends takes linear time. Such lists are for one thread.
class Sequence {
 public:
  /// Throws if an item has another type.
  Sequence(DType type, std::vector<Tensor> items);

  /// Throws if a list of so many items would pass the memory limit, their elements apart.
  static void expect_room_for(int64_t count);

  DType type() const { return type_; }
  int64_t size() const { return size_; }
  std::span<const Tensor> items() const { return std::span(*items_).first(size_); }

  /// The position is from 0 to size(). Throws if the item has another type.
  Sequence with_item_at(int64_t position, const Tensor& item) const;
  Sequence without_item_at(int64_t position) const;

 private:
  DType type_;
  std::shared_ptr<std::vector<Tensor>> items_;  // any beyond size_ belong to a longer list
  int64_t size_;
};

/// Throws unless a sequence of that type can hold the item.
void expect_item_type(DType type, const TensorInfo& item);

/// std::monostate stands for an optional input that is left out. A tensor may be on any device.
using Datum = std::variant<std::monostate, Tensor, Sequence>;
using Data = std::vector<Datum>;

inline bool has_input(const Data& inputs, size_t index) {
  return index < inputs.size() && !std::holds_alternative<std::monostate>(inputs[index]);
}
/// Throws if it is left out.
const Tensor& tensor_at(const Data& inputs, size_t index);
std::optional<Tensor> optional_tensor(const Data& inputs, size_t index);

/// The elements in row-major order.
std::vector<int64_t> integers_of(const Tensor& tensor);

/// Runs the bodies of one node.
class BodyRunner {
 public:
  virtual ~BodyRunner() = default;

  /// Gives the body's outputs. Throws if the run is cancelled.
  virtual Data run_body(size_t index, const Data& arguments) = 0;
  /// The types and shapes that those would have. It runs as much of the body as decides them, and
  /// throws Error if that has a loop.
  virtual std::vector<TensorInfo> infer_body(size_t index, const Data& arguments) = 0;
};

}  // namespace tilewise
