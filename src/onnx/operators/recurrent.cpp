// RNN, GRU and LSTM, unrolled over time. The inputs of all time steps are projected by one product.
// A step adds its rows of that to a product with the state, which takes them as its residual.
#include <algorithm>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/fail.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/gate_activations.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

constexpr int64_t most_time_steps = 1 << 14;

// The inputs, in ONNX's order.
namespace input {
enum : uint8_t { x, weights, recurrence, bias, lengths, initial_state, peepholes = 7 };
}

/// The hidden state and, for LSTM, the cell state. Each is [batch,hidden].
using State = Terms;

/// What one direction of a layer computes with. The gates lie side by side along the last axes.
struct Cell {
  Term gates(Term all, int64_t first, int64_t count = 1) const {
    return all.slice(-1, first * hidden, (first + count) * hidden);
  }
  Term activate(size_t index, Term x) const {
    return activations[index](clip ? x.then(Clip(-*clip, *clip)) : x);
  }

  int64_t hidden;
  Term recurrence;  ///< [hidden,gates * hidden]
  std::span<const GateActivation> activations;
  std::optional<float> clip;
  std::optional<Term> recurrent_bias{};  ///< unless it went into the projection
  std::optional<Term> peepholes{};
};

Term linear(Term x, Term weights, std::optional<Term> bias) {
  return bias ? x.tracer().emit(MatMul{}, {x, weights, *bias}) : matmul(x, weights);
}

State rnn_step(const Cell& cell, Term projected, const State& state) {
  return {cell.activate(0, matmul(state[0], cell.recurrence) + projected)};
}

/// The gates are update, reset and candidate.
template <bool LinearBeforeReset>
State gru_step(const Cell& cell, Term projected, const State& state) {
  const Term h = state[0];
  const Term product = LinearBeforeReset ? linear(h, cell.recurrence, cell.recurrent_bias)
                                         : matmul(h, cell.gates(cell.recurrence, 0, 2));
  const Term both = cell.activate(0, cell.gates(product, 0, 2) + cell.gates(projected, 0, 2));
  const Term reset = cell.gates(both, 1);
  const Term recalled = LinearBeforeReset ? reset * cell.gates(product, 2)
                                          : matmul(reset * h, cell.gates(cell.recurrence, 2));
  const Term candidate = cell.activate(1, recalled + cell.gates(projected, 2));
  return {candidate + cell.gates(both, 0) * (h - candidate)};
}

template <bool InputForget>
State lstm_step(const Cell& cell, Term projected, const State& state) {
  enum : uint8_t { input_gate, output_gate, forget_gate, candidate_gate };
  const Term sums = matmul(state[0], cell.recurrence) + projected;
  // Without peepholes, one step activates three gates.
  const Term first_three = cell.peepholes ? sums : cell.activate(0, cell.gates(sums, 0, 3));
  const auto gate = [&](int64_t index, Term seen) {
    const Term own = cell.gates(first_three, index);
    return cell.peepholes ? cell.activate(0, own + cell.gates(*cell.peepholes, index) * seen) : own;
  };
  const Term admit = gate(input_gate, state[1]);
  const Term keep = InputForget ? admit.number(1) - admit : gate(forget_gate, state[1]);
  const Term admitted = admit * cell.activate(1, cell.gates(sums, candidate_gate));
  const Term c = keep * state[1] + admitted;
  const Term shown = cell.activations[2](c);
  return {gate(output_gate, c) * shown, c};
}

/// What sets the three operators apart.
struct Kind {
  State (*step)(const Cell& cell, Term projected, const State& state);
  int64_t gates;
  std::vector<std::string_view> default_activations;
  size_t states = 1;
  bool keeps_recurrent_bias = false;
};

struct Sizes {
  int64_t time;
  int64_t batch;
  int64_t features;
  int64_t hidden;
};

