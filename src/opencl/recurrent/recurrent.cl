// Time steps of a recurrent layer, for ROWS sequences of one direction. A work-group that has all
// the hidden units can take many steps in one launch. Otherwise each step is a launch.
#include "opencl/kernels/activation.clh"
#include "opencl/recurrent/recurrent_parameters.h"

#define IS_LSTM (CELL == cell_lstm || CELL == cell_coupled_lstm)
#define GATES (CELL == cell_rnn ? 1 : IS_LSTM ? 4 : 3)
#define PHASES (CELL == cell_gru ? 2 : 1)
// Or each weight would wait for the one before it.
#define LOADS_AT_ONCE 8

/// Where the values of one sequence lie at one time step.
typedef struct {
  global const float* projected;
  global const float* previous;       ///< the hidden state
  global const float* previous_cell;  ///< of an LSTM
  global const float* extra;
  global float* next;
  global float* final;    ///< the hidden state, and one `row_size` later the cell state
  global float* scratch;  ///< between a GRU's phases: the update gate, and the reset hidden state
  int row_size;           ///< of one time step of the output
  int step;
  int length;
} Sequence;

// With the usual functions inlined, the gates of a unit are computed side by side.
#ifdef HAS_USUAL_ACTIVATIONS
INLINE float gate_value(const RecurrentParameters* p, float sum) {
  return times_sigmoid(1, clip(sum, -p->clip, p->clip)).x;
}
INLINE float candidate_value(const RecurrentParameters* p, float sum) {
  return hyperbolic_tangent(clip(sum, -p->clip, p->clip));
}
INLINE float output_value(const RecurrentParameters* p, float state) {
  return hyperbolic_tangent(state);
}
#else
INLINE float gate_value(const RecurrentParameters* p, float sum) {
  return activate(clip(sum, -p->clip, p->clip), p->gate);
}
INLINE float candidate_value(const RecurrentParameters* p, float sum) {
  return activate(clip(sum, -p->clip, p->clip), p->candidate);
}
INLINE float output_value(const RecurrentParameters* p, float state) {
  return activate(state, p->output);
}
#endif

INLINE float advance_lstm(const RecurrentParameters* p, const Sequence* s, int unit, float4 sums) {
  const int size = p->hidden;
  global const float* given = s->projected + unit;
  global const float* peepholes = s->extra + unit;
  sums += (float4)(given[0], given[size], given[2 * size], given[3 * size]);
  const float before = s->previous_cell[unit];
  if (p->has_extra) sums.s02 += (float2)(peepholes[0], peepholes[2 * size]) * before;
  const float admit = gate_value(p, sums.s0);
  const float keep = CELL == cell_coupled_lstm ? 1 - admit : gate_value(p, sums.s2);
  const float state = fma(keep, before, admit * candidate_value(p, sums.s3));
  s->final[s->row_size + unit] = state;
  if (p->has_extra) sums.s1 += peepholes[size] * state;
  return gate_value(p, sums.s1) * output_value(p, state);
}

/// In the first of two phases, what it gives means nothing.
INLINE float advance_gru(const RecurrentParameters* p, const Sequence* s, int unit, int phase,
                         float4 sums) {
  const int size = p->hidden;
  global const float* given = s->projected + unit;
  float update;
  if (phase == 0) {
    update = gate_value(p, sums.s0 + given[0]);
    const float reset = gate_value(p, sums.s1 + given[size]);
    if (PHASES == 2) {
      s->scratch[unit] = update;
      s->scratch[size + unit] = reset * s->previous[unit];
      return 0;
    }
    sums.s2 = reset * (sums.s2 + (p->has_extra ? s->extra[unit] : 0));
  } else {
    update = s->scratch[unit];
  }
  const float candidate = candidate_value(p, sums.s2 + given[2 * size]);
  return fma(update, s->previous[unit] - candidate, candidate);
}

INLINE void advance(const RecurrentParameters* p, const Sequence* s, int unit, int phase,
                    float4 sums) {
  float hidden = 0;
  if (s->step < s->length) {
    hidden = CELL == cell_rnn ? candidate_value(p, sums.s0 + s->projected[unit])
             : IS_LSTM        ? advance_lstm(p, s, unit, sums)
                              : advance_gru(p, s, unit, phase, sums);
  }
  if (phase + 1 < PHASES) return;
  s->next[unit] = hidden;
  if (s->step + 1 == s->length) s->final[unit] = hidden;
  if (s->step > 0 || s->length > 0) return;
  s->final[unit] = s->previous[unit];
  if (IS_LSTM) s->final[s->row_size + unit] = s->previous_cell[unit];
}

typedef struct {
  global float* output;
  global const float* projected;
  global const float* states;
  global const float* extra;
  global const int* lengths;
  global float* scratch;
  global long* fault;
} Tensors;

