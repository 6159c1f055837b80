#include "opencl/conv/winograd_products.h"

#include "winograd/guard.h"

namespace tilewise::opencl {

TensorInfo transformed_filters(const Convolution& conv, const Schemes& schemes) {
  return dense({.shape = {schemes.elements(), round_up(conv.channels, gemm_depth_step),
                          round_up(conv.columns, gemm_column_step)}});
}

void add_products(Launches& launches, const Schemes& schemes, const GemmTile& tile,
                  const Convolution& conv, const WinogradWeights& weights,
                  const Transformed& inputs, const Transformed& products) {
  const std::vector<Slot> tensors{conv.input,   weights.plain, inputs.slot,   weights.filters,
                                  inputs.flags, products.slot, products.flags};
  const int64_t pass_depth = winograd::channels_per_pass(schemes);
  const auto spec_of = [&](const GemmTile& each) {
    KernelSpec spec{"winograd_products", each.spec({}).constants};
    spec.constants.emplace_back("HAS_PASSES", inputs.stored_channels > pass_depth ? "1" : "0");
    return launches.for_types(spec, tensors);
  };
  const GemmTile& chosen = runnable(launches.gpu(), tile, spec_of);
  const TensorInfo filters = transformed_filters(conv, schemes);
  const int64_t outputs = int64_t{schemes.y.tile} * schemes.x.tile;
  const int64_t splits = schemes.elements() / outputs;
  const abi::WinogradProductsParameters p{
      .direct = arguments_of(launches, conv, filters.shape[2], gemm_depth_step).conv,
      .tiles = tiles_of(schemes, conv.output_size, inputs),
      .tile = {schemes.y.tile, schemes.x.tile},
      .tile_outputs = divisor(outputs),
      .chunks = narrow(chunks_of(launches, schemes, conv).count),
      .channels = narrow(inputs.stored_channels),
      .filter_stride = narrow(filters.strides[0]),
      .column_tiles = divisor(ceil_div(conv.columns, chosen.columns)),
      .row_tiles = divisor(ceil_div(count_of(inputs.tiles), chosen.rows)),
      .pass_depth = narrow(pass_depth),
      .splits = narrow(splits),
      .split_depth = narrow(split_depth(conv, chosen, splits)),
      .input_access = chosen.reads_vectors(conv) ? abi::by_vector_of_window : abi::by_element};
  const int64_t groups = schemes.elements() * p.row_tiles.value * p.column_tiles.value;
  launches.add_groups(spec_of(chosen), p, tensors, groups, chosen.items());
}

}  // namespace tilewise::opencl