/// [time,batch,1]: whether a step lies within its sequence. Nothing, if all are known to.
std::optional<Term> steps_in_sequences(Tracer& t, const Sizes& sizes) {
  if (!t.has_input(input::lengths)) return std::nullopt;
  const Term lengths = t.input(input::lengths);
  require(is_integer(lengths.type()), "sequence_lens must be integers, not {}", lengths.info());
  if (lengths.is_constant()) {
    const Integers values = lengths.values<int64_t>();
    for (const int64_t length : values) {
      require(length >= 0 && length <= sizes.time, "sequence_lens has {}, but X has {} time steps",
              length, sizes.time);
    }
    if (values == Integers(values.size(), sizes.time)) return std::nullopt;
  }
  return is_less(t.indices(sizes.time).reshape({sizes.time, 1, 1}),
                 lengths.cast(DType::i64).unsqueeze(1));
}

class Layer {
 public:
  Layer(NodeReader& node, Kind kind)
      : kind_(std::move(kind)),
        direction_(static_cast<Direction>(
            node.choice("direction", {"forward", "reverse", "bidirectional"}))),
        batch_first_(node.opset() >= 14 && node.flag("layout")),
        hidden_(node.find<int64_t>("hidden_size")),
        clip_(node.find<float>("clip")),
        activations_(read_gate_activations(node, directions(), kind_.default_activations)) {
    require(clip_.value_or(1) > 0, "clip must be positive");
  }

  Lowered operator()(Tracer& t) const {
    const Sizes sizes = checked_sizes(t);
    const std::optional<Term> within = steps_in_sequences(t, sizes);
    std::vector<Pass> passes;
    for (int64_t i = 0; i < directions(); ++i) passes.push_back(run(t, sizes, i, within));

    Terms rows;
    for (int64_t time = 0; time < sizes.time; ++time) {
      for (const Pass& pass : passes) rows.push_back(pass.outputs[time]);
    }
    const Term zero = t.input(input::x).number(0);
    const Dims shape{sizes.time, directions(), sizes.batch, sizes.hidden};
    Term y = rows.empty() ? zero.expand(shape) : concat(rows, 0).reshape(shape);
    if (within) y = where(within->unsqueeze(1), y, zero);

    Lowered outputs(batch_first_ ? y.transpose({2, 0, 1, 3}) : y);
    for (size_t i = 0; i < kind_.states; ++i) {
      Terms parts;
      for (const Pass& pass : passes) parts.push_back(pass.last[i].unsqueeze(0));
      outputs.push_back(other_layout(concat(parts, 0)));
    }
    return outputs;
  }

 private:
  enum class Direction : uint8_t { forward, reverse, both };

  /// The results of one direction.
  struct Pass {
    Terms outputs;  ///< in the order of time
    State last;
  };

  int64_t directions() const { return direction_ == Direction::both ? 2 : 1; }

  /// Between the node's layout and the one that has the batch second.
  Term other_layout(Term x) const { return batch_first_ ? x.transpose({1, 0, 2}) : x; }

  Sizes checked_sizes(Tracer& t) const {
    const Term x = t.input(input::x);
    const Term recurrence = t.input(input::recurrence);
    require(x.rank() == 3 && is_float(x.type()), "X must be floats with 3 axes, not {}", x.info());
    require(recurrence.rank() == 3, "R must have 3 axes, not {}", recurrence.info());
    const Sizes sizes{x.size(batch_first_ ? 1 : 0), x.size(batch_first_ ? 0 : 1), x.size(2),
                      hidden_.value_or(recurrence.size(2))};
    require(sizes.time <= most_time_steps, "X has {} time steps, but the limit is {}", sizes.time,
            most_time_steps);

    const auto expect = [&](size_t index, const char* name, const Dims& shape) {
      if (!t.has_input(index)) return;
      require(t.input(index).shape() == shape, "{} must be {}, not {}", name, shape,
              t.input(index).shape());
    };
    const int64_t width = checked_multiply(kind_.gates, sizes.hidden);
    Dims state{directions(), sizes.batch, sizes.hidden};
    if (batch_first_) std::swap(state[0], state[1]);
    expect(input::recurrence, "R", {directions(), width, sizes.hidden});
    expect(input::weights, "W", {directions(), width, sizes.features});
    expect(input::bias, "B", {directions(), 2 * width});
    expect(input::lengths, "sequence_lens", {sizes.batch});
    expect(input::initial_state, "initial_h", state);
    expect(input::initial_state + 1, "initial_c", state);
    expect(input::peepholes, "P", {directions(), 3 * sizes.hidden});
    return sizes;
  }

