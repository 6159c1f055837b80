// Values are negated where the smallest are wanted, so that the loops look for the largest alone.
#include "core/loop_nest.h"
#include "core/strides.h"
#include "cpu/offers.h"
#include "ops/ranking.h"

namespace tilewise::cpu {
namespace {

constexpr int64_t lanes = 256;
/// Along a contiguous axis that is longer than this, a new best is rare enough for a branch.
constexpr int64_t short_axis = 128;

struct Search {
  const Machine* machine;
  float sign;
  Ranking ranking;  ///< of the values times the sign
  Loop axis;        ///< over the input and the output; its size is the input's
  LoopNest rows;    ///< the other axes, likewise
};

/// The place along the axis of the best element of `count` rows, which lie `stride` apart.
template <bool NanFirst>
void find_best(const Search& search, const float* input, int64_t stride, int64_t count,
               int32_t* places) {
  const float sign = search.sign;
  std::array<float, lanes> best;
  std::array<float, lanes> staged;
  std::fill_n(best.begin(), count, NanFirst ? -INFINITY : NAN);
  std::fill_n(places, count, 0);
  for (int32_t place = 0; place < search.axis.size; ++place) {
    const float* values = input + place * search.axis.strides[0];
    if (stride != 1) {
      for (int64_t i = 0; i < count; ++i) staged[i] = values[i * stride];
      values = staged.data();
    }
    for (int64_t i = 0; i < count; ++i) {
      const float value = values[i] * sign;
      const int32_t wins = beats(value, best[i], {.nan_first = NanFirst}) ? -1 : 0;
      best[i] = wins != 0 ? value : best[i];
      places[i] = (place & wins) | (places[i] & ~wins);
    }
  }
}

/// For one index from each row, with the vectors across the rows.
Routine across_rows(Search search) {
  const Loop columns = search.rows.take_innermost();
  const int64_t groups = ceil_div(columns.size, lanes);
  const auto find = search.ranking.nan_first ? find_best<true> : find_best<false>;
  return {[=](const Call& call) {
    search.machine->pool.parallel_for(search.rows.count() * groups, [&](int64_t task, int) {
      const Offsets start = search.rows.offsets(task / groups);
      const int64_t first = task % groups * lanes;
      const int64_t count = std::min(lanes, columns.size - first);
      std::array<int32_t, lanes> places;
      find(search, call.input(0) + start[0] + first * columns.strides[0], columns.strides[0], count,
           places.data());
      for (int64_t i = 0; i < count; ++i) {
        call.output<int64_t>()[start[1] + (first + i) * columns.strides[1]] = places[i];
      }
    });
  }};
}

/// Leaves the best `count` of a row at the front of `room`, which is longer than that. Whenever the
/// room fills up, the rest are dropped, and the last that stays is the one to beat from then on.
void sift(const Search& search, const float* row, int64_t count, std::span<Ranked<float>> room) {
  size_t held = 0;
  std::optional<float> bar;
  for (int64_t i = 0; i < search.axis.size; ++i) {
    const float value = row[i * search.axis.strides[0]] * search.sign;
    if (bar && !beats(value, *bar, search.ranking)) continue;
    room[held++] = {value, i};
    if (held < room.size()) continue;
    sort_best(room, count, search.ranking);
    held = count;
    bar = room[count - 1].value;
  }
  sort_best(room.first(held), count, search.ranking);
}

Routine along_rows(const Search& search, int64_t count) {
  WorkspaceLayout workspace;
  const int64_t capacity = std::min(2 * count + 8, search.axis.size + 1);
  const auto rooms = workspace.add<Ranked<float>>(capacity, search.machine->threads());
  const int64_t rows = search.rows.count();
  const int64_t per_task = ceil_div(4096, search.axis.size);
  const auto run = [=](const Call& call) {
    search.machine->pool.parallel_for(ceil_div(rows, per_task), [&](int64_t task, int worker) {
      const std::span<Ranked<float>> room(rooms.in(call.workspace, worker), capacity);
      for (int64_t row = task * per_task; row < std::min((task + 1) * per_task, rows); ++row) {
        const Offsets start = search.rows.offsets(row);
        sift(search, call.input(0) + start[0], count, room);
        for (int64_t i = 0; i < count; ++i) {
          call.output<int64_t>()[start[1] + i * search.axis.strides[1]] = room[i].index;
        }
      }
    });
  };
  return {run, workspace.bytes()};
}

Routine configure_selection(const Machine& machine, const Request& request) {
  const auto& op = std::get<TopIndices>(request.op);
  const TensorInfo& input = request.input(0);
  const TensorInfo& output = request.output();
  const int axis = normalize_axis(op.axis, input.rank());
  const int64_t length = input.shape[axis];
  Dims others = input.shape;
  others[axis] = 1;
  const Search search{.machine = &machine,
                      .sign = op.largest ? 1.0F : -1.0F,
                      .ranking = {.nan_first = ranking_of(op).nan_first},
                      .axis = {length, {input.strides[axis], output.strides[axis]}},
                      .rows = {others, {input.strides, output.strides}}};
  const int64_t longest = input.strides[axis] == 1 ? short_axis : INT32_MAX;
  return op.count == 1 && length <= longest ? across_rows(search) : along_rows(search, op.count);
}

}  // namespace

Offers offers(const Machine& machine, const TopIndices& /*op*/, const Request& /*request*/) {
  return sole_offer(machine, "select", {}, {}, configure_selection);
}

}  // namespace tilewise::cpu
