// Scan: a loop whose body gets a view of one slice of each scanned input. It is never unrolled.
#include <cstring>

#include "core/fail.h"
#include "core/strides.h"
#include "onnx/operators/control_flow.h"
#include "onnx/operators/operators.h"
#include "onnx/reader/scope.h"

namespace tilewise::onnx {
namespace {

/// How an input is gone through, or how an output is put together.
struct Traversal {
  int64_t axis;
  bool is_reversed;
};

std::vector<Traversal> read_traversals(NodeReader& reader, const char* axes_name,
                                       const char* directions_name, size_t count) {
  const auto read_list = [&](const char* name) {
    const std::optional<Integers> list =
        name != nullptr ? reader.find<Integers>(name) : std::nullopt;
    require(!list || list->size() == count, "\"{}\" must have {} entries", name, count);
    return list.value_or(Integers(count));
  };
  const Integers axes = read_list(axes_name);
  const Integers directions = read_list(directions_name);
  std::vector<Traversal> traversals;
  traversals.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    require(directions[i] == 0 || directions[i] == 1, "a direction must be 0 or 1, not {}",
            directions[i]);
    traversals.push_back({axes[i], directions[i] == 1});
  }
  return traversals;
}

Tensor with_axis_moved(const Tensor& x, int from, int to) {
  Dims order = all_axes(x.info().rank());
  order.erase(from);
  order.insert(to, from);
  return x.transpose(order);
}

Tensor reversed_if(bool is_reversed, const Tensor& rows) {
  return is_reversed ? rows.slice(0, -1, INT64_MIN, -1) : rows;
}

Dims shape_of_row(const Tensor& rows) {
  Dims shape = rows.shape();
  shape.erase(normalize_axis(0, shape.size()));
  return shape;
}

Tensor row_at(const Tensor& rows, int64_t index) {
  return rows.slice(0, index, index + 1).reshape(shape_of_row(rows));
}

/// Stands in for a row of a tensor that has none.
Tensor row_of_zeros(const Tensor& rows) {
  Tensor row({rows.type(), shape_of_row(rows)});
  std::memset(row.raw_data(), 0, bytes_of(row.info()));
  return row;
}

int64_t common_length(std::span<const Tensor> inputs) {
  for (const Tensor& input : inputs) {
    require(input.info().rank() > 0, "it cannot go through {}, which has no axes", input.info());
    require(input.shape()[0] == inputs[0].shape()[0], "its inputs have {} and {} slices",
            inputs[0].shape()[0], input.shape()[0]);
  }
  return inputs[0].shape()[0];
}

struct ScanNode {
  /// The inputs are the states, and then what is scanned.
  Data operator()(const Data& given, BodyRunner& bodies) const {
    Data arguments;
    std::vector<Tensor> scanned;
    for (size_t i = 0; i < states + inputs.size(); ++i) {
      const Tensor& x = tensor_at(given, i);
      arguments.emplace_back(x);
      if (i < states) continue;
      const auto [axis, is_reversed] = inputs[i - states];
      scanned.push_back(
          reversed_if(is_reversed, with_axis_moved(x, normalize_axis(axis, x.info().rank()), 0)));
    }
    const std::vector<Tensor> scans = run(scanned, arguments, bodies);
    arguments.resize(states);
    for (size_t i = 0; i < scans.size(); ++i) {
      const int axis = normalize_axis(outputs[i].axis, scans[i].info().rank());
      arguments.emplace_back(
          with_axis_moved(reversed_if(outputs[i].is_reversed, scans[i]), 0, axis));
    }
    return arguments;
  }

  /// Gives the scan outputs, and leaves the last states at the front of `arguments`.
  std::vector<Tensor> run(const std::vector<Tensor>& scanned, Data& arguments,
                          BodyRunner& bodies) const {
    const int64_t length = common_length(scanned);
    if (length == 0) {
      for (size_t i = 0; i < scanned.size(); ++i) arguments[states + i] = row_of_zeros(scanned[i]);
      return empty_scans(declared, [&] { return bodies.infer_body(0, arguments); });
    }
    std::vector stacks(outputs.size(), RowStack(length, length));
    for (int64_t trip = 0; trip < length; ++trip) {
      for (size_t i = 0; i < scanned.size(); ++i) arguments[states + i] = row_at(scanned[i], trip);
      Data results = bodies.run_body(0, arguments);
      for (size_t i = 0; i < states; ++i) arguments[i] = std::move(results[i]);
      for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push(tensor_at(results, states + i));
    }
    std::vector<Tensor> scans;
    scans.reserve(stacks.size());
    for (const RowStack& stack : stacks) scans.push_back(stack.rows());
    return scans;
  }

  size_t states;
  std::vector<Traversal> inputs;
  std::vector<Traversal> outputs;
  std::vector<Port> declared;
};

/// In opset 8, all inputs and outputs have a first axis for a batch of scans.
Data scan_each_in_batch(const ScanNode& scan, const Data& given, BodyRunner& bodies) {
  std::vector<Tensor> batches;
  for (size_t i = 1; i < given.size(); ++i) batches.push_back(tensor_at(given, i));
  const int64_t batch = common_length(batches);
  require_supported(batch > 0, "an empty batch is not supported in opset 8");
  std::vector stacks(scan.states + scan.outputs.size(), RowStack(batch, batch));
  for (int64_t index = 0; index < batch; ++index) {
    Data inputs;
    for (const Tensor& all : batches) inputs.emplace_back(row_at(all, index));
    const Data results = scan(inputs, bodies);
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push(tensor_at(results, i));
  }
  Data outputs;
  for (const RowStack& stack : stacks) outputs.emplace_back(stack.rows());
  return outputs;
}

Lowering scan(NodeReader& reader) {
  Node& node = reader.node();
  require(reader.opset() >= 8, "it is not in opset {}", reader.opset());
  const bool has_batch = reader.opset() == 8;
  require_supported(!has_batch || node.inputs[0] == Value{},
                    "sequence_lens, which only opset 8 has, is not supported");
  const size_t count = node.inputs.size() - (has_batch ? 1 : 0);
  const int64_t scanned = reader.required_integer("num_scan_inputs");
  require(scanned >= 1 && std::cmp_less_equal(scanned, count), "it cannot scan {} of its {} inputs",
          scanned, count);
  const size_t states = count - scanned;

  const Subgraph graph = required_graph(reader, "body");
  const Body& body =
      node.bodies.emplace_back(reader.scope().read_body(*graph, std::vector<bool>(count)));
  require(body.outputs.size() == node.outputs.size() && body.outputs.size() >= states,
          "it has {} states and {} outputs, but its body gives {}", states, node.outputs.size(),
          body.outputs.size());
  for (const Value output : body.outputs)
    require(!reader.scope().is_sequence(output), "its body gives a sequence");

  const size_t scans = body.outputs.size() - states;
  const auto unless_batched = [&](const char* name) { return has_batch ? nullptr : name; };
  const ScanNode one{states,
                     read_traversals(reader, unless_batched("scan_input_axes"),
                                     has_batch ? "directions" : "scan_input_directions", scanned),
                     read_traversals(reader, unless_batched("scan_output_axes"),
                                     unless_batched("scan_output_directions"), scans),
                     declared_scans(*graph, states)};
  node.execute = has_batch ? Execution(std::bind_front(scan_each_in_batch, one)) : one;
  return {};
}

}  // namespace

OperatorTable scan_operators() {
  static constexpr OperatorRow rows[] = {{"Scan", 1, any_number, scan, any_number}};
  return rows;
}

}  // namespace tilewise::onnx
