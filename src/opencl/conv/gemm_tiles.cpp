#include "opencl/conv/gemm_tiles.h"

#include <cmath>

#include "opencl/conv/weights.h"

namespace tilewise::opencl {
namespace {

using enum Engine;

// Each is a program to compile, so there are few: six more made 14 networks only 2% faster. The
// last three suit devices that allow no more. Those for tensor cores have whole warps of 32
// work-items. The speeds are fitted to timings on an H100 and an H200, and other vendors' devices
// get derived_speed().
// clang-format off
constexpr GemmTile known_tiles[] = {
    //   tile         item  slices   speed      compile_cost  engine, stages
    {128, 128,  32,  8, 16,   1,    {0.47,   2, 6},       0,  halves, 3},
    {128,  64,  32,  4, 16,   1,    {0.39,   4, 5},       0,  halves, 3},
    {128,  32,  32,  4,  8,   1,    {0.24,   4, 2},       0,  halves, 3},
    {128,  16,  32,  4,  4,   1,    {0.14,   7, 2},       0,  halves, 3},
    { 64,  64,  64,  4,  8,   1,    {0.36,   7, 5.4},     0,  halves, 3},
    { 32,  64, 128,  4,  8,   4,    {0.21,   2, 4.8},     0,  halves, 4},
    { 32,  32,  64,  2,  4,   1,    {0.175,  8, 3},       0,  halves, 4},
    { 16,  32, 128,  2,  4,   4,    {0.08,   5, 1.5},     0,  halves, 3},

    {192, 192,  64,  2, 48,   1,    {0.7,    1, 5},       0,  warpgroup_halves, 4},
    {128, 256,  64,  2, 64,   1,    {0.69,   1, 6},       0,  warpgroup_halves, 4},
    {128, 128,  64,  2, 32,   1,    {0.53,   2, 2.5},     0,  warpgroup_halves, 3},
    {128,  64,  64,  2, 16,   1,    {0.41,   3, 1},       0,  warpgroup_halves, 3},
    { 64, 128,  64,  2, 32,   1,    {0.42,   3, 2},       0,  warpgroup_halves, 3},
    { 64,  64,  64,  2, 16,   1,    {0.35,   2, 0.75},    0,  warpgroup_halves, 6},

    {128,  64,  16,  4, 16,   1,    {0.1,    3, 3},       0,  split, 4},
    {128,  32,  16,  4,  8,   1,    {0.081,  4, 3},       0,  split, 4},
    { 64,  64,  32,  2, 16,   1,    {0.092,  3, 2},       0,  split, 3},
    { 32,  32,  64,  2,  8,   2,    {0.078,  4, 2},       0,  split, 3},
    { 16,  32,  64,  2,  8,   4,    {0.085,  4, 6},       0,  split, 4},

    { 64, 128,  32,  2, 32,   1,    {0.18,   2, 6},       0,  warpgroup_split, 4},
    { 64,  64,  32,  2, 16,   1,    {0.139,  3, 3},       0,  warpgroup_split, 4},

    { 64, 128,  16,  8,  8,   1,    {0.69,   3, 0.7}, 30000},
    { 64,  64,  16,  8,  4,   1,    {0.665,  4, 0},       0},
    { 64,  32,  16,  4,  4,   1,    {0.53,   6, 0},    2500},
    { 16,  64,  32,  4,  4,   4,    {0.46,   3, 0},       0},
    { 16,  16,  32,  4,  4,   8,    {0.44,   6, 0},       0},
    { 64,   4,  32,  4,  4,   8,    {0.18,   4, 0},       0},
    { 32,  32,   8,  4,  4,   1,    {0.52,  12, 0},    2500},
    { 16,  16,   8,  4,  4,   1,    {0.15,  16, 0},   30000},
    {  4,   4,   4,  4,  4,   1,    {0.005, 32, 0},   30000},
};
// clang-format on

bool is_allowed(const Gpu& gpu, const GemmTile& tile) {
  if (tile.uses_tensor_cores() && gpu.limits.tensor_cores == 0) return false;
  if (tile.items() > gpu.limits.work_group) return false;
  // Hopper has more local memory than its driver reports.
  if (tile.uses_tensor_cores() && gpu.limits.warpgroups != 0) return true;
  return !uses_warpgroups(tile.engine) && tile.local_bytes() <= gpu.limits.local_memory;
}

int64_t deepest(const Convolution& conv) {
  int64_t depth = 1;
  for (const Part& part : conv.parts) depth = std::max(depth, conv.depth_of(part));
  return depth;
}

/// The cycles of one work-group.
struct GroupTimes {
  double arithmetic;
  double waiting;
  double cold_start = 0;  ///< which only the first of a compute unit has
};

/// The speed of a portable tile, where none was fitted.
GemmTile::Speed derived_speed(const Gpu& gpu, const GemmTile& tile) {
  // For each multiply-add, so many floats are read from local memory and brought there.
  const auto floats_for_each = [](int64_t rows, int64_t columns) {
    return static_cast<double>(rows + columns) / static_cast<double>(rows * columns);
  };
  constexpr double instructions_per_fetch = 6;
  double instructions = 1 + floats_for_each(tile.item_rows, tile.item_columns) +
                        instructions_per_fetch * floats_for_each(tile.rows, tile.columns);
  constexpr double spill_slowdown = 2;
  if (tile.item_rows * tile.item_columns > gpu.units.item_sums) instructions *= spill_slowdown;
  const double busy_lanes = static_cast<double>(tile.items()) /
                            static_cast<double>(round_up(tile.items(), gpu.units.simd_items));
  const int64_t resident = std::min(gpu.limits.local_memory / tile.local_bytes(),
                                    gpu.units.resident_items / tile.items());
  // The sums of each further slice pass through local memory.
  constexpr double instructions_per_slice = 4;
  return {busy_lanes / instructions, static_cast<double>(std::max<int64_t>(resident, 1)),
          instructions_per_slice * static_cast<double>(tile.slices - 1) /
              static_cast<double>(tile.depth)};
}

GemmTile::Speed speed_of(const Gpu& gpu, const Tiling& tiling) {
  const GemmTile& tile = *tiling.tile;
  GemmTile::Speed speed = gpu.units.has_fitted_speeds || tile.uses_tensor_cores()
                              ? tile.speed
                              : derived_speed(gpu, tile);
  if (!tiling.sums_halves) return speed;
  // Each step widens its sums, and adds them to those in float32.
  constexpr double instructions_to_widen = 2;
  const double widening =
      instructions_to_widen * static_cast<double>(tile.slices) / static_cast<double>(tile.depth);
  speed.efficiency /= 1 / gpu.units.half_speedup + widening;
  return speed;
}

GroupTimes portable_times(const Gpu& gpu, const GemmTile& tile, const GemmTile::Speed& speed,
                          double steps) {
  const double step_cycles =
      static_cast<double>(tile.rows * tile.columns * tile.depth) / Gpu::lanes;
  constexpr double waits_beyond_steps = 8;
  return {(steps + speed.idle_steps) * step_cycles / speed.efficiency,
          (steps + waits_beyond_steps) * gpu.units.wait_cycles};
}

/// Next to these products, an element that is gathered or stored on its own counts.
GroupTimes tensor_core_times(const Convolution& conv, const GemmTile& tile, double steps) {
  constexpr double products_per_cycle = 2048;
  constexpr double wait_cycles = 300;
  constexpr double waits_beyond_steps = 15;
  const auto outputs = static_cast<double>(tile.rows * tile.columns);
  const double step_cycles = outputs * static_cast<double>(tile.depth) / products_per_cycle;
  GroupTimes times{(steps + tile.speed.idle_steps) * step_cycles / tile.speed.efficiency,
                   (steps + waits_beyond_steps) * wait_cycles};
  if (!tile.reads_vectors(conv)) {
    const double cycles_per_input = tile.engine == warpgroup_halves ? 0.18 : 0.14;
    constexpr double gather_wait_cycles = 400;
    times.arithmetic += steps * static_cast<double>(tile.rows * tile.depth) * cycles_per_input;
    times.waiting += steps * gather_wait_cycles;
  }
  constexpr double cycles_per_output = 0.8;
  if (conv.columns % 4 != 0) times.arithmetic += outputs * cycles_per_output;
  // An exact Gelu or Silu is unrolled for each sum, and all those instructions must be fetched.
  constexpr double fetch_cycles_per_sum = 200;
  if (splits_floats(tile.engine) && argument(conv.activation).function > abi::unary_clip)
    times.cold_start =
        static_cast<double>(tile.item_rows * tile.item_columns) * fetch_cycles_per_sum;
  return times;
}

/// The lanes, the waits for memory and the memory's speed each set a bound, and they overlap.
double cost_of(const Gpu& gpu, const Convolution& conv, const Tiling& tiling) {
  const GemmTile& tile = *tiling.tile;
  const int64_t splits = tiling.splits;
  const GemmTile::Speed speed = speed_of(gpu, tiling);
  const int64_t rows = conv.rows_of(conv.parts[0]);
  const int64_t depth = deepest(conv);
  const int64_t products = count_of(conv.batches) * std::ssize(conv.parts);
  const int64_t groups =
      products * splits * ceil_div(rows, tile.rows) * ceil_div(conv.columns, tile.columns);
  const auto per_unit = static_cast<double>(ceil_div(groups, gpu.units.count));
  const auto steps =
      static_cast<double>(ceil_div(std::min(split_depth(conv, tile, splits), depth), tile.depth));

  const GroupTimes times = tile.uses_tensor_cores() ? tensor_core_times(conv, tile, steps)
                                                    : portable_times(gpu, tile, speed, steps);
  const double arithmetic = per_unit * times.arithmetic;
  const double waiting =
      std::max(1.0, per_unit / speed.resident) * times.waiting + times.cold_start;
  const int64_t outputs = conv.output_elements();
  const int64_t output_bytes = size_of(conv.output_type);
  const int64_t bytes =
      outputs * ((splits > 1 ? 4 * splits : output_bytes) + (conv.residual ? output_bytes : 0)) +
      products * (rows * conv.channels * size_of(conv.input_type) +
                  depth * conv.columns * size_of(conv.factor_type()));
  const double memory = gpu.memory_cycles(static_cast<double>(bytes) / 4);

  // The partial sums are mostly still in the cache.
  const double share_of_memory = tile.uses_tensor_cores() ? 1.2 : 0.1;
  // Products that are worth splitting on tensor cores are so short that the host, too, falls
  // behind.
  const double summing = (tile.uses_tensor_cores() ? 1.5 : 1) * Gpu::launch_cycles +
                         share_of_memory * gpu.memory_cycles(static_cast<double>(outputs * splits));
  return Gpu::launch_cycles + tile.compile_cost + std::hypot(arithmetic, waiting, memory) +
         (splits > 1 ? summing : 0);
}

}  // namespace

int64_t GemmTile::local_bytes() const {
  const int64_t pair = depth * (rows + columns);
  const int64_t slice_sums = (slices - 1) * rows * columns;
  if (uses_tensor_cores())
    return std::max((takes_halves(engine) ? 2 : 4) * stages * pair, 4 * (slice_sums + 2 * rows));
  const int64_t gaps = std::max<int64_t>(32, depth);
  return 4 * (std::max(2 * (pair + gaps), slice_sums) + 2 * rows);
}

bool GemmTile::reads_vectors(const Convolution& conv) const {
  if (!takes_halves(engine)) return input_has_vectors(conv, 4);
  return conv.input_type == DType::f16 && input_has_vectors(conv, 8);
}

KernelSpec GemmTile::spec(const Convolution& conv) const {
  const KernelSpec spec{
      "gemm",
      {{"ROWS", std::to_string(rows)},
       {"COLUMNS", std::to_string(columns)},
       {"DEPTH", std::to_string(depth)},
       {"ITEM_ROWS", std::to_string(item_rows)},
       {"ITEM_COLUMNS", std::to_string(item_columns)},
       {"SLICES", std::to_string(slices)},
       {"STAGES", std::to_string(stages)},
       {"SPLITS_FLOATS", splits_floats(engine) ? "1" : "0"},
       {"WARPGROUPS",
        std::to_string(uses_warpgroups(engine) ? static_cast<int>(speed.resident) : 0)},
       {"GATHERS", uses_tensor_cores() && !reads_vectors(conv) ? "1" : "0"}}};
  return for_activation(spec, conv.activation);
}

std::string Tiling::name() const {
  const std::string shape = formatted("{}x{}x{}", tile->rows, tile->columns, tile->depth);
  return splits > 1 ? formatted("{}:{}", shape, splits) : shape;
}

std::vector<Tiling> tilings_for(const Gpu& gpu, const Convolution& conv, bool may_split) {
  std::vector<Tiling> tilings;
  const auto add = [&](const GemmTile& tile, int64_t splits) {
    for (const bool sums_halves : {false, true}) {
      if (sums_halves && (!conv.allows_half_sums || tile.uses_tensor_cores())) break;
      Tiling& tiling = tilings.emplace_back(Tiling{&tile, splits, 0, sums_halves});
      tiling.cost = cost_of(gpu, conv, tiling);
    }
  };
  const int64_t outputs = conv.output_elements();
  for (const GemmTile& tile : known_tiles) {
    if (!is_allowed(gpu, tile)) continue;
    if (takes_halves(tile.engine) && conv.factor_type() != DType::f16) continue;
    if (splits_floats(tile.engine) && !conv.allows_split_products) continue;
    add(tile, 1);
    // Splits are for products that have too few tiles to fill the device.
    const int64_t groups = ceil_div(outputs, tile.rows * tile.columns);
    for (int64_t splits = 2; may_split && splits <= 64; splits *= 2) {
      if (splits * 2 * gemm_depth_step > deepest(conv) || splits * outputs > gpu.scratch_floats() ||
          splits * groups > 16 * gpu.units.count * gpu.units.reported_per_unit) {
        break;
      }
      add(tile, splits);
    }
  }
  return tilings;
}

std::optional<Tiling> best_unsplit_tiling(const Gpu& gpu, const Convolution& conv,
                                          FunctionRef<bool(Engine)> suits) {
  std::optional<Tiling> best;
  for (const Tiling& tiling : tilings_for(gpu, conv, false)) {
    if ((!best || tiling.cost < best->cost) && suits(tiling.tile->engine)) best = tiling;
  }
  return best;
}

const GemmTile& runnable(const Gpu& gpu, const GemmTile& tile,
                         FunctionRef<KernelSpec(const GemmTile&)> spec_of) {
  // NVIDIA's compiler fits a kernel's registers to its work-group.
  if (tile.uses_tensor_cores()) return tile;
  const int64_t largest = gpu.program(spec_of(tile)).largest_group;
  if (tile.items() <= largest) return tile;
  const auto is_smaller = [&](const GemmTile& other) {
    return !other.uses_tensor_cores() && other.items() <= largest && is_allowed(gpu, other);
  };
  return runnable(
      gpu, *std::find_if(std::begin(known_tiles), std::end(known_tiles) - 1, is_smaller), spec_of);
}

int64_t split_depth(const Convolution& conv, const GemmTile& tile, int64_t splits) {
  return round_up(ceil_div(deepest(conv), splits), std::max(gemm_depth_step, tile.depth));
}

}  // namespace tilewise::opencl
