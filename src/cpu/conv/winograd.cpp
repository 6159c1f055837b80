// Winograd convolution. A block of tiles goes through the input transform, one GEMM for each
// element of a tile, and the output transform, while it is in the cache. Every block reads all the
// transformed weights, which are several times the size of the plain ones; so they are packed in
// the order in which they are read, and the kernel prefetches them.
//
// Tiles that are not safe (see winograd/guard.h) drop out after the input transform, and are
// convolved directly at the end.
//
// With Precision::f16 the products may be in float16. The tensors and the transforms stay float32,
// and a tile whose transformed inputs do not fit is unsafe too.
#include <cmath>

#include "backend/winograd_tiles.h"
#include "backend/winograd_weights.h"
#include "cpu/conv/gemm.h"
#include "cpu/conv/winograd_guard.h"
#include "cpu/gemm/packed_matrices.h"
#include "cpu/gemm/staged_product.h"
#include "winograd/guard.h"

namespace tilewise::cpu {
namespace {

/// The output channels whose products are kept at once. A multiple of every panel width.
constexpr int64_t band = 64;

/// Rounds floats up to an odd number of cache lines, so that the elements of a tile, which are that
/// far apart, fall into different cache sets.
int64_t odd_lines(int64_t floats) { return (ceil_div(floats, 16) | 1) * 16; }

int64_t tile_count(const ConvShape& conv, const Schemes& schemes) {
  return conv.batch * TileGrid(schemes, conv.y, conv.x).tiles_per_image();
}

/// As many as the second-level cache holds, but enough to pay for a trip through the weights, which
/// takes more of them if the weights come from memory.
int64_t most_tiles_per_block(const Machine& machine, const ConvShape& conv,
                             const Schemes& schemes) {
  const int64_t weight_bytes = 4 * schemes.elements() * conv.group_inputs * conv.group_outputs;
  const int64_t tile_bytes =
      4 * schemes.elements() * (conv.group_inputs + std::min(band, conv.group_outputs));
  const int64_t fitting = machine.processor.l2 * 3 / 4 / tile_bytes;
  const int64_t paying = weight_bytes <= machine.processor.l3 / 2 ? 24 : 36;
  const int64_t rows = machine.kernels.tile_rows;
  return round_up(std::clamp<int64_t>(fitting / rows * rows, paying, 96), rows);
}

double cost_of(const Machine& machine, const GemmKernel& kernel, const ConvShape& conv,
               const Schemes& schemes) {
  const int64_t tiles = tile_count(conv, schemes);
  const int64_t blocks = ceil_div(tiles, most_tiles_per_block(machine, conv, schemes));
  const auto elements = static_cast<double>(conv.groups * schemes.elements());
  // A product in float16 has half the multiply-adds, but converts its inputs and its sums.
  const double share = is_staged(kernel) ? 0.65 : 1;
  const double products =
      share * gemm_compute_cost(machine, {conv.groups * schemes.elements(), tiles,
                                          conv.group_outputs, 1, conv.group_inputs});

  // The first block has the weights from memory. For the others, a cache is some times faster.
  const double weight_bytes =
      4 * elements *
      static_cast<double>(packed_column_floats(kernel, 1, conv.group_inputs) * conv.group_outputs);
  const double again = weight_bytes <= static_cast<double>(machine.processor.l3) / 2 ? 0.3 : 1;
  const double traffic = weight_bytes * (1 + again * static_cast<double>(blocks - 1));

  // A transform moves each vector through the caches and does a few operations on it. There is a
  // little more to do for each element, and for each tile.
  const int64_t lanes = machine.kernels.lanes;
  const auto vectors =
      static_cast<double>(ceil_div(conv.group_inputs, lanes) + ceil_div(conv.group_outputs, lanes));
  const double per_vector = static_cast<double>(lanes) / 2 + 8 / machine.processor.issue_rate;
  const double transforms =
      static_cast<double>(tiles) * (elements * (vectors * per_vector + 8) + 200);

  // Large weights also take memory, and time to make, so a larger tile must win by a margin.
  const double footprint = weight_bytes / 16;
  return overlapped_cost(products, traffic) + transforms + footprint;
}

class WinogradConvolution {
 public:
  WinogradConvolution(const Machine& machine, const GemmKernel& kernel, const Convolution& conv,
                      const Schemes& schemes, const ConvWeights& weights, WeightCache& cache)
      : machine_(&machine),
        kernel_(&kernel),
        conv_(conv),
        schemes_(schemes),
        elements_(schemes.elements()),
        grid_(schemes, conv.y, conv.x),
        tiles_(tile_count(conv, schemes)),
        padded_outputs_(round_up(conv.group_outputs, is_in_f16() ? chunk_side : kernel.lanes)),
        column_floats_(packed_column_floats(kernel, 1, conv.group_inputs)),
        most_listed_(std::min<int64_t>(conv.pixels(), 1024 * machine.threads())),
        direct_(machine, conv, weights, cache, most_listed_, workspace_) {
    const std::string format =
        formatted("winograd {} {} {}", kernel.name, schemes.y.tile, schemes.x.tile);
    weights_ = cache.get(weights.tensor, weights.scale, format, weight_floats(),
                         [&](float* target) { pack(weights, target); });
    gains_ = cache.get(weights.tensor, {}, "gains", conv.groups * conv.group_inputs,
                       [&](float* target) { find_gains(weights, target); });
    choose_blocks(most_tiles_per_block(machine, conv, schemes));
    is_unsafe_ = workspace_.add<bool>(conv.groups * tiles_);
    listed_ = workspace_.add<OutputPixel>(most_listed_);
  }

