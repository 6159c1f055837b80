// The product and the gates of recurrent cells. Each gate goes over its units in several short
// passes, in the L1 cache, so that the activations of many vectors overlap.
#pragma once

#include "cpu/simd/gemm.h"

namespace tilewise::cpu {
namespace {

HWY_INLINE void copy_units(const float* source, float* target, int64_t units) {
  for_each_vector(
      units, [&](int64_t i, auto access) { access.store(access.load(source + i), target + i); });
}

template <int Panels>
HWY_INLINE void multiply_strip(const StripProduct& product) {
  constexpr int vectors = Panels * tile_vectors;
  Vector sums[vectors];
  TILEWISE_UNROLL for (Vector& sum : sums) sum = hn::Zero(floats);
  const float* b = product.b;
  for (int64_t k = 0; k < product.depth; ++k, b += vectors * lanes) {
    const Vector factor = splat(product.a[k]);
    TILEWISE_UNROLL for (int v = 0; v < vectors; ++v)
        accumulate(sums[v], factor, Whole::load(b + v * lanes));
  }
  float whole[vectors * lanes];
  TILEWISE_UNROLL for (int v = 0; v < vectors; ++v) Whole::store(sums[v], whole + v * lanes);
  copy_units(whole, product.c, product.columns);
}

TILEWISE_KERNEL void strip_product(const StripProduct& product) {
  const FloatMode mode(Denormals::flush);
  switch (product.width / panel_width) {
    case 1: return multiply_strip<1>(product);
    case 2: return multiply_strip<2>(product);
    case 3: return multiply_strip<3>(product);
    default: return multiply_strip<4>(product);
  }
}

/// Replaces the sums of a gate by its activated value. `adjust(sum, i, access)` changes the
/// recurrent part first.
template <typename Adjust>
HWY_INLINE const float* finish_gate(const RecurrentGates& cell, int gate,
                                    const Activation& activation, const Adjust& adjust) {
  float* sums = cell.sums + gate * cell.hidden_size;
  const float* projected = cell.projected + gate * cell.hidden_size;
  const Vector low = splat(activation.low);
  const Vector high = splat(activation.high);
  for_each_vector(cell.units, [&](int64_t i, auto access) {
    const Vector sum = adjust(access.load(sums + i), i, access) + access.load(projected + i);
    access.store(clamp(clamp(sum, splat(-cell.clip), splat(cell.clip)), low, high), sums + i);
  });
  apply_function(activation, sums, cell.units);
  return sums;
}

HWY_INLINE const float* finish_gate(const RecurrentGates& cell, int gate,
                                    const Activation& activation) {
  return finish_gate(cell, gate, activation, [](Vector sum, int64_t, auto) { return sum; });
}

HWY_INLINE void lstm_gates(const RecurrentGates& cell) {
  const auto gate = [&](int index) {
    if (cell.extra == nullptr) return finish_gate(cell, index, cell.gate);
    const float* peephole = cell.extra + index * cell.hidden_size;
    return finish_gate(cell, index, cell.gate, [&](Vector sum, int64_t i, auto access) {
      return hn::MulAdd(access.load(peephole + i), access.load(cell.memory + i), sum);
    });
  };
  const float* admit = gate(0);
  const float* keep = cell.cell == Recurrent::Cell::coupled_lstm ? nullptr : gate(2);
  const float* candidate = finish_gate(cell, 3, cell.candidate);
  float* shown = cell.sums + 3 * cell.hidden_size;  // in the place of the candidate
  for_each_vector(cell.units, [&](int64_t i, auto access) {
    const Vector admitted = access.load(admit + i);
    const Vector kept = keep != nullptr ? access.load(keep + i) : splat(1) - admitted;
    const Vector state =
        hn::MulAdd(kept, access.load(cell.memory + i), admitted * access.load(candidate + i));
    access.store(state, cell.memory + i);
    access.store(clamp(state, splat(cell.output.low), splat(cell.output.high)), shown + i);
  });
  const float* show = gate(1);
  apply_function(cell.output, shown, cell.units);
  for_each_vector(cell.units, [&](int64_t i, auto access) {
    access.store(access.load(show + i) * access.load(shown + i), cell.next + i);
  });
}

HWY_INLINE void blend_with_previous(const RecurrentGates& cell, const float* update,
                                    const float* candidate) {
  for_each_vector(cell.units, [&](int64_t i, auto access) {
    const Vector fresh = access.load(candidate + i);
    const Vector change = access.load(cell.previous + i) - fresh;
    access.store(hn::MulAdd(access.load(update + i), change, fresh), cell.next + i);
  });
}

HWY_INLINE void gru_gates(const RecurrentGates& cell) {
  if (cell.phase == 1)
    return blend_with_previous(cell, cell.memory, finish_gate(cell, 2, cell.candidate));
  const float* update = finish_gate(cell, 0, cell.gate);
  const float* reset = finish_gate(cell, 1, cell.gate);
  if (cell.cell == Recurrent::Cell::gru) {
    copy_units(update, cell.memory, cell.units);
    return for_each_vector(cell.units, [&](int64_t i, auto access) {
      access.store(access.load(reset + i) * access.load(cell.previous + i),
                   cell.memory + cell.hidden_size + i);
    });
  }
  const auto recall = [&](Vector sum, int64_t i, auto access) {
    return access.load(reset + i) *
           (cell.extra != nullptr ? sum + access.load(cell.extra + i) : sum);
  };
  blend_with_previous(cell, update, finish_gate(cell, 2, cell.candidate, recall));
}

TILEWISE_KERNEL void recurrent_gates(const RecurrentGates& cell) {
  switch (cell.cell) {
    case Recurrent::Cell::rnn:
      return copy_units(finish_gate(cell, 0, cell.candidate), cell.next, cell.units);
    case Recurrent::Cell::gru:
    case Recurrent::Cell::gru_reset_after: return gru_gates(cell);
    case Recurrent::Cell::lstm:
    case Recurrent::Cell::coupled_lstm: return lstm_gates(cell);
  }
}

}  // namespace
}  // namespace tilewise::cpu
