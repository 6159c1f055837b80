// TopIndices. Elements of any type become keys, of which the largest are wanted.
#include <cmath>

#include "core/loop_nest.h"
#include "core/strides.h"
#include "cpu/offers.h"
#include "ops/ranking.h"

namespace tilewise::cpu {
namespace {

/// The keys that are made at a time, along a row.
constexpr int64_t key_batch = 512;

struct Search {
  const Machine* machine;
  Microkernel<RankKeys> kernel;
  DType type;
  Ranking ranking;
  int64_t count;  ///< of the indices for each row
  Loop axis;      ///< over the input and the output; its size is the input's
  LoopNest outer;
  Loop rows;  ///< the innermost of the other axes

  void make_keys(const Call& call, int64_t offset, Extent run, int64_t* keys) const {
    kernel({call.inputs[0] + offset * size_of(type), run.stride, run.size, ranking.largest,
            ranking.nan_first, keys});
  }

  /// Calls `visit(start, rows, worker)` for groups of up to `per_task` neighbouring rows.
  void for_each_group(int64_t per_task, FunctionRef<void(Offsets, int64_t, int)> visit) const {
    const int64_t groups = ceil_div(rows.size, per_task);
    machine->pool.parallel_for(outer.count() * groups, [&](int64_t task, int worker) {
      Offsets start = outer.offsets(task / groups);
      const int64_t first = task % groups * per_task;
      for (const int tensor : {0, 1}) start[tensor] += first * rows.strides[tensor];
      visit(start, std::min(per_task, rows.size - first), worker);
    });
  }
};

/// For a few indices from each row, with the vectors across the rows.
Routine across_rows(const Search& search) {
  return {[=](const Call& call) {
    search.for_each_group(leaderboard_lists, [&](Offsets start, int64_t rows, int /*worker*/) {
      Leaderboard board;
      std::array<int64_t, leaderboard_lists> keys;
      for (int64_t place = 0; place < search.axis.size; ++place) {
        search.make_keys(call, start[0] + place * search.axis.strides[0],
                         {rows, search.rows.strides[0]}, keys.data());
        search.machine->typed_kernels.enter(board, search.count, rows, keys.data(), place);
      }
      for (int64_t rank = 0; rank < search.count; ++rank) {
        int64_t* output = call.output<int64_t>() + start[1] + rank * search.axis.strides[1];
        for (int64_t i = 0; i < rows; ++i)
          output[i * search.rows.strides[1]] = board.places[rank][i];
      }
    });
  }};
}

using Entry = Ranked<int64_t>;

bool comes_first(const Entry& a, const Entry& b) {
  return (a.value > b.value) | ((a.value == b.value) & (a.index < b.index));
}

int64_t best_of_row(const Search& search, const Call& call, int64_t row) {
  // Contiguous floats need no keys, unless one is NaN.
  if (search.type == DType::f32 && search.axis.strides[0] == 1) {
    const Kernels& kernels = search.machine->kernels;
    const float* values = call.input(0) + row;
    const auto function = search.ranking.largest ? ReduceFunction::max : ReduceFunction::min;
    const float extreme = kernels.reduce_run(function, values, search.axis.size, 0);
    if (!std::isnan(extreme)) return kernels.find(values, search.axis.size, extreme);
  }
  std::array<int64_t, key_batch> keys;
  Entry best{};
  for (int64_t first = 0; first < search.axis.size; first += key_batch) {
    const Extent run{std::min(key_batch, search.axis.size - first), search.axis.strides[0]};
    search.make_keys(call, row + first * run.stride, run, keys.data());
    const int64_t place = search.machine->typed_kernels.first_largest(keys.data(), run.size);
    if (first == 0 || keys[place] > best.value) best = {keys[place], first + place};
  }
  return best.index;
}

/// Leaves the best of a row at the front of `room`, which is longer than their count. Whenever the
/// room fills up, the rest are dropped, and the last that stays is the one to beat from then on.
void sift(const Search& search, const Call& call, int64_t row, std::span<Entry> room) {
  const auto order = [](const Entry& a, const Entry& b) { return comes_first(a, b); };
  const auto last_kept = room.begin() + search.count - 1;
  auto end = room.begin();
  std::optional<int64_t> bar;
  std::array<int64_t, key_batch> keys;
  for (int64_t first = 0; first < search.axis.size; first += key_batch) {
    const Extent run{std::min(key_batch, search.axis.size - first), search.axis.strides[0]};
    search.make_keys(call, row + first * run.stride, run, keys.data());
    for (int64_t i = 0; i < run.size; ++i) {
      if (bar) i += search.machine->typed_kernels.first_above(&keys[i], run.size - i, *bar);
      if (i == run.size) break;
      *end++ = {keys[i], first + i};
      if (end != room.end()) continue;
      std::nth_element(room.begin(), last_kept, end, order);
      end = last_kept + 1;
      bar = last_kept->value;
    }
  }
  std::nth_element(room.begin(), last_kept, end, order);
  std::sort(room.begin(), last_kept, order);
}

Routine along_rows(const Search& search) {
  WorkspaceLayout workspace;
  const int64_t capacity = std::min(2 * search.count + 8, search.axis.size + 1);
  const auto rooms = workspace.add<Entry>(capacity, search.machine->threads());
  const auto run = [=](const Call& call) {
    const auto rank_rows = [&](Offsets start, int64_t rows, int worker) {
      const std::span<Entry> room(rooms.in(call.workspace, worker), capacity);
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t input = start[0] + row * search.rows.strides[0];
        if (search.count == 1) {
          room[0].index = best_of_row(search, call, input);
        } else {
          sift(search, call, input, room);
        }
        int64_t* output = call.output<int64_t>() + start[1] + row * search.rows.strides[1];
        for (int64_t i = 0; i < search.count; ++i)
          output[i * search.axis.strides[1]] = room[i].index;
      }
    };
    search.for_each_group(ceil_div(4096, search.axis.size), rank_rows);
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
  LoopNest outer(others, {input.strides, output.strides});
  const Loop rows = outer.take_innermost();
  const Search search{.machine = &machine,
                      .kernel = machine.typed_kernels.rank_keys(input.type),
                      .type = input.type,
                      .ranking = ranking_of(op),
                      .count = op.count,
                      .axis = {length, {input.strides[axis], output.strides[axis]}},
                      .outer = outer,
                      .rows = rows};
  // Along a row that is longer than this, a new best is rare enough for a branch.
  const int64_t short_row = op.count == 1 ? 16 : 256;
  const bool goes_across = op.count <= Leaderboard::most_ranks && rows.size >= 8 &&
                           (length <= short_row || input.strides[axis] != 1);
  return goes_across ? across_rows(search) : along_rows(search);
}

}  // namespace

Offers typed_offers(const Machine& machine, const TopIndices& /*op*/, const Request& request) {
  if (machine.typed_kernels.rank_keys(request.input(0).type) == nullptr) return {};
  return sole_offer(machine, "select", {}, {}, configure_selection);
}

}  // namespace tilewise::cpu
