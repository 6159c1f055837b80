// The products that read narrow weights once for each few rows, and unpack them in registers.
#include <bit>
#include <cmath>

#include "core/arithmetic.h"
#include "opencl/narrow/narrow_products.h"
#include "opencl/narrow/packed_matrix.h"

namespace tilewise::opencl {
namespace {

int64_t power_of_2_below(int64_t most) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(most, 1))));
}

/// As many as fill the device, while each has some of the depth.
int64_t slices_for(const Gpu& gpu, const abi::NarrowProductParameters& p, int64_t group_size) {
  constexpr int64_t items_per_unit = 1024;
  const int64_t items = ceil_div(p.matrix.columns, 4) * p.row_tiles.value;
  return power_of_2_below(std::min({2 * items_per_unit * gpu.units.count / items,
                                    int64_t{p.matrix.steps}, group_size / abi::panel_quads}));
}

struct QuantizedInput {
  Slot codes;
  Slot quantization;
};

QuantizedInput add_dynamic_quantization(Launches& launches, const TensorInfo& input) {
  const int64_t depth = input.shape.back();
  const int64_t row_words = round_up(depth, abi::step_depth) / 4;
  const int64_t words = input.elements() / depth * row_words;
  abi::DynamicInputParameters p{narrow(input.elements()), narrow(depth), divisor(row_words),
                                narrow(words)};
  // Up to here, it takes less time for each work-group to read all of the input than to launch.
  constexpr int64_t small = 8192;
  const int64_t most_groups = 4 * launches.gpu().units.count;
  Slot extremes = Slot::input(0);
  if (p.count > small) {
    const KernelSpec spec{"partial_ranges"};
    const int64_t groups = std::min(ceil_div(p.count, small / 4), most_groups);
    extremes = launches.scratch(2 * groups);
    launches.add_groups(spec, p, {Slot::input(0), extremes}, groups, launches.group_size(spec));
    p.count = narrow(2 * groups);
  }
  QuantizedInput quantized{launches.scratch(words, DType::u32), launches.scratch(2)};
  launches.add({"dynamic_quantize"}, p,
               {Slot::input(0), extremes, quantized.codes, quantized.quantization},
               std::min(words, most_groups * abi::max_group_size));
  return quantized;
}

/// All but the slices.
abi::NarrowProductParameters product_arguments(const Request& request, const NarrowWeights& weights,
                                               const PackedMatrix& packed, int64_t tile_rows) {
  const TensorInfo& input = request.input(0);
  const TensorInfo& output = request.output();
  const Dims added =
      request.fusion.residual ? request.inputs.back().info.strides : Dims::filled(output.rank(), 0);
  Loops rows;
  bool has_quads = true;
  for (int axis = 0; axis < output.rank() - 1; ++axis) {
    rows.push_back({output.shape[axis], {input.strides[axis], output.strides[axis], added[axis]}});
    has_quads = has_quads && (output.shape[axis] == 1 || input.strides[axis] % 4 == 0);
  }
  return {.matrix = packed.matrix,
          .rows = argument(rows),
          .row_tiles = divisor(ceil_div(count_of(rows), tile_rows)),
          .slices = {},
          .input_has_quads = has_quads,
          .output_stride = narrow(output.strides.back()),
          .residual_stride = narrow(added.back()),
          .epilogue = {weights.bias.has_value(), request.fusion.residual,
                       argument(activation_of_product(request))}};
}

void build_unpacking(int64_t tile_rows, Launches& launches, const Request& request,
                     WeightCache& cache) {
  const Gpu& gpu = launches.gpu();
  const NarrowWeights weights = NarrowWeights::of(request).value();
  const PackedMatrix packed = pack_narrow(gpu, weights, cache);
  std::vector<Slot> tensors{
      Slot::input(0),
      packed.codes,
      packed.scales,
      packed.zero_points,
      Slot::output(),
      request.fusion.residual ? Slot::input(request.inputs.size() - 1) : Slot{},
      weights.bias ? Slot::input(*weights.bias) : Slot{}};

  const int64_t largest = power_of_2_below(
      std::min<int64_t>(gpu.limits.local_memory / (16 * tile_rows), abi::max_group_size));
  KernelSpec spec{"narrow_product",
                  {{"ROWS", std::to_string(tile_rows)}, {"GROUP_SIZE", std::to_string(largest)}}};
  if (has_dynamic_input(request)) {
    const QuantizedInput input = add_dynamic_quantization(launches, request.input(0));
    tensors[0] = input.codes;
    tensors.push_back(input.quantization);
    spec.name = "dynamic_product";
    if (gpu.limits.tensor_cores > 0) spec.constants.emplace_back("HAS_DP4A", "");
  } else {
    const bool has_fractions = weights.bits() < 16 && !weights.has_integer_zero_points;
    spec.constants.emplace_back("FORMAT", std::to_string(packed.matrix.format));
    spec.constants.emplace_back("HAS_FRACTIONS", has_fractions ? "1" : "0");
  }

  const int64_t group_size = std::min(launches.group_size(spec), largest);
  abi::NarrowProductParameters p = product_arguments(request, weights, packed, tile_rows);
  p.slices = divisor(slices_for(gpu, p, group_size));
  const int64_t groups = ceil_div(weights.columns, 4 * group_size / p.slices.value);
  launches.add_groups(spec, p, std::move(tensors), groups * p.row_tiles.value, group_size);
}

double unpacking_cost(const Gpu& gpu, const Request& request, const NarrowWeights& weights,
                      int64_t tile_rows) {
  const int64_t row_tiles = ceil_div(request.output().elements() / weights.columns, tile_rows);
  // For each weight, some instructions unpack it, and some are for each row.
  const double instructions = 4 + 2 * static_cast<double>(tile_rows);
  const double arithmetic = instructions *
                            static_cast<double>(row_tiles * weights.depth * weights.columns) /
                            static_cast<double>(Gpu::lanes * gpu.units.count);
  const double memory = gpu.memory_cycles(static_cast<double>(packed_bytes(weights)) / 4);
  return Gpu::launch_cycles + std::hypot(arithmetic, memory);
}

}  // namespace

void offer_unpacking(const Gpu& gpu, const Request& request, const NarrowWeights& weights,
                     Algorithm layouts, Offers& offers) {
  const bool is_dynamic = has_dynamic_input(request);
  layouts.name = is_dynamic ? "dynamic_rows" : "unpack_rows";
  for (const int64_t tile_rows : {1, is_dynamic ? 8 : 4}) {
    offers.push_back(make_offer(gpu, layouts, std::to_string(tile_rows),
                                unpacking_cost(gpu, request, weights, tile_rows),
                                std::bind_front(build_unpacking, tile_rows)));
  }
}

}  // namespace tilewise::opencl
