// The operators whose inputs or meaning were different before opset 7.
#include <algorithm>

#include "onnx/operators/formulas.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

/// Today's recipe for the node's operator.
Lowering current_recipe(NodeReader& node) { return standard_row(node.node().kind)->read(node); }

/// Follows a recipe with a second input whose axes begin at that axis of the first.
Term with_second_at(int axis, const Lowering& recipe, Tracer& t) {
  const Term a = t.input(0);
  const Term b = t.input(1);
  Dims shape = b.shape();
  require(b.elements() == 1 || axis + b.rank() <= a.rank(), "{} does not fit in {} from axis {}",
          shape, a.shape(), axis);
  while (axis + shape.size() < a.rank()) shape.push_back(1);
  Tracer inner = t.with_inputs({a, b.reshape(shape)});
  return {t, recipe(inner)[0].id()};
}

Lowering broadcast_from_axis(NodeReader& node) {
  const bool broadcasts = node.flag("broadcast");
  const std::optional<int64_t> axis = node.find<int64_t>("axis");
  Lowering recipe = current_recipe(node);
  if (!broadcasts || !axis) return recipe;
  return [=](Tracer& t) { return with_second_at(t.input(0).axis(*axis), recipe, t); };
}

/// A vector of slopes runs along the channels.
Lowering prelu_by_channel(NodeReader& node) {
  return [recipe = current_recipe(node)](Tracer& t) -> Lowered {
    const Term x = t.input(0);
    if (x.rank() < 2 || t.input(1).shape() != Dims{x.size(1)}) return recipe(t);
    return with_second_at(1, recipe, t);
  };
}

Lowering cast_by_name(NodeReader& node) {
  require(node.find<std::string_view>("to").has_value(), "the attribute \"to\" is missing");
  // In the order of their codes.
  const size_t code =
      node.choice("to", {"UNDEFINED", "FLOAT", "UINT8", "INT8", "UINT16", "INT16", "INT32", "INT64",
                         "STRING", "BOOL", "FLOAT16", "DOUBLE", "UINT32", "UINT64"});
  const DType type = dtype_from(static_cast<int64_t>(code));
  return [=](Tracer& t) { return t.input(0).cast(type); };
}

Lowering tile_along_axis(NodeReader& node) {
  node.needs_elements(2);
  return [recipe = current_recipe(node)](Tracer& t) {
    const Term x = t.input(0);
    const auto whole_number = [&](size_t input, const char* name) {
      return std::get<int64_t>(only_value(t.input(input).cast(DType::i64), name));
    };
    Integers repeats(x.rank(), 1);
    repeats[x.axis(whole_number(2, "axis"))] = whole_number(1, "tiles");
    Tracer inner = t.with_inputs({x, t.constant(Tensor::from({x.rank()}, repeats))});
    return Term(t, recipe(inner)[0].id());
  };
}

Lowering upsample_image(NodeReader& node) {
  const bool linear = node.choice("mode", {"nearest", "bilinear"}) == 1;
  return apply(Resize{.scale = {node.real("height_scale", 0), node.real("width_scale", 0)},
                      .mode = linear ? Resize::Mode::linear : Resize::Mode::nearest,
                      .coordinates = Resize::Coordinates::asymmetric,
                      .rounding = Resize::Rounding::down});
}

struct OldRow {
  int64_t replaced_in;  ///< the first opset that it is not for
  OperatorRow row;
};

}  // namespace

const OperatorRow* old_row(std::string_view name, int64_t opset) {
  static constexpr OldRow rows[] = {
      {7, {"Add", 2, 2, broadcast_from_axis}},   {7, {"And", 2, 2, broadcast_from_axis}},
      {6, {"Cast", 1, 1, cast_by_name}},         {7, {"Div", 2, 2, broadcast_from_axis}},
      {7, {"Equal", 2, 2, broadcast_from_axis}}, {7, {"Greater", 2, 2, broadcast_from_axis}},
      {7, {"Less", 2, 2, broadcast_from_axis}},  {7, {"Mul", 2, 2, broadcast_from_axis}},
      {7, {"Or", 2, 2, broadcast_from_axis}},    {7, {"Pow", 2, 2, broadcast_from_axis}},
      {7, {"PRelu", 2, 2, prelu_by_channel}},    {7, {"Sub", 2, 2, broadcast_from_axis}},
      {6, {"Tile", 3, 3, tile_along_axis}},      {7, {"Upsample", 1, 1, upsample_image}},
      {7, {"Xor", 2, 2, broadcast_from_axis}},
  };
  const auto* found = std::ranges::find_if(
      rows, [&](const OldRow& old) { return opset < old.replaced_in && old.row.name == name; });
  return found != std::end(rows) ? &found->row : nullptr;
}

}  // namespace tilewise::onnx