  int64_t workspace_bytes() const { return workspace_.bytes(); }

  void run(const ConvData& data) const {
    if (threads_share_blocks_) {
      for (int64_t index = 0; index < conv_.groups * blocks_; ++index) run_together(data, index);
    } else {
      machine_->pool.parallel_for(conv_.groups * blocks_, [&](int64_t index, int worker) {
        run_alone(data, block_at(index, data.workspace, worker), worker);
      });
    }
    for (int64_t group = 0; group < conv_.groups; ++group) convolve_unsafe_tiles(data, group);
  }

 private:
  /// Transformed inputs and products are [element][tile][channel].
  struct Block {
    int64_t group;
    int64_t first_tile;
    int64_t tiles;
    float* inputs;
    float* products;
    bool* is_unsafe;
    /// The GEMM's tables, which list the safe tiles alone.
    float** input_rows;
    float** product_rows;
    int64_t safe_tiles = 0;
  };

  bool is_in_f16() const { return kernel_->format == GemmFormat::f16; }

  int64_t weight_floats() const { return weight_offset(conv_.groups, 0, 0); }

  int64_t band_width(int64_t channel) const { return std::min(band, padded_outputs_ - channel); }

  /// The weights are [group][band][element][panel][input channel][column of the panel], with
  /// each panel as the kernel packs it.
  int64_t weight_offset(int64_t group, int64_t channel, int64_t element) const {
    return ((group * padded_outputs_ + channel) * elements_ + element * band_width(channel)) *
           column_floats_;
  }

  void pack(const ConvWeights& weights, float* target) const {
    constexpr int64_t depth_at_once = chunk_side;
    const int64_t panel_width = kernel_->panel_width;
    const int64_t panels = ceil_div(conv_.group_outputs, panel_width);
    const FilterTransform transform(machine_->kernels, schemes_);
    const int64_t chunk_floats = depth_at_once * panel_width;
    const int64_t unrounded_size = is_in_f16() ? elements_ * chunk_floats : 0;
    const int64_t scratch_size = unrounded_size + transform.scratch_size(chunk_floats);
    std::vector<float> scratch(scratch_size * machine_->threads());
    machine_->pool.parallel_for(conv_.groups * panels, [&](int64_t task, int worker) {
      const int64_t group = task / panels;
      const int64_t column = task % panels * panel_width;
      const int64_t count = std::min(panel_width, conv_.group_outputs - column);
      const int64_t width = std::min(panel_width, padded_outputs_ - column);
      const int64_t channel = column / band * band;
      float* panel = target + weight_offset(group, channel, 0) + column % band * column_floats_;
      const int64_t element_stride = band_width(channel) * column_floats_;
      float* unrounded = &scratch[worker * scratch_size];
      float* spare = unrounded + unrounded_size;
      TapMatrix part = weights.matrix(group);
      for (int64_t row = 0; row < conv_.group_inputs; row += depth_at_once) {
        part.depth = std::min(depth_at_once, conv_.group_inputs - row);
        if (is_in_f16()) {
          transform.run(part, column, count, width, unrounded, chunk_floats, spare);
          for (int64_t element = 0; element < elements_; ++element) {
            kernel_->floats.pack(unrounded + element * chunk_floats, 1, part.depth,
                                 panel + element * element_stride + row * width / 2);
          }
        } else {
          transform.run(part, column, count, width, panel + row * width, element_stride, spare);
        }
        part.data += depth_at_once * part.depth_stride * 4;
      }
    });
  }

