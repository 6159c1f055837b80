// The operators on sequences. A sequence is a list of tensors that exists only while tracing, so
// none of them but the last two emits a step.
#include <algorithm>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/fail.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

constexpr int64_t most_parts = 4096;

/// The position that an input gives, in [0, last], or else `last`.
int64_t position_in(const Terms& items, int64_t last, Tracer& t, size_t input) {
  const int64_t size = std::ssize(items);
  const int64_t position = optional_integer(t, input, "position").value_or(last);
  require(position >= -size && position <= last,
          "the position {} is out of range for a sequence of {}", position, size);
  return position < 0 ? position + size : position;
}

Lowering empty(NodeReader& node) {
  constexpr int64_t float_type = 1;
  node.gives_sequence(0);
  return [type = dtype_from(node.integer("dtype", float_type))](Tracer& t) {
    return t.sequence(type, {});
  };
}

Lowering construct(NodeReader& node) {
  node.gives_sequence(0);
  return [](Tracer& t) { return t.sequence(t.input(0).type(), t.inputs()); };
}

Lowering insert(NodeReader& node) {
  node.takes_sequence(0);
  node.needs_elements(2);
  node.gives_sequence(0);
  return [](Tracer& t) {
    Terms items = t.items_of(t.input(0));
    const int64_t position = position_in(items, std::ssize(items), t, 2);
    items.insert(items.begin() + position, t.input(1));
    return t.sequence(t.input(0).type(), items);
  };
}

Lowering erase(NodeReader& node) {
  node.takes_sequence(0);
  node.needs_elements(1);
  node.gives_sequence(0);
  return [](Tracer& t) {
    Terms items = t.items_of(t.input(0));
    items.erase(items.begin() + position_in(items, std::ssize(items) - 1, t, 1));
    return t.sequence(t.input(0).type(), items);
  };
}

Lowering at(NodeReader& node) {
  node.takes_sequence(0);
  node.needs_elements(1);
  return [](Tracer& t) {
    require(t.has_input(1), "the position is missing");
    const Terms items = t.items_of(t.input(0));
    return items[position_in(items, std::ssize(items) - 1, t, 1)];
  };
}

Lowering length(NodeReader& node) {
  node.takes_sequence(0);
  node.reads_only_shapes();
  return [](Tracer& t) {
    return t.constant(Tensor::from<int64_t>({}, {std::ssize(t.items_of(t.input(0)))}));
  };
}

/// Parts of one size, and a shorter last one if that is all that is left.
Integers parts_of_size(int64_t size, int64_t total) {
  require(size > 0, "the size of the parts must be positive, not {}", size);
  size = std::min(size, std::max<int64_t>(total, 1));
  const int64_t count = ceil_div(total, size);
  require(count <= most_parts, "{} parts are more than the {} that are supported", count,
          most_parts);
  Integers sizes(count, size);
  if (count > 0) sizes.back() = total - (count - 1) * size;
  return sizes;
}

Lowering split_to_sequence(NodeReader& node) {
  const int axis = node.axis(0);
  const bool keeps_axis = node.flag("keepdims", true);
  const IntegersParameter split_sizes = node.parameter("split", 1);
  node.gives_sequence(0);
  return [=](Tracer& t) {
    const Term x = t.input(0);
    const int64_t total = x.size(axis);
    const std::optional<Integers> given = split_sizes.find(t);
    const bool is_list = given && t.input(1).rank() > 0;
    Terms parts;
    int64_t start = 0;
    for (const int64_t size : is_list ? *given : parts_of_size(given ? given->at(0) : 1, total)) {
      require(size >= 0 && size <= total - start, "a part of {} does not fit in an axis of {}",
              size, total);
      parts.push_back(given || keeps_axis ? x.slice(axis, start, start + size)
                                          : x.select(axis, start));
      start += size;
    }
    require(start == total, "the parts come to {}, but the axis has {}", start, total);
    return t.sequence(x.type(), parts);
  };
}

Lowering join_items(NodeReader& node) {
  node.required_integer("axis");
  const int axis = node.axis(0);
  const bool stacks = node.flag("new_axis");
  node.takes_sequence(0);
  return [=](Tracer& t) {
    Terms items = t.items_of(t.input(0));
    require(!items.empty(), "the sequence is empty");
    for (Term& item : items) item = stacks ? item.unsqueeze(axis) : item;
    return concat(items, items[0].axis(axis));
  };
}

}  // namespace

OperatorTable sequence_operators() {
  static constexpr OperatorRow rows[] = {
      {"ConcatFromSequence", 1, 1, join_items},
      {"SequenceAt", 2, 2, at},
      {"SequenceConstruct", 1, any_number, construct},
      {"SequenceEmpty", 0, 0, empty},
      {"SequenceErase", 1, 2, erase},
      {"SequenceInsert", 2, 3, insert},
      {"SequenceLength", 1, 1, length},
      {"SplitToSequence", 1, 2, split_to_sequence},
  };
  return rows;
}

}  // namespace tilewise::onnx
