// A network before its shapes are known. A node is a recipe for primitive operators, which is
// followed once they are: so a recipe sees concrete ranks and sizes, and the passes do too.
#pragma once

#include <tilewise/graph.h>

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "graph/datum.h"
#include "graph/trace/tracer.h"

namespace tilewise {

using detail::Network;

/// The outputs of a recipe.
struct Lowered : Terms {
  using Terms::Terms;
  Lowered(Term only) : Terms{only} {}
  Lowered(Terms all) : Terms(std::move(all)) {}
};

using Lowering = std::function<Lowered(Tracer&)>;

/// The recipe that applies one operator to the node's inputs.
Lowering apply(Operator op);

/// Computes a node outside any plan, from its inputs to its outputs.
using Execution = std::function<Data(const Data& inputs, BodyRunner& bodies)>;

/// Thrown by the recipe of a loop or a sequence that turns out to be long. The call starts again,
/// and executes all such nodes.
struct CannotUnroll {};

inline constexpr int64_t most_unrolled_trips = 16;

struct Node;

/// A branch, or one trip of a loop. Its values are numbered with the network's, so its nodes read
/// constants and outer values like any others.
struct Body {
  std::vector<Value> inputs;
  std::vector<Node> nodes;
  std::vector<Value> outputs;
  /// For a loop: the output that says whether it goes on, and the node's input, if any, that limits
  /// the trips. The first input of a loop's body is the number of the trip.
  Value condition{};
  Value trip_count{};
};

/// The recipe may pass one value on as another: into a body, out of it, or to its next trip.
struct Handover {
  Value from;
  Value to;
};

inline constexpr int unique_recipe = -1;

struct Node {
  std::string kind;
  std::string name;
  Lowering lower;              ///< empty for a node that is always executed
  std::vector<Value> inputs;   ///< Value{} for an optional one that is left out
  std::vector<Value> outputs;  ///< the first of those that the recipe gives
  /// The indices of the inputs whose elements the recipe reads, since they decide a shape.
  std::vector<size_t> parameters{};
  /// The outputs follow from the elements of this many inputs, and from the others' shapes alone.
  size_t data_inputs = SIZE_MAX;
  std::vector<Body> bodies{};
  std::vector<Handover> handovers{};
  /// For a node that has bodies or sequences, where its recipe cannot be followed.
  Execution execute{};
  /// Nodes with the same number do the same to the same inputs.
  int recipe = unique_recipe;
};

inline bool is_loop(const Node& node) {
  return !node.bodies.empty() && node.bodies[0].condition != Value{};
}

/// What the node and its bodies read, apart from what those bodies define.
std::vector<Value> outer_values_read(const Node& node);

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
  /// Whether it takes or gives any.
  bool has_sequences(const Node& node) const;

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