  void find_gains(const ConvWeights& weights, float* target) const {
    for (int64_t group = 0; group < conv_.groups; ++group) {
      channel_gains(weights.filters(group),
                    {target + group * conv_.group_inputs, static_cast<size_t>(conv_.group_inputs)});
    }
  }

  void choose_blocks(int64_t most_tiles) {
    // Each thread takes blocks of its own if that reads the weights little more often than one
    // thread would. Otherwise all work on one block, and each reads a part of the weights.
    const int64_t threads = machine_->threads();
    blocks_ = ceil_div(tiles_, most_tiles);
    threads_share_blocks_ = threads > 1 && conv_.groups * blocks_ < threads;
    if (threads_share_blocks_) {
      blocks_ = 1;
    } else if (conv_.groups == 1) {
      // Weights that stay in the cache allow small blocks, which even out the speeds of the cores.
      if (threads > 1 && 4 * weight_floats() <= machine_->processor.l2 / 2)
        blocks_ = std::max(blocks_, std::min(4 * threads, tiles_ / 12));
      blocks_ = std::min(round_up(blocks_, threads), tiles_);
    }

    const int64_t tiles = ceil_div(tiles_, blocks_);
    const int64_t copies = threads_share_blocks_ ? 1 : threads;
    input_stride_ = odd_lines(conv_.group_inputs);
    product_stride_ = threads_share_blocks_ ? odd_lines(padded_outputs_) : band_width(0);
    input_element_stride_ = odd_lines(tiles * input_stride_);
    product_element_stride_ = odd_lines(tiles * product_stride_);
    inputs_ = workspace_.add<float>(elements_ * input_element_stride_, copies);
    products_ = workspace_.add<float>(elements_ * product_element_stride_, copies);
    row_tables_ = workspace_.add<float*>(2 * tiles, copies);
    plane_words_ = is_in_f16() ? staged_plane_words(tiles) : 0;
    planes_ =
        workspace_.add<uint32_t>(ceil_div(conv_.group_inputs, chunk_side) * plane_words_, threads);
  }

  Block block_at(int64_t index, std::byte* workspace, int copy) const {
    const int64_t first = block_start(index % blocks_, tiles_, blocks_);
    const int64_t tiles = block_start(index % blocks_ + 1, tiles_, blocks_) - first;
    const int64_t group = index / blocks_;
    return {.group = group,
            .first_tile = first,
            .tiles = tiles,
            .inputs = inputs_.in(workspace, copy),
            .products = products_.in(workspace, copy),
            .is_unsafe = is_unsafe_.in(workspace) + group * tiles_ + first,
            .input_rows = row_tables_.in(workspace, copy),
            .product_rows = row_tables_.in(workspace, copy) + tiles};
  }

  void transform_input(const ConvData& data, const Block& block, int64_t index) const {
    const int64_t first = block.group * conv_.group_inputs;
    WinogradInputTile job{.channels = conv_.group_inputs,
                          .output = block.inputs + index * input_stride_,
                          .element_stride = input_element_stride_,
                          .gains = gains_.get() + first};
    const OutputTile tile = grid_[block.first_tile + index];
    grid_.place(tile, data.input + first, conv_.input, job);
    const float energy = machine_->kernels.winograd_input(job);
    block.is_unsafe[index] = !is_safe_tile(machine_->kernels, schemes_, tile, job, energy);
  }

  void list_safe_tiles(Block& block) const {
    for (int64_t index = 0; index < block.tiles; ++index) {
      if (block.is_unsafe[index]) continue;
      block.input_rows[block.safe_tiles] = block.inputs + index * input_stride_;
      block.product_rows[block.safe_tiles] = block.products + index * product_stride_;
      ++block.safe_tiles;
    }
  }