  State initial_state(Tracer& t, const Sizes& sizes, int64_t direction) const {
    State state;
    for (size_t i = 0; i < kind_.states; ++i) {
      const std::optional<Term> given = t.optional_input(input::initial_state + i);
      state.push_back(given ? other_layout(*given).select(0, direction)
                            : t.input(input::x).number(0).expand({sizes.batch, sizes.hidden}));
    }
    return state;
  }

  /// Beyond the end of a sequence its state stands still. So the reverse direction starts there.
  Pass run(Tracer& t, const Sizes& sizes, int64_t direction, std::optional<Term> within) const {
    const auto own = [&](size_t index) { return t.input(index).select(0, direction); };
    const size_t count = kind_.default_activations.size();
    Cell cell{sizes.hidden, own(input::recurrence).transpose({1, 0}),
              std::span(activations_).subspan(direction * count, count), clip_};
    if (t.has_input(input::peepholes)) cell.peepholes = own(input::peepholes);
    std::optional<Term> bias;
    if (t.has_input(input::bias)) {
      const Term first = cell.gates(own(input::bias), 0, kind_.gates);
      const Term second = cell.gates(own(input::bias), kind_.gates, kind_.gates);
      bias = kind_.keeps_recurrent_bias ? first : first + second;
      if (kind_.keeps_recurrent_bias) cell.recurrent_bias = second;
    }
    const Term projected =
        linear(other_layout(t.input(input::x)), own(input::weights).transpose({1, 0}), bias);

    const bool backwards = direction == 1 || direction_ == Direction::reverse;
    Pass pass{.outputs = {}, .last = initial_state(t, sizes, direction)};
    for (int64_t step = 0; step < sizes.time; ++step) {
      const int64_t time = backwards ? sizes.time - 1 - step : step;
      State next = kind_.step(cell, projected.select(0, time), pass.last);
      if (within) {
        const Term moves = within->select(0, time);
        for (size_t i = 0; i < next.size(); ++i) next[i] = where(moves, next[i], pass.last[i]);
      }
      pass.outputs.push_back(next[0]);
      pass.last = std::move(next);
    }
    if (backwards) std::reverse(pass.outputs.begin(), pass.outputs.end());
    return pass;
  }

  Kind kind_;
  Direction direction_;
  bool batch_first_;
  std::optional<int64_t> hidden_;
  std::optional<float> clip_;
  std::vector<GateActivation> activations_;
};

Lowering rnn(NodeReader& node) {
  return Layer(node, {.step = rnn_step, .gates = 1, .default_activations = {"Tanh"}});
}

Lowering gru(NodeReader& node) {
  const bool linear_before_reset = node.flag("linear_before_reset");
  return Layer(node, {.step = linear_before_reset ? gru_step<true> : gru_step<false>,
                      .gates = 3,
                      .default_activations = {"Sigmoid", "Tanh"},
                      .keeps_recurrent_bias = linear_before_reset});
}

Lowering lstm(NodeReader& node) {
  return Layer(node, {.step = node.flag("input_forget") ? lstm_step<true> : lstm_step<false>,
                      .gates = 4,
                      .default_activations = {"Sigmoid", "Tanh", "Tanh"},
                      .states = 2});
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
