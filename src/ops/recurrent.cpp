#include "ops/recurrent.h"

#include "core/arithmetic.h"
#include "core/fail.h"
#include "ops/infer.h"

namespace tilewise {

RecurrentShape::RecurrentShape(const TensorInfo& projected, const TensorInfo& recurrence,
                               size_t input_count, DType last_input)
    : time(projected.shape[0]),
      batch(projected.shape[1]),
      directions(projected.shape[2]),
      hidden(recurrence.shape[2]) {
  constexpr size_t required = 3;
  if (input_count > required && last_input == DType::i32) lengths = --input_count;
  if (input_count > required) extra = required;
}

void expect_sequence_length(int64_t length, int64_t time) {
  require(length >= 0 && length <= time,
          "a sequence has the length {}, but there are {} time steps", length, time);
}

TensorInfo output_of(const Recurrent& op, Infos inputs) {
  require(op.cell <= Recurrent::Cell::coupled_lstm, "there is no cell {}",
          static_cast<int>(op.cell));
  require(op.clip.value_or(1) > 0, "the clip must be positive");
  expect_count(inputs, 3, 5);
  expect_rank(inputs[0], 4, "projected input", "[T,B,D,gates*H]");
  expect_rank(inputs[1], 3, "recurrence", "[D,gates*H,H]");
  const RecurrentShape layer(inputs[0], inputs[1], inputs.size(), inputs.back().type);
  const Infos floats = inputs.first(layer.lengths.value_or(inputs.size()));
  expect_count(floats, 3, 4);
  expect_floats(floats);
  for (const Unary& function : {op.gate, op.candidate, op.output})
    expect_defined(function, inputs[0].type);
  require(layer.directions == 1 || layer.directions == 2, "it has 1 or 2 directions, not {}",
          layer.directions);

  const int64_t width = checked_multiply(gate_count(op.cell), layer.hidden);
  Dims shape{state_count(op.cell), layer.batch, layer.directions, layer.hidden};
  expect_shape(inputs, 0, {layer.time, layer.batch, layer.directions, width}, "projected input");
  expect_shape(inputs, 1, {layer.directions, width, layer.hidden}, "recurrence");
  expect_shape(inputs, 2, shape, "states");
  if (is_lstm(op.cell)) {
    expect_shape(floats, 3, {layer.directions, 3 * layer.hidden}, "peepholes");
  } else if (op.cell == Recurrent::Cell::gru_reset_after) {
    expect_shape(floats, 3, {layer.directions, layer.hidden}, "candidate's bias");
  } else {
    require(!layer.extra, "this cell takes neither peepholes nor a bias");
  }
  if (layer.lengths) expect_shape(inputs, *layer.lengths, {layer.batch}, "lengths");
  shape[0] = checked_add(shape[0], layer.time);
  return {inputs[0].type, shape};
}

}  // namespace tilewise
