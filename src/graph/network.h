// A network before its shapes are known. A node is a recipe for primitive operators, which is
// followed once they are: so a recipe sees concrete ranks and sizes, and the passes do too.
#pragma once

#include <tilewise/graph.h>

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "graph/trace/tracer.h"

namespace tilewise {

using detail::Network;

/// The outputs of a recipe.
struct Lowered : Terms {
  using Terms::Terms;
  Lowered(Term only) : Terms{only} {}
};

using Lowering = std::function<Lowered(Tracer&)>;

/// The recipe that applies one operator to the node's inputs.
Lowering apply(Operator op);

struct Node;

/// A branch, or one trip of a loop. Its values are numbered with the network's, so its nodes read
/// constants and outer values like any others.
struct Body {
  std::vector<Value> inputs;
  std::vector<Node> nodes;
  std::vector<Value> outputs;
  /// For a loop: the output that says whether it goes on, and the inputs that an earlier trip
  /// gives.
  Value condition{};
  std::vector<Value> carried{};
};

/// The recipe may pass one value on as another: into a body, out of it, or to its next trip.
struct Handover {
  Value from;
  Value to;
};

struct Node {
  std::string kind;
  std::string name;
  Lowering lower;
  std::vector<Value> inputs;   ///< Value{} for an optional one that is left out
  std::vector<Value> outputs;  ///< the first of those that the recipe gives
  /// The indices of the inputs whose elements the recipe reads, since they decide a shape.
  std::vector<size_t> parameters{};
  /// The outputs follow from the elements of this many inputs, and from the others' shapes alone.
  size_t data_inputs = SIZE_MAX;
  std::vector<Body> bodies{};
  std::vector<Handover> handovers{};
  /// A parameter follows from its outputs, so they are computed while tracing, whatever the cost.
  bool must_fold = false;
};

/// Visits the node, and then those in its bodies at every depth.
template <typename AnyNode, typename Visit>
void for_each_node(AnyNode& node, const Visit& visit) {
  visit(node);
  for (auto& body : node.bodies) {
    for (auto& inner : body.nodes) for_each_node(inner, visit);
  }
}

using Constants = std::map<int, Tensor>;

/// Nodes come after those that they read from.
struct detail::Network {
  /// A constant that a caller may feed as an input instead.
  struct Default {
    Port port;
    Value value;
  };

  Value new_value() { return {value_count++}; }
  Value add_constant(const Tensor& tensor);
  void add_input(Port port, Value value);

  std::vector<Port> input_ports;
  std::vector<Value> inputs;
  std::vector<std::optional<Quantization>> input_quantizations;
  std::vector<Port> output_ports;
  std::vector<Value> outputs;
  std::vector<Node> nodes;
  Constants constants;
  std::map<std::string, Default> defaults;
  std::set<int> sequences;  ///< the values that are lists of tensors
  int value_count = 0;
};

/// Drops the nodes that no output needs, computes those whose inputs are all constant, and drops
/// the constants that nothing reads then. This happens once, for all plans, and in bodies too.
void fold_constants(Network& network);

}  // namespace tilewise
