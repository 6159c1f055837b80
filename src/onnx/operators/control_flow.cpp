// If and Loop. Both are gone by the time there is a program: tracing follows the branch that is
// taken, and a loop's body once for each trip.
#include "core/fail.h"
#include "onnx/operators/operators.h"
#include "onnx/reader/scope.h"

namespace tilewise::onnx {
namespace {

constexpr int64_t most_trips = 4096;

// A loop and its body both take two inputs before the carried values. The body gives one output.
constexpr size_t leading_inputs = 2;
constexpr size_t leading_outputs = 1;

Subgraph required_graph(NodeReader& reader, std::string_view name) {
  if (const std::optional<Subgraph> graph = reader.find<Subgraph>(name)) return *graph;
  fail("the attribute \"{}\" is missing", name);
}

int64_t only_integer(Term x, DType type, const char* name) {
  require(x.type() == type && x.elements() == 1, "its {} must be one {}, not {}", name, type,
          x.info());
  return x.values<int64_t>()[0];
}

bool holds(Term condition) { return only_integer(condition, DType::boolean, "condition") != 0; }

Lowering branch(NodeReader& reader) {
  Node& node = reader.node();
  Scope& scope = reader.scope();
  for (const char* name : {"then_branch", "else_branch"}) {
    const Body& body = node.bodies.emplace_back(scope.read_body(*required_graph(reader, name), {}));
    require(body.outputs.size() == node.outputs.size(), "it has {} outputs, but its {} has {}",
            node.outputs.size(), name, body.outputs.size());
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const bool is_sequence = scope.is_sequence(node.bodies[0].outputs[i]);
    require(is_sequence == scope.is_sequence(node.bodies[1].outputs[i]),
            "its output {} is a sequence in one branch only", i);
    if (is_sequence) reader.gives_sequence(i);
    for (const Body& body : node.bodies)
      node.handovers.push_back({body.outputs[i], node.outputs[i]});
  }
  reader.needs_elements(0);
  reader.reads_only_shapes();
  return [](Tracer& t) {
    const Terms results = t.trace_body(holds(t.input(0)) ? 0 : 1, {});
    return Lowered(results.begin(), results.end());
  };
}

/// The recipe of a loop.
class Unroll {
 public:
  Unroll(const GraphProto& body, size_t carried)
      : carried_(carried),
        trip_shape_(shape_for_one(body.inputs[0])),
        condition_shape_(shape_for_one(body.inputs[1])) {
    for (size_t i = leading_outputs + carried; i < body.outputs.size(); ++i)
      declared_scans_.push_back({{}, find_dtype(body.outputs[i].data_type), body.outputs[i].shape});
  }

  Lowered operator()(Tracer& t) const {
    const int64_t trips =
        t.has_input(0) ? only_integer(t.input(0), DType::i64, "trip count") : INT64_MAX;
    bool goes_on = !t.has_input(1) || holds(t.input(1));
    Lowered state;
    for (size_t i = 0; i < carried_; ++i) state.push_back(t.input(leading_inputs + i));

    std::vector<Terms> scans(declared_scans_.size());
    for (int64_t trip = 0; trip < trips && goes_on; ++trip) {
      require(trip < most_trips, "it makes more than {} trips, which is too many to unroll",
              most_trips);
      const Terms results = trace_trip(t, trip, state);
      goes_on = holds(results[0]);
      auto result = results.begin() + leading_outputs;
      for (Term& value : state) value = *result++;
      for (Terms& scan : scans) scan.push_back((result++)->unsqueeze(0));
    }
    if (!scans.empty() && scans[0].empty()) scans = empty_scans(t, state);
    for (const Terms& scan : scans) state.push_back(concat(scan, 0));
    return state;
  }

 private:
  /// Exporters declare the trip's number and the condition with no axis, or with one.
  static Dims shape_for_one(const ValueInfoProto& input) {
    return input.shape && input.shape->size() == 1 ? Dims{1} : Dims{};
  }

