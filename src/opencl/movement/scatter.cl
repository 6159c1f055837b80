// Applies the updates of ScatterElements to a copy of its input. Each line of updates along the
// axis has been sorted by target, stably. So those of one target lie together, in their own order,
// and one work-item takes them all.
#include "opencl/kernels/activation.clh"
#include "opencl/kernels/bad_index.clh"
#include "opencl/kernels/elements.clh"
#include "opencl/movement/movement_parameters.h"

typedef struct {
  global const uchar* indices;
  global const long* order;
  int first_index;
  int first_update;
} Line;

INLINE int position_of(const ScatterParameters* p, const Line* line, int rank) {
  return p->length == 1 ? 0 : line->order[rank];
}

INLINE long index_of(const ScatterParameters* p, const Line* line, int rank) {
  const int place = line->first_index + position_of(p, line, rank) * p->index_stride;
  return load_integer(line->indices, place, p->index);
}

INLINE int update_of(const ScatterParameters* p, const Line* line, int rank) {
  return line->first_update + position_of(p, line, rank) * p->update_stride;
}

INLINE bool aims_at(const ScatterParameters* p, const Line* line, int rank, int target) {
  if (!is_within(rank, p->length)) return false;
  const long index = index_of(p, line, rank);
  return index == target || index == target - p->size;
}

/// The first rank after `first` with another target. With that known, the updates' loads overlap.
INLINE int end_of_target(const ScatterParameters* p, const Line* line, int first, int target) {
  int last = first;
  int step = 1;
  for (; step < p->length - last && aims_at(p, line, last + step, target); step *= 2) last += step;
  for (step /= 2; step > 0; step /= 2) {
    if (step < p->length - last && aims_at(p, line, last + step, target)) last += step;
  }
  return last + 1;
}

/// The result is rounded to the type, as if it were stored after each update.
INLINE float join_floats(int function, float a, float b, Type type) {
  if (function == binary_min) return lesser(a, b);
  if (function == binary_max) return greater(a, b);
  const float result = function == binary_add ? a + b : a * b;
  if (type.kind == kind_bfloat) return as_float(nearest_bfloat(result) << 16);
  if (type.bytes == 4) return result;
  ushort bits;
  vstore_half_rte(result, 0, (half*)&bits);
  return vload_half(0, (const half*)&bits);
}

/// Sums and products are unsigned, so that they may wrap around.
INLINE long join_integers(int function, long a, long b) {
  if (function == binary_min) return min(a, b);
  if (function == binary_max) return max(a, b);
  return function == binary_add ? (ulong)a + b : (ulong)a * b;
}

kernel void scatter(const ScatterParameters p, IN_OUT(output), IN(indices), IN(updates), IN(order),
                    OUT(report)) {
  OPEN(uchar, output);
  OPEN(const uchar, indices);
  OPEN(const uchar, updates);
  OPEN(const long, order);
  OPEN(long, report);
  if (get_global_id(0) >= p.updates.count) return;
  const Offsets at = offsets_at(&p.updates, get_global_id(0));
  const int rank = at.of[4];
  const Line line = {indices, order + at.of[3], at.of[2], at.of[0] - rank * p.update_stride};
  const int target = checked_index(index_of(&p, &line, rank), p.size, report);
  if (target < 0) return;
  const int place = at.of[1] + target * p.output_stride;

  if (p.function == binary_none) {
    if (aims_at(&p, &line, rank + 1, target)) return;  // the last update wins
    store_bits(load_bits(updates, update_of(&p, &line, rank), p.element), output, place, p.element);
    return;
  }
  if (aims_at(&p, &line, rank - 1, target)) return;
  const int end = end_of_target(&p, &line, rank, target);
  if (holds_floats(p.element)) {
    float value = load_float(output, place, p.element);
    for (int next = rank; next < end; ++next) {
      const float update = load_float(updates, update_of(&p, &line, next), p.element);
      value = join_floats(p.function, value, update, p.element);
    }
    store_float(value, output, place, p.element);
  } else {
    long value = load_integer(output, place, p.element);
    for (int next = rank; next < end; ++next) {
      const long update = load_integer(updates, update_of(&p, &line, next), p.element);
      value = join_integers(p.function, value, update);
    }
    store_bits(value, output, place, p.element);
  }
}
