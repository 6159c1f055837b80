// The meaning of Recurrent, shared by all that implement it.
#pragma once

#include <tilewise/operators.h>

#include <optional>
#include <span>

namespace tilewise {

constexpr bool is_lstm(Recurrent::Cell cell) {
  return cell == Recurrent::Cell::lstm || cell == Recurrent::Cell::coupled_lstm;
}

constexpr int64_t gate_count(Recurrent::Cell cell) {
  return cell == Recurrent::Cell::rnn ? 1 : is_lstm(cell) ? 4 : 3;
}

constexpr int64_t state_count(Recurrent::Cell cell) { return is_lstm(cell) ? 2 : 1; }

/// Where the reset comes before the product, a time step needs two products in turn.
constexpr int phase_count(Recurrent::Cell cell) { return cell == Recurrent::Cell::gru ? 2 : 1; }

/// The sizes of a valid layer, and the indices of its optional inputs.
struct RecurrentShape {
  RecurrentShape(const TensorInfo& projected, const TensorInfo& recurrence, size_t input_count,
                 DType last_input);

  int64_t time;
  int64_t batch;
  int64_t directions;
  int64_t hidden;
  std::optional<size_t> extra;
  std::optional<size_t> lengths;
};

/// Throws unless it is from 0 to `time`.
void expect_sequence_length(int64_t length, int64_t time);

}  // namespace tilewise
