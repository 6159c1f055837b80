#include "opencl/conv/winograd_transforms.h"

#include <bit>

#include "winograd/guard.h"

namespace tilewise::opencl {
namespace {

using Matrix = double[winograd::max_points][winograd::max_points];

/// As an initialiser of OpenCL C, with every bit.
std::string text_of(const Matrix& matrix, int rows, int columns) {
  std::string text = "{";
  for (int row = 0; row < rows; ++row) {
    text += "{";
    for (int column = 0; column < columns; ++column) {
      text += formatted("{:.9e}f,", static_cast<float>(matrix[row][column]));
    }
    text += "},";
  }
  return text + "}";
}

KernelSpec spec_for(std::string name, const Schemes& schemes) {
  return {std::move(name),
          {{"POINTS_Y", std::to_string(schemes.y.points())},
           {"POINTS_X", std::to_string(schemes.x.points())},
           {"TILE_Y", std::to_string(schemes.y.tile)},
           {"TILE_X", std::to_string(schemes.x.tile)}}};
}

KernelSpec input_spec(const Schemes& schemes, bool is_guarded) {
  const auto& [y, x] = schemes;
  KernelSpec spec = spec_for("winograd_input", schemes);
  spec.constants.insert(spec.constants.end(),
                        {{"MATRIX_Y", text_of(winograd::matrices(y).input, y.points(), y.points())},
                         {"MATRIX_X", text_of(winograd::matrices(x).input, x.points(), x.points())},
                         {"GUARDED", is_guarded ? "1" : "0"}});
  return spec;
}

Chunks chunks_for(int64_t channels, int64_t group_size) {
  const auto whole = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(channels)));
  const int64_t team = std::min(whole, group_size);
  // The chunks are even, since the guard would often find a window of zeros in a few channels.
  const int64_t count = ceil_div(channels, team);
  return {team, count, std::min(round_up(ceil_div(channels, count), 8), team)};
}

}  // namespace

abi::Tiles tiles_of(const Schemes& schemes, Size2d output, const Transformed& transformed) {
  return {.first = narrow(transformed.first_tile),
          .channels = divisor(transformed.channels),
          .across = divisor(ceil_div(output.width, schemes.x.tile)),
          .down = divisor(ceil_div(output.height, schemes.y.tile)),
          .stored = argument(transformed.tiles),
          .element_stride = narrow(transformed.element_stride)};
}

abi::Guard guard_of(const Schemes& schemes) {
  return {winograd::least_tile_energy, winograd::most_tile_energy,
          winograd::least_energy_share(schemes)};
}

KernelSpec with_both_transforms(std::string kernel, const Schemes& schemes) {
  const winograd::Scheme scheme = schemes.x;
  const winograd::Matrices matrices = winograd::matrices(scheme);
  KernelSpec spec = spec_for(std::move(kernel), schemes);
  spec.constants.insert(
      spec.constants.end(),
      {{"INPUT_MATRIX", text_of(matrices.input, scheme.points(), scheme.points())},
       {"OUTPUT_MATRIX", text_of(matrices.output, scheme.tile, scheme.points())}});
  return spec;
}

Chunks chunks_of(const Launches& launches, const Schemes& schemes, const Convolution& conv) {
  const KernelSpec spec = launches.for_types(input_spec(schemes, true), {conv.input});
  return chunks_for(in_vectors(conv.channels), launches.group_size(spec));
}

void add_input_transform(Launches& launches, const Schemes& schemes, const Convolution& conv,
                         const Transformed& to, const Slot& gains) {
  const Window& down = conv.parts[0].y.window;
  const Window& across = conv.parts[0].x.window;
  const KernelSpec spec =
      launches.for_types(input_spec(schemes, static_cast<bool>(to.flags)), {conv.input, to.slot});
  const Chunks chunks = chunks_for(to.stored_channels, launches.group_size(spec));
  const abi::WinogradInputParameters p{
      .tiles = tiles_of(schemes, conv.output_size, to),
      .teams = {narrow(chunks.team_size), false},
      .chunks = divisor(chunks.count),
      .chunk_channels = narrow(chunks.channels),
      .stored_channels = narrow(to.stored_channels),
      .pad = point(down.pad_before, across.pad_before),
      .size = point(down.input, across.input),
      .output_size = point(conv.output_size.height, conv.output_size.width),
      .input = conv.input_strides,
      .guard = guard_of(schemes)};
  launches.add(spec, p, {conv.input, to.slot, gains, to.flags},
               count_of(to.tiles) * chunks.count * chunks.team_size);
}

void add_output_transform(Launches& launches, const Schemes& schemes, const Transformed& from,
                          const Convolution& conv) {
  const auto& [y, x] = schemes;
  KernelSpec spec = spec_for("winograd_output", schemes);
  spec.constants.insert(spec.constants.end(),
                        {{"MATRIX_Y", text_of(winograd::matrices(y).output, y.tile, y.points())},
                         {"MATRIX_X", text_of(winograd::matrices(x).output, x.tile, x.points())}});
  const abi::WinogradOutputParameters p{
      .tiles = tiles_of(schemes, conv.output_size, from),
      .size = point(conv.output_size.height, conv.output_size.width),
      .output = conv.output_strides,
      .residual = conv.residual_strides,
      .epilogue = conv.epilogue(),
      .is_guarded = static_cast<bool>(from.flags)};
  launches.add_for_types(for_activation(spec, conv.activation), p,
                         {from.slot, conv.output, conv.residual, conv.bias, from.flags},
                         count_of(from.tiles) * from.channels);
}

void add_filter_transform(Launches& launches, const Schemes& schemes, const TensorInfo& weights,
                          const TensorInfo& target, const Packing& slots) {
  std::vector<float> matrices;
  for (const winograd::Scheme scheme : {schemes.y, schemes.x}) {
    const winograd::Matrices all = winograd::matrices(scheme);
    for (int row = 0; row < scheme.points(); ++row) {
      matrices.insert(matrices.end(), all.filter[row], all.filter[row] + scheme.kernel);
    }
  }
  const abi::WinogradFilterParameters p{.points = {schemes.y.points(), schemes.x.points()},
                                        .kernel_size = {schemes.y.kernel, schemes.x.kernel},
                                        .inputs = narrow(weights.shape[1]),
                                        .outputs = narrow(weights.shape[0]),
                                        .padded_inputs = narrow(target.shape[1]),
                                        .padded_outputs = divisor(target.shape[2]),
                                        .weights = image_strides(weights),
                                        .element_stride = narrow(target.strides[0]),
                                        .input_stride = narrow(target.strides[1]),
                                        .has_scale = static_cast<bool>(slots.scale)};
  launches.add_for_types({"winograd_filter"}, p,
                         {slots.source, slots.target, slots.scale, launches.table(matrices)},
                         target.shape[1] * target.shape[2]);
}

}  // namespace tilewise::opencl
