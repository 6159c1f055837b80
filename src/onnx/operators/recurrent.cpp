// RNN, GRU and LSTM. One product projects the inputs of all time steps and both directions, and the
// primitive Recurrent does the rest.
#include <algorithm>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/fail.h"
#include "onnx/operators/gate_activations.h"
#include "onnx/operators/operators.h"
#include "ops/recurrent.h"

namespace tilewise::onnx {
namespace {

using Cell = Recurrent::Cell;

// The inputs in ONNX's order, and then those that are prepared by nodes of their own.
namespace input {
enum : uint8_t {
  x,
  weights,
  recurrence,
  bias,
  lengths,
  hidden_state,
  cell_state,
  peepholes,
  summed_bias,
  candidate_bias,
  states
};
}

void expect_layer_shape(Term x, const char* name, const Dims& shape) {
  require(x.shape() == shape, "{} must be {}, not {}", name, shape, x.shape());
}

class Layer {
 public:
  Layer(NodeReader& node, Cell cell, const std::vector<std::string_view>& default_activations)
      : cell_(cell),
        batch_first_(node.opset() >= 14 && node.flag("layout")),
        hidden_(node.find<int64_t>("hidden_size")) {
    const size_t direction = node.choice("direction", {"forward", "reverse", "bidirectional"});
    directions_ = direction == 2 ? 2 : 1;
    const std::optional<float> clip = node.find<float>("clip");
    require(clip.value_or(1) > 0, "clip must be positive");
    const std::vector<Unary> functions =
        read_gate_activations(node, directions_, default_activations);
    const size_t count = default_activations.size();
    for (size_t first = 0; first < functions.size(); first += count) {
      const Unary* own = &functions[first];
      operators_.push_back({cell, direction == 1 || first > 0, own[0], own[count > 1 ? 1 : 0],
                            own[count - 1], clip});
    }
    Recurrent second_as_first = operators_.back();
    second_as_first.reverse = operators_[0].reverse;
    if (second_as_first == operators_[0]) operators_.resize(1);
    add_preparations(node);
  }

  Lowered operator()(Tracer& t) const {
    const Term x = t.input(input::x);
    require(x.rank() == 3 && is_float(x.type()), "X must be floats with 3 axes, not {}", x.info());
    const Term all = run(t, batch_first_ ? x.transpose({1, 0, 2}) : x);
    const int64_t states = state_count(cell_);
    const Term y = all.slice(0, 0, -states);
    Lowered outputs(y.transpose(batch_first_ ? Dims{1, 0, 2, 3} : Dims{0, 2, 1, 3}));
    for (int64_t i = -states; i < 0; ++i) outputs.push_back(batch_to_front(all.select(0, i)));
    return outputs;
  }

 private:
  /// What does not follow from X gets nodes of its own, which are folded once for all sizes.
  void add_preparations(NodeReader& node) const {
    std::vector<Value>& inputs = node.node().inputs;
    inputs.resize(input::states + 1);
    if (inputs[input::bias] != Value{}) {
      const std::vector<Value> biases =
          node.add_node_before([*this](Tracer& t) { return summed_biases(t); },
                               {inputs[input::bias], inputs[input::recurrence]}, 2);
      inputs[input::summed_bias] = biases[0];
      if (cell_ == Cell::gru_reset_after) inputs[input::candidate_bias] = biases[1];
    }
    if (inputs[input::hidden_state] != Value{} || inputs[input::cell_state] != Value{}) {
      inputs[input::states] =
          node.add_node_before([*this](Tracer& t) { return stacked_states(t); },
                               {inputs[input::hidden_state], inputs[input::cell_state]}, 1)[0];
    }
  }

  int64_t checked_hidden_size(Term recurrence) const {
    require(recurrence.rank() == 3, "R must have 3 axes, not {}", recurrence.info());
    const int64_t hidden = hidden_.value_or(recurrence.size(2));
    expect_layer_shape(recurrence, "R",
                       {directions_, checked_multiply(gate_count(cell_), hidden), hidden});
    return hidden;
  }

  /// From B and R: the bias of the projection, and the last gate's recurrent bias.
  Lowered summed_biases(Tracer& t) const {
    const int64_t hidden = checked_hidden_size(t.input(1));
    const int64_t width = gate_count(cell_) * hidden;
    const Term both = t.input(0);
    expect_layer_shape(both, "B", {directions_, 2 * width});
    Term sum = both.slice(1, 0, width) + both.slice(1, width);
    if (cell_ == Cell::gru_reset_after)
      sum = concat({sum.slice(1, 0, 2 * hidden), both.slice(1, 2 * hidden, width)}, 1);
    return {sum.reshape({directions_ * width}), both.slice(1, 2 * width - hidden)};
  }