  /// For the band from `channel` on. The products go to their rows from `column` on.
  void multiply(const Block& block, int64_t channel, int64_t element, int64_t column,
                uint32_t* planes) const {
    const int64_t depth = conv_.group_inputs;
    const int64_t offset = weight_offset(block.group, channel, element);
    const int64_t next = offset + band_width(channel) * column_floats_;
    const float* next_weights = weights_.get() + (next < weight_floats() ? next : 0);
    const int64_t panel_width = std::min(machine_->kernels.panel_width, band_width(channel));
    Gemm gemm{.rows = block.safe_tiles,
              .columns = band_width(channel),
              .a = block.input_rows,
              .b = weights_.get() + offset,
              .b_rows = depth,
              .c = block.product_rows,
              .c_offset = element * product_element_stride_ + column};
    if (is_in_f16()) {
      gemm.columns = std::min(band, conv_.group_outputs - channel);
      gemm.a_offset = element * input_element_stride_;
      gemm.next_b = next_weights;
      return multiply_in_f16(gemm, planes);
    }
    for (; gemm.b_first_row < depth; gemm.b_first_row += gemm.depth) {
      gemm.depth = std::min(winograd::channels_per_pass(schemes_), depth - gemm.b_first_row);
      gemm.a_offset = element * input_element_stride_ + gemm.b_first_row;
      const int64_t next_row = gemm.b_first_row + gemm.depth;
      gemm.next_b = next_row < depth ? gemm.b + next_row * panel_width : next_weights;
      kernel_->floats.multiply(gemm);
      gemm.addend = block.product_rows;
    }
  }

  /// The output transform amplifies the error of the sums, so they leave float16 after each chunk.
  void multiply_in_f16(Gemm gemm, uint32_t* planes) const {
    const StagedInputs inputs{
        .count = gemm.rows, .planes = planes, .plane_words = plane_words_, .f16_terms = chunk_side};
    gemm.depth = conv_.group_inputs;
    gemm.b_rows = round_up(gemm.depth, chunk_side);
    gemm.staged = &inputs;
    kernel_->floats.stage(gemm);
    kernel_->floats.multiply(gemm);
  }

  /// An input that has become infinite in float16 shows in every product of its element.
  bool has_finite_products(const float* products) const {
    for (int64_t element = 0; element < elements_; ++element) {
      if (!std::isfinite(products[element * product_element_stride_])) return false;
    }
    return true;
  }

  void transform_output(const ConvData& data, const Block& block, int64_t index, int64_t channel,
                        int64_t count) const {
    const float* products = block.products + index * product_stride_;
    if (is_in_f16() && channel == 0 && !block.is_unsafe[index])
      block.is_unsafe[index] = !has_finite_products(products);
    if (block.is_unsafe[index]) return;
    const int64_t first = block.group * conv_.group_outputs + channel;
    WinogradOutputTile job{.products = products,
                           .element_stride = product_element_stride_,
                           .channels = count,
                           .bias = data.bias != nullptr ? data.bias + first : nullptr,
                           .activation = conv_.activation};
    grid_.place(grid_[block.first_tile + index], data.output + first, conv_.output,
                conv_.residual ? data.residual + first : nullptr,
                conv_.residual.value_or(ImageStrides{}), job);
    machine_->kernels.winograd_output(job);
  }

  void run_alone(const ConvData& data, Block block, int worker) const {
    for (int64_t tile = 0; tile < block.tiles; ++tile) transform_input(data, block, tile);
    list_safe_tiles(block);
    if (block.safe_tiles == 0) return;
    for (int64_t channel = 0; channel < conv_.group_outputs; channel += band) {
      for (int64_t element = 0; element < elements_; ++element)
        multiply(block, channel, element, 0, planes_.in(data.workspace, worker));
      const int64_t count = std::min(band, conv_.group_outputs - channel);
      for (int64_t tile = 0; tile < block.tiles; ++tile) {
        transform_output(data, block, tile, channel, count);
      }
    }
  }

  void run_together(const ConvData& data, int64_t index) const {
    const ThreadPool& pool = machine_->pool;
    Block block = block_at(index, data.workspace, 0);
    const int64_t bands = ceil_div(conv_.group_outputs, band);
    pool.parallel_for(block.tiles, [&](int64_t tile, int) { transform_input(data, block, tile); });
    list_safe_tiles(block);
    if (block.safe_tiles == 0) return;
    pool.parallel_for(bands * elements_, [&](int64_t task, int worker) {
      const int64_t channel = task / elements_ * band;
      multiply(block, channel, task % elements_, channel, planes_.in(data.workspace, worker));
    });
    pool.parallel_for(block.tiles, [&](int64_t tile, int) {
      transform_output(data, block, tile, 0, conv_.group_outputs);
    });
  }

