// The operators that select as many things as their data decides. Each first marks and counts them
// in a tensor of a fixed size, and lists them once the count is known.
#include <algorithm>

#include "core/element.h"
#include "core/fail.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

int64_t count_of(Tracer& t) { return t.input(1).values<int64_t>()[0]; }

Lowering non_zero(NodeReader& node) {
  node.count_first([](Tracer& t) { return Lowered{t.input(0), t.input(0).then(CountNonZero{})}; });
  return [](Tracer& t) { return t.input(0).then(NonZeroIndices{count_of(t)}); };
}

/// As in ONNX Runtime, a condition that is longer than the axis is cut short.
Lowering compress(NodeReader& node) {
  const std::optional<int64_t> axis = node.find<int64_t>("axis");
  const auto data_of = [=](Tracer& t) {
    return axis ? t.input(0) : t.input(0).reshape({t.input(0).elements()});
  };
  const auto condition_of = [=](Tracer& t) {
    const Term condition = t.input(1);
    require(condition.type() == DType::boolean && condition.rank() == 1,
            "the condition must be a vector of bool, not {}", condition.info());
    return condition.slice(0, 0, data_of(t).size(axis.value_or(0)));
  };
  const Lowering count = [=](Tracer& t) { return condition_of(t).then(CountNonZero{}); };
  std::vector<Value>& inputs = node.node().inputs;
  inputs.push_back(node.add_node_before(count, inputs, 1)[0]);
  node.needs_elements(2);
  return [=](Tracer& t) {
    const Term x = data_of(t);
    const Term kept = condition_of(t).then(NonZeroIndices{t.input(2).values<int64_t>()[0]});
    return t.emit(Gather{x.axis(axis.value_or(0))}, {x, kept.select(0, 0)});
  };
}

/// From centres and sizes to opposite corners. Overlaps are the same whichever axis comes first.
Term corners_of(Term boxes) {
  require(boxes.rank() == 3 && boxes.size(2) == 4, "the boxes must be [N,B,4], not {}",
          boxes.info());
  const Term centres = boxes.slice(2, 0, 2);
  const Term halves = boxes.slice(2, 2, 4) * 0.5;
  return concat({centres - halves, centres + halves}, 2);
}

std::optional<float> optional_float(Tracer& t, size_t input, const char* name) {
  if (!t.has_input(input)) return std::nullopt;
  require(is_float(t.input(input).type()), "\"{}\" cannot be {}", name, t.input(input).info());
  return static_cast<float>(std::get<double>(only_value(t.input(input), name)));
}

Term is_kept(Term table) { return combine(Binary::Function::less, table.number(-1), table); }

Lowering non_max_suppression(NodeReader& node) {
  const int64_t format = node.integer("center_point_box", 0);
  require(format == 0 || format == 1, "center_point_box must be 0 or 1, not {}", format);
  for (const size_t input : {2, 3, 4}) node.needs_elements(input);
  node.count_first([=](Tracer& t) {
    const int64_t most = optional_integer(t, 2, "max_output_boxes_per_class").value_or(0);
    const NonMaxSuppression op{
        .most = std::max<int64_t>(most, 0),
        .overlap = optional_float(t, 3, "iou_threshold").value_or(0),
        .score = optional_float(t, 4, "score_threshold"),
    };
    const Term table = t.emit(op, {format == 1 ? corners_of(t.input(0)) : t.input(0), t.input(1)});
    return Lowered{table, is_kept(table).then(CountNonZero{})};
  });
  return [](Tracer& t) {
    const Term table = t.input(0);
    const int64_t count = count_of(t);
    if (count == 0) return t.constant(Tensor({DType::i64, {0, 3}}));
    const Term places = is_kept(table).then(NonZeroIndices{count});  // image, class and rank
    const Term lists =
        places.select(0, 0) * static_cast<double>(table.size(1)) + places.select(0, 1);
    const Term positions = lists * static_cast<double>(table.size(2)) + places.select(0, 2);
    const Term boxes = t.emit(Gather{0}, {table.reshape({table.elements()}), positions});
    return concat({places.slice(0, 0, 2).transpose({1, 0}), boxes.unsqueeze(1)}, 1);
  };
}

}  // namespace

OperatorTable selection_operators() {
  static constexpr OperatorRow rows[] = {
      {"Compress", 2, 2, compress},
      {"NonMaxSuppression", 2, 5, non_max_suppression},
      {"NonZero", 1, 1, non_zero},
  };
  return rows;
}

}  // namespace tilewise::onnx
