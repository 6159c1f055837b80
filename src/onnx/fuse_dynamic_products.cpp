#include "onnx/fuse_dynamic_products.h"

#include <unordered_map>

#include "onnx/operators/scaled_products.h"

namespace tilewise::onnx {
namespace {

Value input_of(const Node& node, size_t index) {
  return index < node.inputs.size() ? node.inputs[index] : Value{};
}

struct DynamicProduct {
  Value a;
  Value b;
  Value scale;
  Value zero_point;
  Value bias;
};

/// The products in a network, by the value that each gives.
class ProductFinder {
 public:
  explicit ProductFinder(const Network& network) {
    for (const Node& outer : network.nodes) {
      for_each_node(outer, [&](const Node& node) {
        if (node.outputs.empty()) return;
        makers_[node.outputs[0].id] = &node;
        if (const std::optional<DynamicProduct> product = match(node))
          products_[node.outputs[0].id] = *product;
      });
    }
  }

  std::unordered_map<int, DynamicProduct> products() && { return std::move(products_); }

 private:
  /// The node of that kind whose first output this is, or null.
  const Node* maker(Value value, std::string_view kind) const {
    const auto found = makers_.find(value.id);
    return found != makers_.end() && found->second->kind == kind ? found->second : nullptr;
  }

  /// The input of the DynamicQuantizeLinear that has these three outputs, or Value{}.
  Value quantized_from(Value values, Value scale, Value zero_point) const {
    const Node* quantizer = maker(values, "DynamicQuantizeLinear");
    const bool matches =
        quantizer != nullptr && quantizer->outputs == std::vector{values, scale, zero_point};
    return matches ? quantizer->inputs[0] : Value{};
  }

  /// The Cast is to float32, or else its result could not be multiplied by the scales.
  std::optional<DynamicProduct> match_spelled_out(Value floats, Value factor) const {
    const Node* cast = maker(floats, "Cast");
    const Node* scales = maker(factor, "Mul");
    const Node* product = cast != nullptr ? maker(cast->inputs[0], "MatMulInteger") : nullptr;
    if (product == nullptr || scales == nullptr) return std::nullopt;
    for (const size_t side : {0, 1}) {
      const Value a =
          quantized_from(product->inputs[0], scales->inputs[side], input_of(*product, 2));
      if (a != Value{})
        return {{a, product->inputs[1], scales->inputs[1 - side], input_of(*product, 3), {}}};
    }
    return std::nullopt;
  }

  std::optional<DynamicProduct> match(const Node& node) const {
    const std::vector<Value>& in = node.inputs;
    if (node.kind == "Mul") {
      const std::optional<DynamicProduct> product = match_spelled_out(in[0], in[1]);
      return product ? product : match_spelled_out(in[1], in[0]);
    }
    if (node.kind != "MatMulIntegerToFloat") return std::nullopt;
    const Value a = quantized_from(in[0], in[2], input_of(node, 4));
    if (a == Value{}) return std::nullopt;
    return {{a, in[1], in[3], input_of(node, 5), input_of(node, 6)}};
  }

  std::unordered_map<int, const Node*> makers_;
  std::unordered_map<int, DynamicProduct> products_;
};

void replace_products(std::vector<Node>& nodes,
                      const std::unordered_map<int, DynamicProduct>& products, Network& network,
                      int recipe) {
  std::vector<Node> result;
  for (Node& node : nodes) {
    for (Body& body : node.bodies) replace_products(body.nodes, products, network, recipe);
    const auto found = node.outputs.empty() ? products.end() : products.find(node.outputs[0].id);
    if (found != products.end()) {
      const auto [a, b, scale, zero_point, bias] = found->second;
      const std::vector<Value> columns{network.new_value(), network.new_value()};
      node.kind = "DynamicQuantizeMatMul";
      result.push_back({node.kind, node.name, column_parameters, {b, scale, zero_point}, columns});
      node.lower = dynamic_product;
      node.inputs = {a, b, scale, zero_point, bias, columns[0], columns[1]};
      node.recipe = recipe;
    }
    result.push_back(std::move(node));
  }
  nodes = std::move(result);
}

}  // namespace

void fuse_dynamic_products(Network& network, int recipe) {
  const std::unordered_map<int, DynamicProduct> products = ProductFinder(network).products();
  if (!products.empty()) replace_products(network.nodes, products, network, recipe);
}

}  // namespace tilewise::onnx
