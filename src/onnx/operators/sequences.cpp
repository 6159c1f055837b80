// The operators on sequences. Each has a recipe, for a short sequence that stays within one segment
// and so exists only while tracing, and an execution for any other.
#include <algorithm>

#include "core/arithmetic.h"
#include "core/copy_elements.h"
#include "core/element.h"
#include "core/fail.h"
#include "onnx/operators/operators.h"
#include "ops/infer.h"

namespace tilewise::onnx {
namespace {

constexpr int64_t most_traced_parts = 1024;

/// The given position, in [0, last], or else `last`. T is Term or Tensor.
template <typename T>
int64_t position_in(int64_t size, int64_t last, const std::optional<T>& given) {
  int64_t position = last;
  if (given) {
    require(is_integer(given->type()) && given->info().elements() == 1,
            "\"position\" must be one integer, not {}", given->info());
    position = integers_of(*given)[0];
  }
  require(position >= -size && position <= last,
          "the position {} is out of range for a sequence of {}", position, size);
  return position < 0 ? position + size : position;
}

const Sequence& first_sequence(const Data& inputs) { return std::get<Sequence>(inputs[0]); }

/// For an execution that has one output, and no bodies.
template <typename Compute>
void set_execution(NodeReader& node, Compute compute) {
  node.node().execute = [=](const Data& inputs, BodyRunner&) { return Data{compute(inputs)}; };
}

Lowering empty(NodeReader& node) {
  constexpr int64_t float_type = 1;
  const DType type = dtype_from(node.integer("dtype", float_type));
  node.gives_sequence(0);
  set_execution(node, [=](const Data&) { return Sequence(type, {}); });
  return [=](Tracer& t) { return t.sequence(type, {}); };
}

Lowering construct(NodeReader& node) {
  node.gives_sequence(0);
  set_execution(node, [](const Data& inputs) {
    std::vector<Tensor> items;
    items.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) items.push_back(tensor_at(inputs, i));
    return Sequence(tensor_at(inputs, 0).type(), std::move(items));
  });
  return [](Tracer& t) { return t.sequence(t.input(0).type(), t.inputs()); };
}

Lowering insert(NodeReader& node) {
  node.takes_sequence(0);
  node.needs_elements(2);
  node.gives_sequence(0);
  set_execution(node, [](const Data& inputs) {
    const Sequence& list = first_sequence(inputs);
    const int64_t position = position_in(list.size(), list.size(), optional_tensor(inputs, 2));
    return list.with_item_at(position, tensor_at(inputs, 1));
  });
  return [](Tracer& t) {
    Terms items = t.items_of(t.input(0));
    const int64_t position = position_in(std::ssize(items), std::ssize(items), t.optional_input(2));
    items.insert(items.begin() + position, t.input(1));
    return t.sequence(t.input(0).type(), items);
  };
}

Lowering erase(NodeReader& node) {
  node.takes_sequence(0);
  node.needs_elements(1);
  node.gives_sequence(0);
  set_execution(node, [](const Data& inputs) {
    const Sequence& list = first_sequence(inputs);
    return list.without_item_at(
        position_in(list.size(), list.size() - 1, optional_tensor(inputs, 1)));
  });
  return [](Tracer& t) {
    Terms items = t.items_of(t.input(0));
    const int64_t size = std::ssize(items);
    items.erase(items.begin() + position_in(size, size - 1, t.optional_input(1)));
    return t.sequence(t.input(0).type(), items);
  };
}

Lowering at(NodeReader& node) {
  require(node.node().inputs[1] != Value{}, "the position is missing");
  node.takes_sequence(0);
  node.needs_elements(1);
  set_execution(node, [](const Data& inputs) {
    const Sequence& list = first_sequence(inputs);
    return list.items()[position_in(list.size(), list.size() - 1, optional_tensor(inputs, 1))];
  });
  return [](Tracer& t) {
    const Terms items = t.items_of(t.input(0));
    return items[position_in(std::ssize(items), std::ssize(items) - 1, t.optional_input(1))];
  };
}

Lowering length(NodeReader& node) {
  node.takes_sequence(0);
  node.reads_only_shapes();
  set_execution(node, [](const Data& inputs) {
    return Tensor::from<int64_t>({}, {first_sequence(inputs).size()});
  });
  return [](Tracer& t) {
    return t.constant(Tensor::from<int64_t>({}, {std::ssize(t.items_of(t.input(0)))}));
  };
}

struct SplitToSequence {
  /// `expect_count` may throw if there would be too many parts.
  template <typename T>
  std::vector<T> parts_of(const T& x, const std::optional<T>& split,
                          void (*expect_count)(int64_t)) const {
    const int along = normalize_axis(axis, x.info().rank());
    const int64_t total = x.shape()[along];
    if (split)
      require(is_integer(split->type()), "\"split\" must be integers, not {}", split->info());
    Integers sizes = split ? integers_of(*split) : Integers{1};
    if (split && split->info().rank() > 0) {
      expect_count(std::ssize(sizes));
    } else {
      // Parts of one size, and a shorter last one if that is all that is left.
      require(sizes[0] > 0, "the size of the parts must be positive, not {}", sizes[0]);
      const int64_t size = std::min(sizes[0], std::max<int64_t>(total, 1));
      expect_count(ceil_div(total, size));
      sizes.assign(total / size, size);
      if (total % size != 0) sizes.push_back(total % size);
    }
    Dims without_axis = x.shape();
    without_axis.erase(along);
    std::vector<T> parts;
    parts.reserve(sizes.size());
    int64_t start = 0;
    for (const int64_t size : sizes) {
      require(size >= 0 && size <= total - start, "a part of {} does not fit in an axis of {}",
              size, total);
      const T part = x.slice(along, start, start + size);
      parts.push_back(split || keeps_axis ? part : part.reshape(without_axis));
      start += size;
    }
    require(start == total, "the parts come to {}, but the axis has {}", start, total);
    return parts;
  }

