// If and Loop. Each has a recipe, which follows the branch that is taken or the body once for each
// trip, and an execution, for where the graph cannot be unrolled.
#include "onnx/operators/control_flow.h"

#include "core/arithmetic.h"
#include "core/copy_elements.h"
#include "core/fail.h"
#include "onnx/operators/operators.h"
#include "onnx/reader/scope.h"

namespace tilewise::onnx {
namespace {

// A loop and its body both take two inputs before the carried values. The body gives one output.
constexpr size_t leading_inputs = 2;
constexpr size_t leading_outputs = 1;

/// Of a Term or a Tensor.
template <typename T>
int64_t only_integer(const T& x, DType type, const char* name) {
  require(x.type() == type && x.info().elements() == 1, "its {} must be one {}, not {}", name, type,
          x.info());
  return integers_of(x)[0];
}

template <typename T>
bool holds(const T& condition) {
  return only_integer(condition, DType::boolean, "condition") != 0;
}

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
  node.execute = [](const Data& inputs, BodyRunner& bodies) {
    return bodies.run_body(holds(tensor_at(inputs, 0)) ? 0 : 1, {});
  };
  return [](Tracer& t) { return t.trace_body(holds(t.input(0)) ? 0 : 1, {}); };
}

class LoopNode {
 public:
  LoopNode(const GraphProto& body, size_t carried)
      : carried_(carried),
        trip_shape_(shape_for_one(body.inputs[0])),
        yes_(Tensor::from<bool>(shape_for_one(body.inputs[1]), {true})),
        scans_(declared_scans(body, leading_outputs + carried)) {}

  /// The recipe.
  Lowered operator()(Tracer& t) const {
    const int64_t trips =
        t.has_input(0) ? only_integer(t.input(0), DType::i64, "trip count") : INT64_MAX;
    bool goes_on = !t.has_input(1) || holds(t.input(1));
    Terms state;
    for (size_t i = 0; i < carried_; ++i) state.push_back(t.input(leading_inputs + i));
    const auto trace_trip = [&](int64_t trip) {
      Terms arguments{t.constant(number_of(trip)), t.constant(yes_)};
      arguments.insert(arguments.end(), state.begin(), state.end());
      return t.trace_body(0, arguments);
    };

    std::vector<Terms> scans(scans_.size());
    for (int64_t trip = 0; trip < trips && goes_on; ++trip) {
      if (trip == most_unrolled_trips) throw CannotUnroll{};
      const Terms results = trace_trip(trip);
      goes_on = holds(results[0]);
      const Term* result = results.begin() + leading_outputs;
      for (Term& value : state) value = *result++;
      for (Terms& scan : scans) scan.push_back((result++)->unsqueeze(0));
    }
    if (scans.empty() || !scans[0].empty()) {
      for (const Terms& scan : scans) state.push_back(concat(scan, 0));
      return state;
    }
    // Nothing reads the steps of this trip, so they never run.
    const auto infer = [&] {
      std::vector<TensorInfo> infos;
      for (const Term result : trace_trip(0)) infos.push_back(result.info());
      return infos;
    };
    for (const Tensor& empty : empty_scans(scans_, infer)) state.push_back(t.constant(empty));
    return state;
  }

  /// The execution.
  Data operator()(const Data& inputs, BodyRunner& bodies) const {
    const int64_t trips = has_input(inputs, 0)
                              ? only_integer(tensor_at(inputs, 0), DType::i64, "trip count")
                              : INT64_MAX;
    bool goes_on = !has_input(inputs, 1) || holds(tensor_at(inputs, 1));
    Data arguments{number_of(0), yes_};
    for (size_t i = 0; i < carried_; ++i) {
      require(has_input(inputs, leading_inputs + i), "its input {} is missing", leading_inputs + i);
      arguments.push_back(inputs[leading_inputs + i]);
    }

    std::vector scans(scans_.size(), RowStack(1, trips));
    int64_t trip = 0;
    for (; trip < trips && goes_on; ++trip) {
      arguments[0] = number_of(trip);
      Data results = bodies.run_body(0, arguments);
      goes_on = holds(tensor_at(results, 0));
      auto result = results.begin() + leading_outputs;
      for (size_t i = 0; i < carried_; ++i) arguments[leading_inputs + i] = std::move(*result++);
      for (RowStack& scan : scans) scan.push(std::get<Tensor>(*result++));
    }
    Data outputs(arguments.begin() + leading_inputs, arguments.end());
    if (trip > 0) {
      for (const RowStack& scan : scans) outputs.emplace_back(scan.rows());
    } else {
      for (Tensor& empty : empty_scans(scans_, [&] { return bodies.infer_body(0, arguments); }))
        outputs.emplace_back(std::move(empty));
    }
    return outputs;
  }

