#include "opencl/narrow/packed_matrix.h"

#include "core/arithmetic.h"
#include "opencl/arguments.h"

namespace tilewise::opencl {
namespace {

static_assert(abi::format_bf16 == static_cast<int>(WeightFormat::bf16));
static_assert(abi::zero_points_floats == static_cast<int>(ZeroPoints::floats));

/// The bytes of one panel in each of the buffer's three sections.
struct PanelBytes {
  explicit PanelBytes(const NarrowWeights& weights)
      : panels(ceil_div(weights.columns, abi::panel_columns)),
        codes(ceil_div(weights.depth, abi::step_depth) * weights.bits() * abi::panel_columns),
        scales(4 * weights.blocks() * abi::panel_columns),
        zero_points(weights.zero_points == ZeroPoints::floats  ? scales
                    : weights.zero_points == ZeroPoints::bytes ? scales / 4
                                                               : 0) {}

  int64_t panels;
  int64_t codes;
  int64_t scales;
  int64_t zero_points;
};

// Each of these writes one column into its panel.

void pack_codes(const NarrowWeights& weights, int64_t column, std::byte* panel) {
  const int bits = weights.bits();
  std::byte* target = panel + 4 * (column % abi::panel_columns);
  for (int64_t row = 0; row < weights.depth; target += 4 * abi::panel_columns) {
    uint32_t word = 0;
    for (int shift = 0; shift < 32 && row < weights.depth; shift += bits, ++row) {
      word |= weights.code(row, column) << shift;
    }
    store(target, word);
  }
}

void pack_scales(const NarrowWeights& weights, int64_t column, std::byte* panel) {
  for (int64_t block = 0; block < weights.blocks(); ++block) {
    const int64_t index = block * abi::panel_columns + column % abi::panel_columns;
    store(panel + 4 * index, weights.scale(block, column));
  }
}

void pack_zero_points(const NarrowWeights& weights, int64_t column, std::byte* panel) {
  for (int64_t block = 0; block < weights.blocks(); ++block) {
    const int64_t index = block * abi::panel_columns + column % abi::panel_columns;
    const float zero_point = weights.zero_point(block, column);
    if (weights.zero_points == ZeroPoints::floats) {
      store(panel + 4 * index, zero_point);
    } else {
      store(panel + index, static_cast<uint8_t>(zero_point));
    }
  }
}

/// It goes through a small staging buffer, so that the host never holds a second copy.
std::shared_ptr<const Buffer> upload_packed(const Gpu& gpu, const NarrowWeights& weights) {
  const PanelBytes bytes(weights);
  std::shared_ptr<const Buffer> buffer = gpu.accelerator->allocate(packed_bytes(weights));
  int64_t offset = 0;
  const auto add_section = [&](int64_t panel_bytes, auto pack_column) {
    if (panel_bytes == 0) return;
    constexpr int64_t staging_bytes = 4 << 20;
    const int64_t at_once = ceil_div(staging_bytes, panel_bytes) * abi::panel_columns;
    for (int64_t first = 0; first < weights.columns; first += at_once) {
      const int64_t columns = std::min(at_once, weights.columns - first);
      std::vector<std::byte> staged(ceil_div(columns, abi::panel_columns) * panel_bytes);
      for (int64_t i = 0; i < columns; ++i) {
        pack_column(weights, first + i, &staged[i / abi::panel_columns * panel_bytes]);
      }
      buffer->write(offset, staged);
      offset += std::ssize(staged);
    }
  };
  add_section(bytes.codes, pack_codes);
  add_section(bytes.scales, pack_scales);
  add_section(bytes.zero_points, pack_zero_points);
  weights.release_parameters();
  // The cache's key has the addresses of the weights' tensors, so they must live as long.
  const auto both = std::make_shared<std::pair<std::shared_ptr<const Buffer>, NarrowWeights>>(
      std::move(buffer), weights);
  return {both, both->first.get()};
}

}  // namespace

int64_t packed_bytes(const NarrowWeights& weights) {
  const PanelBytes bytes(weights);
  return bytes.panels * (bytes.codes + bytes.scales + bytes.zero_points);
}

PackedMatrix pack_narrow(const Gpu& gpu, const NarrowWeights& weights, WeightCache& cache) {
  const Slot codes = Slot::held(
      cache.get_on_device(weights.source(), weights.channel_scale(), weights.cache_format("panels"),
                          packed_bytes(weights), [&] { return upload_packed(gpu, weights); }),
      DType::u8);
  const PanelBytes bytes(weights);
  const Slot scales = codes + bytes.panels * bytes.codes;
  const bool is_uniform = weights.zero_points == ZeroPoints::uniform;
  return {{.format = static_cast<int>(weights.format),
           .zero_points = static_cast<int>(weights.zero_points),
           .zero_point = is_uniform ? weights.zero_point(0, 0) : 0,
           .depth = narrow(weights.depth),
           .columns = narrow(weights.columns),
           .steps = narrow(ceil_div(weights.depth, abi::step_depth)),
           .blocks = narrow(weights.blocks()),
           .steps_per_block = divisor(weights.block_size / abi::step_depth)},
          codes,
          scales,
          scales + bytes.panels * bytes.scales};
}

}  // namespace tilewise::opencl