/// Past its end, a sequence reads its initial state and writes to the time of that number.
INLINE Sequence sequence_at(const RecurrentParameters* p, const Tensors* t, int row, int direction,
                            int step) {
  Sequence s;
  s.step = step;
  s.length = p->has_lengths ? t->lengths[row] : p->time;
  if (s.length < 0 || s.length > p->time) {
    if (atomic_xchg((volatile global int*)t->fault, 1) == 0) t->fault[1] = s.length;
    s.length = 0;
  }
  const bool is_active = step < s.length;
  const int onward = p->reverse != direction ? -1 : 1;
  const int time = is_active && onward < 0 ? s.length - 1 - step : step;
  const int start = (row * p->directions + direction) * p->hidden;
  s.row_size = p->batch * p->directions * p->hidden;
  s.projected = t->projected + (time * s.row_size + start) * GATES;
  s.next = t->output + time * s.row_size + start;
  s.final = t->output + p->time * s.row_size + start;
  const bool has_begun = is_active && step > 0;
  s.previous = has_begun ? s.next - onward * s.row_size : t->states + start;
  s.previous_cell = (has_begun ? s.final : t->states + start) + (IS_LSTM ? s.row_size : 0);
  s.extra = t->extra + direction * (IS_LSTM ? 3 : 1) * p->hidden;
  s.scratch = t->scratch + 2 * start;
  return s;
}

/// The weights of one unit's gates, with zeros for those of the other phase.
INLINE float4 load_gates(global const float* weights, int size, int phase) {
  if (PHASES == 2 && phase == 1) return (float4)(0, 0, weights[2 * size], 0);
  return (float4)(weights[0], GATES > 1 ? weights[size] : 0,
                  GATES > 2 && PHASES == 1 ? weights[2 * size] : 0,
                  GATES > 3 ? weights[3 * size] : 0);
}

kernel void recurrent(const RecurrentParameters p, IN_OUT(output), IN(projected), IN(recurrence),
                      IN(states), IN(extra), IN(lengths), IN_OUT(scratch), OUT(fault)) {
  local float4 partial[ROWS][max_group_size];
  // Until the sums are complete, the same memory holds a stretch of the hidden states.
  local float* const staged = (local float*)partial;
  OPEN(float, output);
  OPEN(const float, projected);
  OPEN(const float, recurrence);
  OPEN(const float, states);
  OPEN(const float, extra);
  OPEN(const int, lengths);
  OPEN(float, scratch);
  OPEN(long, fault);
  const Tensors tensors = {output, projected, states, extra, lengths, scratch, fault};

  const int item = get_local_id(0);
  const int items = get_local_size(0);
  const int lane = item % p.lanes;
  const int slice = item / p.lanes;
  const int slices = items / p.lanes;
  const int group = get_group_id(0);
  const int direction = group / p.unit_groups % p.directions;
  const int first_row = group / p.unit_groups / p.directions * ROWS;
  // All the work-groups go round equally often.
  const int units_per_round = p.lanes * p.unit_groups;
  const int rounds = (p.hidden + units_per_round - 1) / units_per_round;
  const int first_turn = p.launch * p.turns_per_launch;
  const int turns = min(p.turns_per_launch, p.time * PHASES - first_turn);
  const int stretch = 4 * items;

  for (int i = 0; i < turns * rounds; ++i) {
    const int turn = first_turn + (rounds == 1 ? i : i / rounds);
    const int step = turn / PHASES;
    const int phase = turn % PHASES;
    const int unit =
        (rounds == 1 ? 0 : i % rounds) * units_per_round + group % p.unit_groups * p.lanes + lane;
    global const float* weights =
        recurrence + direction * p.direction_stride + min(unit, p.hidden - 1);

    float4 sums[ROWS];
    UNROLLED for (int r = 0; r < ROWS; ++r) sums[r] = 0;
    for (int first = 0; first < p.hidden; first += stretch) {
      const int depth = min(stretch, p.hidden - first);
      const int r = item % ROWS;
      const Sequence s =
          sequence_at(&p, &tensors, min(first_row + r, p.batch - 1), direction, step);
      global const float* factors =
          phase == 1 && step < s.length ? s.scratch + p.hidden : s.previous;
#pragma unroll 4
      for (int k = item / ROWS; k < depth; k += items / ROWS)
        staged[k * ROWS + r] = factors[first + k];
      barrier(CLK_LOCAL_MEM_FENCE);
      for (int k = slice; k < depth; k += LOADS_AT_ONCE * slices) {
        float4 gates[LOADS_AT_ONCE];
        UNROLLED for (int j = 0; j < LOADS_AT_ONCE; ++j) {
          const int line = first + min(k + j * slices, depth - 1);
          gates[j] = load_gates(weights + line * p.depth_stride, p.hidden, phase);
        }
        UNROLLED for (int j = 0; j < LOADS_AT_ONCE; ++j) {
          if (k + j * slices >= depth) continue;
          UNROLLED for (int row = 0; row < ROWS; ++row) {
            sums[row] =
                MULTIPLY_ADD(gates[j], (float4)staged[(k + j * slices) * ROWS + row], sums[row]);
          }
        }
      }
      barrier(CLK_LOCAL_MEM_FENCE);
    }
    UNROLLED for (int r = 0; r < ROWS; ++r) partial[r][item] = sums[r];
    barrier(CLK_LOCAL_MEM_FENCE);

    ROLLED for (int r = slice; r < min(ROWS, p.batch - first_row) && unit < p.hidden; r += slices) {
      float4 total = 0;
      for (int part = 0; part < slices; ++part) total += partial[r][part * p.lanes + lane];
      const Sequence s = sequence_at(&p, &tensors, first_row + r, direction, step);
      advance(&p, &s, unit, phase, total);
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  }
}
