#include "ops/recurrent.h"

#include <algorithm>

#include "reference/numbers.h"
#include "reference/operators.h"

namespace tilewise::reference {
namespace {

using Numbers = std::vector<double>;

/// One direction of a layer.
class RecurrentCell {
 public:
  RecurrentCell(const Recurrent& op, const Tensor& recurrence, Numbers extra)
      : op_(op),
        size_(recurrence.shape()[2]),
        weights_(read(recurrence)),
        extra_(std::move(extra)) {}

  /// `cell` is for an LSTM alone.
  void advance(const Numbers& projected, Numbers& hidden, Numbers& cell) const {
    const Numbers before = hidden;
    Numbers reset_hidden = before;
    for (int64_t i = 0; op_.cell == Recurrent::Cell::gru && i < size_; ++i)
      reset_hidden[i] *= activate(op_.gate, projected[size_ + i] + product(1, i, before));

    for (int64_t i = 0; i < size_; ++i) {
      const auto given = [&](int64_t gate) { return projected[gate * size_ + i]; };
      const auto sum = [&](int64_t gate) { return given(gate) + product(gate, i, before); };
      if (op_.cell == Recurrent::Cell::rnn) {
        hidden[i] = activate(op_.candidate, sum(0));
      } else if (is_lstm(op_.cell)) {
        const auto gate = [&](int64_t index) {
          const double seen = extra_.empty() ? 0 : extra_[index * size_ + i] * cell[i];
          return activate(op_.gate, sum(index) + seen);
        };
        const double admit = gate(0);
        const double keep = op_.cell == Recurrent::Cell::coupled_lstm ? 1 - admit : gate(2);
        cell[i] = keep * cell[i] + admit * activate(op_.candidate, sum(3));
        hidden[i] = gate(1) * apply_function(op_.output, cell[i]);
      } else {
        double recalled = product(2, i, reset_hidden) + (extra_.empty() ? 0 : extra_[i]);
        if (op_.cell == Recurrent::Cell::gru_reset_after) recalled *= activate(op_.gate, sum(1));
        const double candidate = activate(op_.candidate, given(2) + recalled);
        hidden[i] = candidate + activate(op_.gate, sum(0)) * (before[i] - candidate);
      }
    }
  }

 private:
  double product(int64_t gate, int64_t unit, const Numbers& state) const {
    double sum = 0;
    for (int64_t k = 0; k < size_; ++k)
      sum += weights_[(gate * size_ + unit) * size_ + k] * state[k];
    return sum;
  }

  double activate(const Unary& function, double x) const {
    return apply_function(function, op_.clip ? std::clamp<double>(x, -*op_.clip, *op_.clip) : x);
  }

  Recurrent op_;
  int64_t size_;
  Numbers weights_;
  Numbers extra_;
};

Tensor index_of(const Tensor& tensor, int axis, int64_t index) {
  return tensor.slice(axis, index, index + 1);
}

}  // namespace

void compute(const Recurrent& op, Tensors inputs, const Tensor& output) {
  const RecurrentShape layer(inputs[0].info(), inputs[1].info(), inputs.size(),
                             inputs.back().type());
  for (int64_t direction = 0; direction < layer.directions; ++direction) {
    const RecurrentCell cell(
        op, index_of(inputs[1], 0, direction),
        layer.extra ? read(index_of(inputs[*layer.extra], 0, direction)) : Numbers{});
    const bool is_backwards = op.reverse != (direction == 1);
    for (int64_t row = 0; row < layer.batch; ++row) {
      const auto at = [&](const Tensor& tensor, int64_t time) {
        return index_of(index_of(index_of(tensor, 0, time), 1, row), 2, direction);
      };
      const int64_t length =
          layer.lengths ? number_at<int64_t>(inputs[*layer.lengths], {row}) : layer.time;
      expect_sequence_length(length, layer.time);
      Numbers states[2];
      for (int64_t i = 0; i < state_count(op.cell); ++i) states[i] = read(at(inputs[2], i));
      for (int64_t step = 0; step < length; ++step) {
        const int64_t time = is_backwards ? length - 1 - step : step;
        cell.advance(read(at(inputs[0], time)), states[0], states[1]);
        write(states[0], at(output, time));
      }
      for (int64_t time = length; time < layer.time; ++time)
        write(Numbers(layer.hidden), at(output, time));
      for (int64_t i = 0; i < state_count(op.cell); ++i)
        write(states[i], at(output, layer.time + i));
    }
  }
}

}  // namespace tilewise::reference
