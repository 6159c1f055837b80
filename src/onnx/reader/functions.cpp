#include "onnx/reader/functions.h"

#include <algorithm>
#include <optional>

#include "core/fail.h"

namespace tilewise::onnx {
namespace {

constexpr int64_t most_nodes = 1'000'000;
constexpr size_t most_copied_bytes = 256 << 20;

/// Finds what inlining would come to. It visits each function once, however often that is called.
class Expansion {
 public:
  struct Size {
    int64_t nodes = 0;
    int levels = 0;  ///< of calls and subgraphs below
  };

  explicit Expansion(const Functions& functions) : functions_(&functions) {}

  Size measure(const std::vector<NodeProto>& nodes, int depth) {
    expect_shallow(depth);
    Size total;
    const auto count = [&](int64_t more) {
      total.nodes += more;
      require_supported(total.nodes <= most_nodes,
                        "it has more than {} nodes, with any functions inlined", most_nodes);
    };
    const auto add = [&](Size part) {
      count(part.nodes);
      total.levels = std::max(total.levels, part.levels + 1);
      expect_shallow(depth + total.levels);
    };
    count(std::ssize(nodes));
    for (const NodeProto& node : nodes) {
      if (const FunctionProto* function = functions_->find(node))
        add(measure(*function, depth + 1));
      for (const AttributeProto& attribute : node.attributes) {
        if (const auto* graph = std::get_if<Subgraph>(&attribute.value))
          add(measure((*graph)->nodes, depth + 1));
      }
    }
    return total;
  }

 private:
  static void expect_shallow(int depth) {
    require_supported(depth <= deepest_nesting,
                      "its functions and graphs are nested more than {} deep", deepest_nesting);
  }

  Size measure(const FunctionProto& function, int depth) {
    const auto [entry, is_new] = sizes_.try_emplace(&function);
    if (is_new) entry->second = measure(function.nodes, depth);
    if (!entry->second) fail("the function \"{}\" is recursive", function.name);
    return *entry->second;
  }

  const Functions* functions_;
  std::map<const FunctionProto*, std::optional<Size>> sizes_;  // nothing, while it is measured
};

}  // namespace

Functions::Functions(const ModelProto& model) {
  for (const FunctionProto& function : model.functions) {
    const Key key = key_of(function.domain, function.name, function.overload);
    require(functions_.emplace(key, &function).second, "the function \"{}\" is defined twice",
            function.name);
  }
  Expansion(*this).measure(model.graph.nodes, 0);
}

Functions::Key Functions::key_of(std::string_view domain, std::string_view name,
                                 std::string_view overload) {
  return {is_default_domain(domain) ? "" : domain, name, overload};
}

const FunctionProto* Functions::find(const NodeProto& node) const {
  const auto found = functions_.find(key_of(node.domain, node.op_type, node.overload));
  return found == functions_.end() ? nullptr : found->second;
}

void Functions::count_copied(size_t bytes) {
  copied_bytes_ += bytes;
  require_supported(copied_bytes_ <= most_copied_bytes,
                    "inlining the functions copies more than {} MiB", most_copied_bytes >> 20);
}

Arguments Functions::arguments_of(const NodeProto& call, const FunctionProto& function) {
  count_copied(function.encoded_bytes);
  require(call.inputs.size() <= function.inputs.size(), "it has {} inputs, but its function has {}",
          call.inputs.size(), function.inputs.size());
  require(call.outputs.size() <= function.outputs.size(),
          "it has {} outputs, but its function has {}", call.outputs.size(),
          function.outputs.size());
  Arguments arguments;
  const auto set = [&](const AttributeProto& argument) {
    require_supported(!std::holds_alternative<Subgraph>(argument.value),
                      "\"{}\" is a graph, which is not supported as an attribute of a function",
                      argument.name);
    arguments[argument.name] = &argument;
  };
  for (const std::string_view name : function.attributes) arguments[name] = nullptr;
  for (const AttributeProto& otherwise : function.defaults) set(otherwise);
  for (const AttributeProto& given : call.attributes) {
    require(arguments.contains(given.name), "its function has no attribute \"{}\"", given.name);
    set(given);
  }
  return arguments;
}

NodeProto Functions::with_arguments(NodeProto node, const Arguments& arguments) {
  for (AttributeProto& attribute : node.attributes) {
    if (attribute.reference.empty()) continue;
    const auto found = arguments.find(attribute.reference);
    if (found == arguments.end() || found->second == nullptr) continue;
    count_copied(found->second->encoded.size());
    attribute = {attribute.name, found->second->value, {}, found->second->encoded};
  }
  std::erase_if(node.attributes,
                [](const AttributeProto& attribute) { return !attribute.reference.empty(); });
  return node;
}

}  // namespace tilewise::onnx