  int axis;
  bool keeps_axis;
};

Lowering split_to_sequence(NodeReader& node) {
  const SplitToSequence split{node.axis(0), node.flag("keepdims", true)};
  node.needs_elements(1);
  node.gives_sequence(0);
  set_execution(node, [=](const Data& inputs) {
    const Tensor& x = tensor_at(inputs, 0);
    return Sequence(x.type(),
                    split.parts_of(x, optional_tensor(inputs, 1), Sequence::expect_room_for));
  });
  return [=](Tracer& t) {
    const auto expect_few = [](int64_t count) {
      if (count > most_traced_parts) throw CannotUnroll{};
    };
    const std::vector<Term> parts = split.parts_of(t.input(0), t.optional_input(1), expect_few);
    return t.sequence(t.input(0).type(), {parts.begin(), parts.end()});
  };
}

/// On the host.
Tensor concatenate(std::span<const Tensor> items, int axis, bool stacks) {
  require(!items.empty(), "the sequence is empty");
  std::vector<TensorInfo> infos;
  infos.reserve(items.size());
  for (const Tensor& item : items) {
    Dims shape = item.shape();
    if (stacks) shape.insert(normalize_axis(axis, shape.size() + 1), 1);
    infos.push_back(dense({item.type(), shape}));
  }
  Tensor whole(inferred_output(Concat{axis}, infos));
  const int along = normalize_axis(axis, whole.info().rank());
  int64_t start = 0;
  for (size_t i = 0; i < items.size(); ++i) {
    const int64_t stop = start + infos[i].shape[along];
    copy_elements(items[i].to_host().reshape(infos[i].shape), whole.slice(along, start, stop));
    start = stop;
  }
  return whole;
}

Lowering join_items(NodeReader& node) {
  node.required_integer("axis");
  const int axis = node.axis(0);
  const bool stacks = node.flag("new_axis");
  node.takes_sequence(0);
  set_execution(node, [=](const Data& inputs) {
    return concatenate(first_sequence(inputs).items(), axis, stacks);
  });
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