  /// Between a state in the node's layout and [batch,directions,hidden].
  Term batch_to_front(Term state) const {
    return batch_first_ ? state : state.transpose({1, 0, 2});
  }

  /// From initial_h and initial_c, of which one may be left out.
  Lowered stacked_states(Tracer& t) const {
    const Term given = t.input(t.has_input(0) ? 0 : 1);
    require(given.rank() == 3, "an initial state must have 3 axes, not {}", given.info());
    Terms parts;
    for (int64_t i = 0; i < state_count(cell_); ++i) {
      const Term state = t.has_input(i) ? t.input(i) : given.number(0).expand(given.shape());
      expect_layer_shape(state, "initial_c", given.shape());
      parts.push_back(batch_to_front(state).unsqueeze(0));
    }
    return concat(parts, 0);
  }

  void check_shapes(Tracer& t, Term x, int64_t hidden) const {
    const auto expect = [&](size_t index, const char* name, const Dims& shape) {
      if (t.has_input(index)) expect_layer_shape(t.input(index), name, shape);
    };
    Dims state{directions_, x.size(1), hidden};
    if (batch_first_) std::swap(state[0], state[1]);
    expect(input::weights, "W", {directions_, gate_count(cell_) * hidden, x.size(2)});
    expect(input::lengths, "sequence_lens", {x.size(1)});
    expect(input::hidden_state, "initial_h", state);
    expect(input::cell_state, "initial_c", state);
    expect(input::peepholes, "P", {directions_, 3 * hidden});
  }

  /// The output of Recurrent, for x[time,batch,features].
  Term run(Tracer& t, Term x) const {
    const int64_t hidden = checked_hidden_size(t.input(input::recurrence));
    check_shapes(t, x, hidden);
    const int64_t width = gate_count(cell_) * hidden;
    Terms factors{
        x, t.input(input::weights).reshape({directions_ * width, x.size(2)}).transpose({1, 0})};
    if (t.has_input(input::summed_bias)) factors.push_back(t.input(input::summed_bias));
    const Term projected =
        t.emit(MatMul{}, factors).reshape({x.size(0), x.size(1), directions_, width});
    const Term states =
        t.has_input(input::states)
            ? t.input(input::states)
            : x.number(0).expand({state_count(cell_), x.size(1), directions_, hidden});

    // Directions with activations of their own go one by one.
    const int64_t together = directions_ / std::ssize(operators_);
    Terms results;
    for (int64_t first = 0; first < directions_; first += together) {
      const auto own = [&](Term all, int axis) { return all.slice(axis, first, first + together); };
      Terms inputs{own(projected, 2), own(t.input(input::recurrence), 0), own(states, 2)};
      for (const size_t extra : {input::peepholes, input::candidate_bias}) {
        if (t.has_input(extra)) inputs.push_back(own(t.input(extra), 0));
      }
      if (const std::optional<Term> lengths = t.optional_input(input::lengths)) {
        require(is_integer(lengths->type()), "sequence_lens must be integers, not {}",
                lengths->info());
        inputs.push_back(lengths->cast(DType::i32));
      }
      results.push_back(t.emit(operators_[first], inputs));
    }
    return concat(results, 2);
  }

  Cell cell_;
  bool batch_first_;
  std::optional<int64_t> hidden_;
  int64_t directions_;
  std::vector<Recurrent> operators_;  // one for both directions, or one for each
};

Lowering rnn(NodeReader& node) { return Layer(node, Cell::rnn, {"Tanh"}); }

Lowering gru(NodeReader& node) {
  return Layer(node, node.flag("linear_before_reset") ? Cell::gru_reset_after : Cell::gru,
               {"Sigmoid", "Tanh"});
}

Lowering lstm(NodeReader& node) {
  return Layer(node, node.flag("input_forget") ? Cell::coupled_lstm : Cell::lstm,
               {"Sigmoid", "Tanh", "Tanh"});
}

}  // namespace

OperatorTable recurrent_operators() {
  static constexpr OperatorRow rows[] = {
      {"GRU", 3, 6, gru, 2},
      {"LSTM", 3, 8, lstm, 3},
      {"RNN", 3, 6, rnn, 2},
  };
  return rows;
}

}  // namespace tilewise::onnx