  void convolve_unsafe_tiles(const ConvData& data, int64_t group) const {
    const bool* const first = is_unsafe_.in(data.workspace) + group * tiles_;
    const bool* const last = first + tiles_;
    OutputPixel* const list = listed_.in(data.workspace);
    OutputPixel* end = list;
    for (const bool* at = first; (at = std::find(at, last, true)) != last; ++at) {
      const OutputTile tile = grid_[at - first];
      if (end - list + tile.rows * tile.columns > most_listed_) {
        direct_.run(data, group, {list, std::exchange(end, list)});
      }
      end = grid_.list_outputs(tile, end);
    }
    if (end != list) direct_.run(data, group, {list, end});
  }

  const Machine* machine_;
  const GemmKernel* kernel_;
  Convolution conv_;
  Schemes schemes_;
  int64_t elements_;
  TileGrid grid_;
  int64_t tiles_;
  int64_t padded_outputs_;
  int64_t column_floats_;  // of the packed weights of one element
  WorkspaceLayout workspace_;
  int64_t most_listed_;  // the pixels that are convolved directly at once
  SparseConvolution direct_;
  WeightCache::Packed weights_;
  WeightCache::Packed gains_;

  int64_t blocks_ = 0;  // for each group
  bool threads_share_blocks_ = false;
  int64_t input_stride_ = 0;
  int64_t product_stride_ = 0;
  int64_t input_element_stride_ = 0;
  int64_t product_element_stride_ = 0;
  Scratch<float> inputs_;
  Scratch<float> products_;
  Scratch<float*> row_tables_;
  int64_t plane_words_ = 0;
  Scratch<uint32_t> planes_;  // as in StagedInputs
  Scratch<bool> is_unsafe_;   // [group][tile]
  Scratch<OutputPixel> listed_;
};

std::vector<Schemes> schemes_for(const ConvShape& shape) {
  Window2d dense{shape.y, shape.x};
  dense.y.dilation = dense.x.dilation = 1;  // the grid of tiles sees to that
  std::vector<Schemes> schemes;
  for (const Size2d tile : winograd_tiles(dense))
    schemes.emplace_back(tile, Size2d{shape.y.kernel, shape.x.kernel});
  return schemes;
}

ConvAlgorithm winograd_algorithm(const Machine& machine, const GemmKernel& kernel,
                                 const ConvShape& shape, const Schemes& schemes) {
  const auto configure = [&machine, &kernel, schemes](const Convolution& conv,
                                                      const ConvWeights& weights,
                                                      WeightCache& cache) {
    const WinogradConvolution winograd(machine, kernel, conv, schemes, weights, cache);
    return ConvRoutine{[winograd](const ConvData& data) { winograd.run(data); },
                       winograd.workspace_bytes()};
  };
  const std::string name =
      winograd_name({schemes.y.tile, schemes.x.tile}, {schemes.y.kernel, schemes.x.kernel});
  return {ConvAlgorithm::Family::winograd, algorithm_name(kernel, name),
          cost_of(machine, kernel, shape, schemes), configure};
}

}  // namespace

void add_winograd(const Machine& machine, const ConvShape& shape, ConvAlgorithms& algorithms) {
  for (const Schemes& schemes : schemes_for(shape))
    algorithms.push_back(winograd_algorithm(machine, machine.float_gemm, shape, schemes));
}

/// F(4×4, 3×3) has a relative error of 4e-3 in float16, and larger tiles would pass 1e-2.
void add_f16_winograd(const Machine& machine, const ConvShape& shape, ConvAlgorithms& algorithms) {
  if (!shape.types.factors_fit_f16 || machine.f16_kernels == nullptr) return;
  if (!shape.has_trained_weights || shape.y.kernel != 3 || shape.x.kernel != 3) return;
  for (const Schemes& schemes : schemes_for(shape)) {
    if (schemes.y.tile > 4 || schemes.x.tile > 4) continue;
    algorithms.push_back(
        winograd_algorithm(machine, *machine.f16_kernels->product, shape, schemes));
  }
}

}  // namespace tilewise::cpu
