#include "opencl/ranking/sort.h"

#include <bit>

#include "core/arithmetic.h"
#include "opencl/ranking/ranking_parameters.h"

namespace tilewise::opencl {
namespace {

constexpr int64_t entry_bytes = sizeof(int64_t) + sizeof(int32_t);

int64_t most_slots(const Gpu& gpu) {
  const auto that_fit = static_cast<uint64_t>(gpu.limits.local_memory / entry_bytes);
  return std::min<int64_t>(static_cast<int64_t>(std::bit_floor(that_fit)), 1024);
}

/// The runs of a row, when each has the best of `span` elements.
struct Pass {
  int64_t run_length;
  int64_t entries;
  bool is_last;

  Pass(const Sort& sort, int64_t span) {
    const int64_t length = sort.input.shape[sort.axis];
    run_length = std::min(span, sort.output.shape[sort.axis]);
    entries = length / span * run_length + std::min(length % span, run_length);
    is_last = span >= length;
  }

  abi::SortedRuns runs() const { return {divisor(entries), divisor(run_length)}; }
};

Dims starts_of_rows(const Sort& sort) {
  Dims starts = sort.input.shape;
  starts[sort.axis] = 1;
  return starts;
}

}  // namespace

bool has_room_for(const Gpu& gpu, const Sort& sort) {
  const Pass first(sort, most_slots(gpu));
  const int64_t rows = sort.input.elements() / sort.input.shape[sort.axis];
  const int64_t for_each_entry = size_of(DType::i64) + (first.is_last ? 0 : 2 * entry_bytes);
  return rows * first.entries <= gpu.limits.allocation / 2 / for_each_entry;
}

void add_sort(Launches& launches, const Sort& sort, const Slot& input, const Slot& output) {
  const int64_t length = sort.input.shape[sort.axis];
  const abi::Loops rows =
      argument(loops_over(starts_of_rows(sort), {sort.input.strides, sort.output.strides}));
  const auto target_of = [&](const Pass& pass) {
    return abi::SortTarget{rows, pass.runs(), pass.is_last, narrow(sort.output.strides[sort.axis])};
  };
  using Entries = std::array<Slot, 2>;  // keys and indices
  const auto room_for = [&](const Pass& pass) {
    if (pass.is_last) return Entries{output};
    const int64_t count = rows.count * pass.entries;
    return Entries{launches.scratch(count, DType::i64), launches.scratch(count, DType::i32)};
  };

  const int64_t room = most_slots(launches.gpu());
  int64_t span = std::min(power_of_2_from(length), room);
  const int64_t blocks = ceil_div(length, span);
  const int64_t slots = std::min(span * power_of_2_from(rows.count * blocks), room);
  const KernelSpec spec{"sort_blocks", {{"MOST_SLOTS", std::to_string(room)}}};
  const abi::SortBlocksParameters p{.target = target_of({sort, span}),
                                    .element = argument(sort.input.type),
                                    .ranking = sort.ranking,
                                    .wrap = narrow(sort.wrap),
                                    .length = narrow(length),
                                    .stride = narrow(sort.input.strides[sort.axis]),
                                    .blocks = divisor(blocks),
                                    .block_bits = std::countr_zero(static_cast<uint64_t>(span)),
                                    .slots = narrow(slots)};
  Entries source = room_for({sort, span});
  launches.add_groups(spec, p, {input, source[0], source[1]},
                      ceil_div(rows.count * blocks, slots / span), launches.group_size(spec));

  Entries spare;
  for (; span < length; span *= abi::merged_runs) {
    const Pass from(sort, span);
    const Pass to(sort, span * abi::merged_runs);
    if (!spare[0] || to.is_last) spare = room_for(to);
    launches.add({"merge_runs"}, abi::MergeRunsParameters{target_of(to), from.runs()},
                 {source[0], source[1], spare[0], spare[1]}, rows.count * from.entries);
    std::swap(source, spare);
  }
}

TensorInfo rows_of_indices(const Dims& shape, int axis) {
  TensorInfo info{DType::i64, shape, Dims::filled(shape.size(), 1)};
  int64_t stride = shape[axis];
  for (int other = shape.size() - 1; other >= 0; --other) {
    if (other == axis) continue;
    info.strides[other] = stride;
    stride *= shape[other];
  }
  return info;
}

}  // namespace tilewise::opencl