 private:
  /// Exporters declare the trip's number and the condition with no axis, or with one.
  static Dims shape_for_one(const ValueInfoProto& input) {
    return input.shape && input.shape->size() == 1 ? Dims{1} : Dims{};
  }

  Tensor number_of(int64_t trip) const { return Tensor::from<int64_t>(trip_shape_, {trip}); }

  size_t carried_;
  Dims trip_shape_;
  Tensor yes_;
  std::vector<Port> scans_;
};

/// Says how values go into a loop's body, round it and out of it.
void hand_over_in_loop(NodeReader& reader, size_t carried) {
  Node& node = reader.node();
  Body& body = node.bodies[0];
  const Scope& scope = reader.scope();
  body.condition = body.outputs[0];
  if (!node.inputs.empty()) body.trip_count = node.inputs[0];
  require(!scope.is_sequence(body.condition), "its condition is a sequence");
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const Value result = body.outputs[leading_outputs + i];
    const Value initial = i < carried ? node.inputs[leading_inputs + i] : Value{};
    require(scope.is_sequence(result) == scope.is_sequence(initial),
            "its output {} cannot be both a sequence and a tensor", i);
    node.handovers.push_back({result, node.outputs[i]});
    if (i >= carried) continue;

    const Value argument = body.inputs[leading_inputs + i];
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
  const LoopNode both(*graph, carried);
  node.execute = both;
  return both;
}

}  // namespace

Subgraph required_graph(NodeReader& reader, std::string_view name) {
  if (const std::optional<Subgraph> graph = reader.find<Subgraph>(name)) return *graph;
  fail("the attribute \"{}\" is missing", name);
}

void RowStack::push(const Tensor& row) {
  TensorInfo grown{row.type(), row.shape()};
  grown.shape.insert(0, std::max<int64_t>(storage_.shape()[0], 1));
  require(count_ == 0 || (grown.type == storage_.type() && grown.shape == storage_.shape()),
          "trip {} gives {} for a scan output, which is unlike the trips before", count_,
          row.info());
  if (count_ == storage_.shape()[0]) {
    grown.shape[0] = std::clamp(checked_multiply(count_, 2), fewest_, most_);
    const Tensor larger(grown);
    if (count_ > 0) copy_elements(storage_, larger.slice(0, 0, count_));
    storage_ = larger;
  }
  copy_elements(row.to_host(), storage_.slice(0, count_, count_ + 1).reshape(row.shape()));
  ++count_;
}

std::vector<Port> declared_scans(const GraphProto& body, size_t first) {
  std::vector<Port> ports;
  for (const ValueInfoProto& output : std::span(body.outputs).subspan(first))
    ports.push_back({{}, find_dtype(output.data_type), output.shape});
  return ports;
}

std::vector<Tensor> empty_scans(const std::vector<Port>& declared,
                                FunctionRef<std::vector<TensorInfo>()> infer) {
  if (declared.empty()) return {};
  std::vector<TensorInfo> rows;
  try {
    rows = infer();
    rows.erase(rows.begin(), rows.end() - std::ssize(declared));
  } catch (const Error&) {
    for (const Port& scan : declared) {
      if (!scan.type) throw;
      TensorInfo& row = rows.emplace_back(TensorInfo{.type = *scan.type});
      for (const Extent& extent : scan.shape.value_or(std::vector<Extent>{}))
        row.shape.push_back(extent.size.value_or(0));
    }
  }
  std::vector<Tensor> scans;
  for (TensorInfo& row : rows) {
    row.shape.insert(0, 0);
    scans.emplace_back(TensorInfo{row.type, row.shape});
  }
  return scans;
}

OperatorTable control_flow_operators() {
  static constexpr OperatorRow rows[] = {
      {"If", 1, 1, branch, any_number},
      {"Loop", 0, any_number, loop, any_number},
  };
  return rows;
}

}  // namespace tilewise::onnx
