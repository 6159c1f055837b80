// The offers for Attention. A decoder has more keys at every token, so their number decides only
// how many work-groups share them: not the kernel, nor the size of the scratch memory.
#include <bit>

#include "core/arithmetic.h"
#include "opencl/attention/attention_arguments.h"
#include "opencl/offers.h"

namespace tilewise::opencl {
namespace {

/// How a kernel shares out the work.
struct AttentionTile {
  int64_t queries;
  int64_t columns;
  int64_t fewest_keys;  ///< that are worth a split
  int64_t resident;     ///< the work-groups that keep a compute unit busy
};

/// The sizes that the choice of a kernel rests on.
struct AttentionWork {
  explicit AttentionWork(const Request& request)
      : queries(request.output().shape[request.output().rank() - 2]),
        depth(request.input(0).shape.back()),
        width(request.output().shape.back()),
        heads(request.output().elements() / (queries * width)) {}

  int64_t groups(const AttentionTile& tile) const {
    return heads * ceil_div(queries, tile.queries) * ceil_div(width, tile.columns);
  }

  int64_t queries;
  int64_t depth;
  int64_t width;
  int64_t heads;
};

/// Splits are for attention that has too few tiles to fill the device.
int64_t most_splits(const Gpu& gpu, const AttentionWork& work, const AttentionTile& tile) {
  constexpr int64_t limit = 32;
  const int64_t split_floats = work.heads * work.queries * (round_up(work.width, 4) + 4);
  const int64_t to_fill = tile.resident * gpu.units.count / work.groups(tile);
  return std::clamp<int64_t>(std::min(to_fill, gpu.scratch_floats() / split_floats), 1, limit);
}

std::vector<Slot> float_tensors() {
  return {Slot::input(0), Slot::input(1), Slot::input(2), Slot::output()};
}

void add_attention(Launches& launches, const Request& request, const KernelSpec& spec,
                   abi::AttentionParameters p, const AttentionTile& tile, int64_t group_size) {
  const AttentionWork work(request);
  const int64_t room = most_splits(launches.gpu(), work, tile);
  const int64_t seen = std::min<int64_t>(p.keys, p.queries + p.window_end - p.window_begin);
  const int64_t splits = std::clamp<int64_t>(seen / tile.fewest_keys, 1, room);
  p.column_tiles = divisor(ceil_div(work.width, tile.columns));
  p.query_tiles = divisor(ceil_div(work.queries, tile.queries));
  p.splits = divisor(splits);

  const int64_t rows = work.heads * work.queries;
  const Slot partials =
      room > 1 ? launches.scratch(room * rows * 4 * (p.output_quads.value + 1)) : Slot{};
  std::vector<Slot> tensors = float_tensors();
  tensors.push_back(p.has_mask ? Slot::input(3) : Slot{});
  tensors.push_back(p.has_counts ? Slot::input(request.inputs.size() - 1) : Slot{});
  tensors.push_back(partials);
  launches.add_groups(spec, p, std::move(tensors), work.groups(tile) * splits, group_size);
  // With no work-items this launches nothing, but has the program ready for more keys.
  if (room > 1) {
    launches.add_for_types({"merge_attention"}, p, {Slot::output(), partials},
                           splits > 1 ? rows * p.output_quads.value : 0);
  }
}

/// A team covers a row of the values, if it can.
int64_t team_for(const AttentionWork& work, int64_t group_size) {
  const auto quads = static_cast<uint64_t>(std::clamp<int64_t>(ceil_div(work.width, 4), 4, 32));
  return std::min(static_cast<int64_t>(std::bit_ceil(quads)), group_size);
}

AttentionTile one_query_tile(int64_t team) {
  return {.queries = 1, .columns = 4 * team, .fewest_keys = 192, .resident = 4};
}

void build_one_query(Launches& launches, const Request& request, WeightCache& /*cache*/) {
  constexpr int64_t local_bytes_per_item = 24;
  const int64_t fitting = launches.gpu().limits.local_memory / local_bytes_per_item;
  const auto largest = static_cast<int64_t>(
      std::bit_floor(static_cast<uint64_t>(std::min<int64_t>(fitting, abi::max_group_size))));
  const KernelSpec spec = launches.for_types(
      {"one_query_attention", {{"GROUP_SIZE", std::to_string(largest)}}}, float_tensors());
  const int64_t group_size = std::min(launches.group_size(spec), largest);
  abi::AttentionParameters p = attention_arguments(request, 4);
  p.team = divisor(team_for(AttentionWork(request), group_size));
  add_attention(launches, request, spec, p, one_query_tile(p.team.value), group_size);
}

enum class AttentionEngine : uint8_t { portable, halves, split };

void build_tiled(const AttentionTile& tile, AttentionEngine engine, Launches& launches,
                 const Request& request, WeightCache& cache) {
  using enum AttentionEngine;
  KernelSpec spec{"tiled_attention", {{"COLUMNS", std::to_string(tile.columns)}}};
  if (engine != portable) {
    spec.name = "tensor_attention";
    spec.constants.emplace_back("SPLITS_FLOATS", engine == split ? "1" : "0");
  }
  spec = launches.for_types(spec, float_tensors());
  if (launches.gpu().program(spec).largest_group < abi::attention_group_size) {
    return build_one_query(launches, request, cache);
  }
  add_attention(launches, request, spec, attention_arguments(request, engine == halves ? 8 : 4),
                tile, abi::attention_group_size);
}

/// The cycles for each key, at that many multiply-adds in a cycle of a compute unit.
double cost_per_key(const Gpu& gpu, const AttentionWork& work, const AttentionTile& tile,
                    double rate) {
  const auto products = static_cast<double>(tile.queries * (work.depth + tile.columns));
  const double groups =
      static_cast<double>(work.groups(tile)) / static_cast<double>(gpu.units.count);
  // Splits fill the device only in part, since their results must be merged.
  constexpr double least_load = 1;
  return products / rate * (groups + least_load);
}

}  // namespace

Offers offers(const Gpu& gpu, const Attention& /*op*/, const Request& request) {
  if (!can_describe_attention(request)) return {};
  const AttentionWork work(request);
  const AttentionTile one_query = one_query_tile(team_for(work, abi::max_group_size));
  Offers offers{
      make_offer(gpu, {"dot"}, "", cost_per_key(gpu, work, one_query, 8), build_one_query)};
  constexpr int64_t local_bytes = 32768;
  if (gpu.limits.work_group < abi::attention_group_size || gpu.limits.local_memory < local_bytes) {
    return offers;
  }
  const auto offer_tile = [&](const char* name, const AttentionTile& tile, AttentionEngine engine,
                              double rate) {
    offers.push_back(make_offer(gpu, {name}, formatted("{}x{}", tile.queries, tile.columns),
                                cost_per_key(gpu, work, tile, rate),
                                std::bind_front(build_tiled, tile, engine)));
  };
  offer_tile("tiled", {32, work.width > 64 ? 128 : 64, 64, 3}, AttentionEngine::portable, 50);

  constexpr int64_t narrowest = 32;
  const auto head = static_cast<int64_t>(
      std::bit_ceil(static_cast<uint64_t>(std::max({work.depth, work.width, narrowest}))));
  if (gpu.limits.tensor_cores == 0 || head > 128) return offers;
  const auto all_hold = [&](DType type) {
    return request.input(0).type == type && request.input(1).type == type &&
           request.input(2).type == type;
  };
  if (all_hold(DType::f16))
    offer_tile("tensor_tiled", {64, head, 256, 3}, AttentionEngine::halves, 600);
  if (all_hold(DType::f32) && gpu.split_products && std::min(work.depth, work.width) >= narrowest) {
    offer_tile("split_tiled", {64, head, 96, 3}, AttentionEngine::split, 200);
  }
  return offers;
}

}  // namespace tilewise::opencl