  Terms trace_trip(Tracer& t, int64_t trip, const Terms& state) const {
    Terms arguments{t.constant(Tensor::from<int64_t>(trip_shape_, {trip})),
                    t.scalar(DType::boolean, 1).reshape(condition_shape_)};
    arguments.insert(arguments.end(), state.begin(), state.end());
    return t.trace_body(0, arguments);
  }

  /// What a first trip would have added to each scan. Nothing reads its steps, so they never run.
  std::vector<TensorInfo> rows_of_scans(Tracer& t, const Terms& state) const {
    std::vector<TensorInfo> rows;
    try {
      const Terms results = trace_trip(t, 0, state);
      for (size_t i = leading_outputs + carried_; i < results.size(); ++i)
        rows.push_back({results[i].type(), results[i].shape()});
    } catch (const Error&) {
      // There can be no such trip, as when it takes a row of an empty tensor.
      for (const Port& scan : declared_scans_) {
        if (!scan.type) throw;
        TensorInfo& row = rows.emplace_back(TensorInfo{.type = *scan.type});
        for (const Extent& extent : scan.shape.value_or(std::vector<Extent>{}))
          row.shape.push_back(extent.size.value_or(0));
      }
    }
    return rows;
  }

  std::vector<Terms> empty_scans(Tracer& t, const Terms& state) const {
    std::vector<Terms> scans;
    for (TensorInfo& row : rows_of_scans(t, state)) {
      row.shape.insert(0, 0);
      scans.push_back({t.constant(Tensor(row))});
    }
    return scans;
  }

  size_t carried_;
  Dims trip_shape_;
  Dims condition_shape_;
  std::vector<Port> declared_scans_;
};

/// Says how values go into a loop's body, round it and out of it.
void hand_over_in_loop(NodeReader& reader, size_t carried) {
  Node& node = reader.node();
  Body& body = node.bodies[0];
  const Scope& scope = reader.scope();
  body.condition = body.outputs[0];
  require(!scope.is_sequence(body.condition), "its condition is a sequence");
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const Value result = body.outputs[leading_outputs + i];
    const Value initial = i < carried ? node.inputs[leading_inputs + i] : Value{};
    require(scope.is_sequence(result) == scope.is_sequence(initial),
            "its output {} cannot be both a sequence and a tensor", i);
    node.handovers.push_back({result, node.outputs[i]});
    if (i >= carried) continue;

    const Value argument = body.carried.emplace_back(body.inputs[leading_inputs + i]);
    node.handovers.push_back({initial, argument});
    node.handovers.push_back({result, argument});
    node.handovers.push_back({initial, node.outputs[i]});
    if (!scope.is_sequence(initial)) continue;
    reader.takes_sequence(leading_inputs + i);
    reader.gives_sequence(i);
  }
}

Lowering loop(NodeReader& reader) {
  Node& node = reader.node();
  const Subgraph graph = required_graph(reader, "body");
  std::vector<bool> sequences(leading_inputs);
  for (size_t i = leading_inputs; i < node.inputs.size(); ++i)
    sequences.push_back(reader.scope().is_sequence(node.inputs[i]));
  const size_t carried = sequences.size() - leading_inputs;

  const Body& body = node.bodies.emplace_back(reader.scope().read_body(*graph, sequences));
  require(node.outputs.size() >= carried, "it carries {} values, but has {} outputs", carried,
          node.outputs.size());
  require(body.outputs.size() == leading_outputs + node.outputs.size(),
          "its body must give a condition and {} outputs, but gives {} in all", node.outputs.size(),
          body.outputs.size());
  hand_over_in_loop(reader, carried);
  reader.needs_elements(0);
  reader.needs_elements(1);
  reader.reads_only_shapes();
  return Unroll(*graph, carried);
}

}  // namespace

OperatorTable control_flow_operators() {
  static constexpr OperatorRow rows[] = {
      {"If", 1, 1, branch, any_number},
      {"Loop", 0, any_number, loop, any_number},
  };
  return rows;
}

}  // namespace tilewise::onnx
