// Quantised Conv2d, Deconv2d and MatMul. Their geometry is that of the operators on floats.

#include <cmath>

#include "opencl/conv/weights.h"
#include "opencl/quantized/quantized.h"
#include "ops/fixed_point.h"

namespace tilewise::opencl {
namespace {

struct ByteTile {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t items;
  double products_per_cycle;  ///< an estimate, for a compute unit that is kept busy
  // On tensor cores:
  int64_t warp_columns = 0;
  int64_t stages = 0;

  bool uses_tensor_cores() const { return stages > 0; }
  int64_t local_bytes() const {
    return (rows + columns) * (uses_tensor_cores() ? stages * depth : depth + 16 + 4);
  }
};

/// Each is a program. The last two are only for devices that allow no other.
// clang-format off
constexpr ByteTile byte_tiles[] = {
    {128, 128,  64, 128,  950,  64, 3},
    {128,  64,  64, 128,  950,  64, 3},
    {128,  32,  64, 128,  700,  32, 3},
    { 64,  64, 128, 128,  900,  32, 3},
    { 64,  64,  64, 128,  780,  32, 3},
    { 32,  32, 128, 128,  500,  16, 4},

    {128,  64,  64, 256,  180},
    { 32,  64, 128, 256,  130},
    { 16,  16, 128,  64,   60},
    { 16,  16,  64,  16,   15},
    {  4,   4,  16,   1,    1},
};
// clang-format on
/// The GEMM's weights are filled up to a multiple of this, which suits every tile.
constexpr int64_t byte_depth_step = 128;

/// Where the packed weights lie. The parts follow each other along the rows.
struct ByteMatrices {
  Loops columns;  ///< of all matrices, in the source and the target
  int64_t row_stride = 1;
  int64_t depth_step = 1;
  int64_t bytes = 0;
};

/// As [batch][column][part][depth]. It points the weight strides of the batches at them.
ByteMatrices by_column(Convolution& conv) {
  const int64_t depth = conv.packed_depth(byte_depth_step);
  ByteMatrices matrices{{{conv.columns, {conv.weight_column_stride, depth}}},
                        1,
                        byte_depth_step,
                        conv.columns * depth};
  for (Loop& batch : conv.batches) {
    int64_t& stride = batch.strides[abi::of_weights];
    if (stride == 0) continue;
    matrices.columns.insert(matrices.columns.begin(), {batch.size, {stride, matrices.bytes}});
    stride = matrices.bytes;
    matrices.bytes *= batch.size;
  }
  return matrices;
}

/// As [part][tap][group], for groups of one channel.
ByteMatrices by_tap(const Convolution& conv) {
  const Loop& groups = conv.batches[0];
  const int64_t row = round_up(groups.size, 4);
  return {
      {{groups.size, {groups.strides[abi::of_weights], 1}}}, row, 1, row * conv.packed_depth(1)};
}

Slot pack_bytes(Launches& launches, const Request& request, WeightCache& cache,
                const Convolution& conv, const ByteMatrices& matrices) {
  const abi::Bytes bytes = signed_bytes(request.input(1));
  std::string format = formatted("bytes {} {} {}", bytes.flip, bytes.zero, matrices.depth_step);
  const auto describe = [&](int64_t first, const Loops& loops) {
    format += formatted("; {}", first);
    for (const Loop& loop : loops) format += formatted(" {}x{}", loop.size, loop.strides[0]);
  };
  describe(0, matrices.columns);
  for (const Part& part : conv.parts) describe(part.first_weight, part.weight_rows);

  const auto pack = [&](Launches& packing, const Packing& slots) {
    int64_t first_row = 0;
    for (const Part& part : conv.parts) {
      const int64_t rows = round_up(conv.depth_of(part), matrices.depth_step);
      const abi::QuantizedPackParameters p{argument(matrices.columns), argument(part.weight_rows),
                                           divisor(rows), narrow(matrices.row_stride), bytes};
      packing.add({"quantized_pack"}, p,
                  {slots.source + part.first_weight, slots.target + first_row * p.row_stride},
                  p.columns.count * rows);
      first_row += rows;
    }
  };
  return packed_weights(launches, request, cache, format, matrices.bytes, DType::i8, pack);
}

std::optional<Convolution> quantized_convolution(const Gpu& gpu, Request request) {
  const auto unwrapped = [](const auto& op) -> Operator {
    if constexpr (requires { op.op.activation; }) return op.op;
    return Copy{};
  };
  request.op = std::visit(unwrapped, request.op);
  return convolution_of(gpu, request);
}

/// What both kernels take. It packs the weights.
std::pair<abi::Product, std::vector<Slot>> product_arguments(Launches& launches,
                                                             const Request& request,
                                                             WeightCache& cache,
                                                             const Convolution& conv,
                                                             const ByteMatrices& matrices) {
  const int64_t step = matrices.depth_step;
  const ConvArguments arguments = arguments_of(launches, conv, conv.packed_depth(step), step);
  const bool has_scales = request.inputs.size() > 3;
  return {{.conv = arguments.conv,
           .input = signed_bytes(request.input(0)),
           .weight_zero = signed_bytes(request.input(1)).zero,
           .has_scales = has_scales,
           .factor = product_factor(request.input(0), request.input(1), request.output()),
           .store = argument(store_of(request.output(), conv.activation))},
          {conv.input, pack_bytes(launches, request, cache, conv, matrices), conv.output, conv.bias,
           has_scales ? Slot::input(3) : Slot{}, arguments.parts}};
}

bool is_allowed(const Gpu& gpu, const ByteTile& tile) {
  return (!tile.uses_tensor_cores() || gpu.limits.tensor_cores > 0) &&
         tile.items <= gpu.limits.work_group && tile.local_bytes() <= gpu.limits.local_memory;
}

KernelSpec byte_gemm_spec(const Gpu& gpu, const ByteTile& tile, DType input, bool adds_residual) {
  KernelSpec spec{"quantized_gemm",
                  {{"ROWS", std::to_string(tile.rows)},
                   {"COLUMNS", std::to_string(tile.columns)},
                   {"DEPTH", std::to_string(tile.depth)},
                   {"ITEMS", std::to_string(tile.items)}}};
  // The instruction is older than any tensor core.
  if (gpu.limits.tensor_cores > 0) spec.constants.emplace_back("HAS_DP4A", "");
  if (!tile.uses_tensor_cores()) return spec;
  const int64_t warp_rows = tile.rows * tile.columns / tile.warp_columns / (tile.items / 32);
  spec.name = "quantized_tensor_gemm";
  spec.constants.emplace_back("WARP_ROWS", std::to_string(warp_rows));
  spec.constants.emplace_back("WARP_COLUMNS", std::to_string(tile.warp_columns));
  spec.constants.emplace_back("STAGES", std::to_string(tile.stages));
  spec.constants.emplace_back("UNSIGNED_INPUT", input == DType::u8 ? "1" : "0");
  spec.constants.emplace_back("ADDS_RESIDUAL", adds_residual ? "1" : "0");
  return spec;
}

int64_t byte_gemm_groups(const Convolution& conv, const ByteTile& tile) {
  return count_of(conv.batches) * std::ssize(conv.parts) * ceil_div(conv.columns, tile.columns) *
         ceil_div(conv.rows_of(conv.parts[0]), tile.rows);
}

/// A step takes as long as the products of a compute unit's groups, or as one group's wait for
/// memory and its own products. The store counts as a step.
double byte_gemm_cost(const Gpu& gpu, const Convolution& conv, const ByteTile& tile) {
  constexpr double wait = 500;
  const double work =
      static_cast<double>(tile.rows * tile.columns * tile.depth) / tile.products_per_cycle;
  const auto rounds = static_cast<double>(ceil_div(byte_gemm_groups(conv, tile), gpu.units.count));
  const auto steps = static_cast<double>(ceil_div(conv.depth_of(conv.parts[0]), tile.depth));
  if (!tile.uses_tensor_cores()) {
    return Gpu::launch_cycles + (steps + 1) * std::max(rounds * work, wait + work);
  }
  // The ring hides much of the wait, and the ends take as long as this much depth.
  constexpr double wait_in_ring = 300;
  constexpr double idle_depth = 128;
  const double idle_steps = idle_depth / static_cast<double>(tile.depth);
  return Gpu::launch_cycles +
         std::hypot(rounds * (steps + idle_steps) * work, steps * wait_in_ring);
}

/// The tile itself, or a later one if the compiled kernel cannot have that many work-items.
const ByteTile& runnable(const Gpu& gpu, const ByteTile& tile,
                         FunctionRef<KernelSpec(const ByteTile&)> spec_of) {
  const int64_t largest = gpu.program(spec_of(tile)).largest_group;
  if (tile.items <= largest) return tile;
  const auto is_smaller = [&](const ByteTile& other) {
    return other.items <= largest && is_allowed(gpu, other);
  };
  return runnable(gpu, *std::find_if(&tile + 1, std::end(byte_tiles) - 1, is_smaller), spec_of);
}

/// `added` is the slot of the residual, if that exists.
void add_byte_gemm(const ByteTile& offered, Launches& launches, const Request& request,
                   WeightCache& cache, const abi::Residual& residual = {}, const Slot& added = {}) {
  const Gpu& gpu = launches.gpu();
  const auto spec_of = [&](const ByteTile& each) {
    return byte_gemm_spec(gpu, each, request.input(0).type, residual.exists != 0);
  };
  const ByteTile& tile = runnable(gpu, offered, spec_of);
  Convolution conv = quantized_convolution(gpu, request).value();
  const ByteMatrices matrices = by_column(conv);
  auto [product, tensors] = product_arguments(launches, request, cache, conv, matrices);
  tensors.push_back(added);
  const abi::QuantizedGemmParameters p{product, residual, argument(conv.batches),
                                       divisor(ceil_div(conv.columns, tile.columns)),
                                       divisor(ceil_div(conv.rows_of(conv.parts[0]), tile.rows))};
  launches.add_groups(spec_of(tile), p, tensors, byte_gemm_groups(conv, tile), tile.items);
}

void build_byte_gemm(const ByteTile& tile, Launches& launches, const Request& request,
                     WeightCache& cache) {
  add_byte_gemm(tile, launches, request, cache);
}

using TileBuild = std::function<void(const ByteTile&, Launches&, const Request&, WeightCache&)>;

/// A variant for each tile. The algorithms' names begin with that of `algorithm`.
Offers byte_gemm_offers(const Gpu& gpu, const Convolution& conv, Algorithm algorithm,
                        const TileBuild& build, int64_t most_item_sums = INT64_MAX) {
  const std::string prefix = algorithm.name;
  Offers offers;
  for (const ByteTile& tile : byte_tiles) {
    if (!is_allowed(gpu, tile) || (tile.items < 64 && !offers.empty())) continue;
    if (tile.rows * tile.columns / tile.items > most_item_sums) continue;
    algorithm.name = prefix + (tile.uses_tensor_cores() ? "tensor_gemm" : "gemm");
    offers.push_back(
        make_offer(gpu, algorithm, formatted("{}x{}x{}", tile.rows, tile.columns, tile.depth),
                   byte_gemm_cost(gpu, conv, tile), std::bind_front(build, std::cref(tile))));
  }
  return offers;
}

/// Whether it adds two tensors of bytes that lie as its output does.
bool is_residual_sum(const Request& request) {
  const auto* sum = std::get_if<Quantized<Binary>>(&request.op);
  if (sum == nullptr || sum->op.function != Binary::Function::add) return false;
  const TensorInfo& output = request.output();
  const auto is_like_output = [&](const TensorInfo& info) {
    return size_of(info.type) == 1 && info.shape == output.shape && info.strides == output.strides;
  };
  return size_of(output.type) == 1 && is_like_output(request.input(0)) &&
         is_like_output(request.input(1));
}

int64_t byte_depthwise_items(const Convolution& conv) {
  return ceil_div(conv.rows_of(conv.parts[0]), abi::per_item) * std::ssize(conv.parts) *
         ceil_div(count_of(conv.batches), 4);
}

void build_byte_depthwise(Launches& launches, const Request& request, WeightCache& cache) {
  const Convolution conv = quantized_convolution(launches.gpu(), request).value();
  const auto [product, tensors] = product_arguments(launches, request, cache, conv, by_tap(conv));
  const int64_t channels = count_of(conv.batches);
  const abi::QuantizedDepthwiseParameters p{product, narrow(channels),
                                            divisor(ceil_div(channels, 4))};
  launches.add({"quantized_depthwise"}, p, tensors, byte_depthwise_items(conv));
}

/// The algorithms' names begin with `prefix`.
Offers byte_product_offers(const Gpu& gpu, const Request& request, const std::string& prefix) {
  if (has_fixed_point_sums(request.input(0))) return fixed_point_convolution_offers(gpu, request);
  std::optional<Convolution> conv = quantized_convolution(gpu, request);
  if (!conv || by_column(*conv).bytes > largest_index) return {};
  const bool is_matmul = std::holds_alternative<Quantized<MatMul>>(request.op);
  Algorithm algorithm =
      is_matmul ? product_layouts(request, request.input(0).rank() - 1, request.output().rank() - 1)
                : product_layouts(request, 1, 1);
  algorithm.name = prefix;
  Offers offers = byte_gemm_offers(gpu, *conv, algorithm, build_byte_gemm);
  if (!is_matmul && conv->channels == 1 && conv->columns == 1 &&
      byte_depthwise_items(*conv) <= largest_index) {
    algorithm.name = prefix + "depthwise";
    offers.push_back(make_offer(gpu, algorithm, "256", Gpu::launch_cycles, build_byte_depthwise));
  }
  return offers;
}

}  // namespace

Offers residual_product_offers(const Gpu& gpu, std::span<const Request> requests) {
  if (requests.size() != 2 || !is_residual_sum(requests[1]) || !gpu.can_index(requests[0]))
    return {};
  const std::optional<Convolution> conv = quantized_convolution(gpu, requests[0]);
  if (!conv || conv->channels == 1) return {};  // the depthwise kernel has no residual
  const Request& sum = requests[1];
  const Binary& op = std::get<Quantized<Binary>>(sum.op).op;
  const BinaryFactors factors = factors_of(op, sum.input(0), sum.input(1), sum.output());
  const abi::Residual residual{true, signed_bytes(sum.input(1)), factors.of_a, factors.of_b,
                               argument(store_of(sum.output(), op.activation))};
  const auto build = [product = requests[0], residual](const ByteTile& tile, Launches& launches,
                                                       const Request& whole, WeightCache& cache) {
    add_byte_gemm(tile, launches, product, cache, residual, Slot::input(whole.inputs.size() - 1));
  };
  // With more, this unrolled epilogue takes longer than a launch of its own.
  constexpr int64_t most_item_sums = 32;
  return byte_gemm_offers(gpu, *conv, {}, build, most_item_sums);
}

Offers typed_offers(const Gpu& gpu, const Quantized<Conv2d>& /*op*/, const Request& request) {
  return byte_product_offers(gpu, request, "");
}

Offers typed_offers(const Gpu& gpu, const Quantized<Deconv2d>& /*op*/, const Request& request) {
  return byte_product_offers(gpu, request, "phases_");
}

Offers typed_offers(const Gpu& gpu, const Quantized<MatMul>& /*op*/, const Request& request) {
  return byte_product_offers(gpu, request, "");
}

}  // namespace tilewise::opencl
