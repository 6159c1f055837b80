// The three Winograd transforms as operators of their own.
#include "cpu/conv/winograd_tiles.h"
#include "cpu/offers.h"

namespace tilewise::cpu {
namespace {

Routine configure_input(const Machine& machine, const Request& request) {
  const auto& op = std::get<WinogradInputTransform>(request.op);
  const Window2d window = window_of(op, request.input(0).shape);
  const TileGrid grid({op.tile, op.kernel}, window.y, window.x);
  const ImageStrides input(request.input(0).strides);
  const TensorInfo output = request.output();
  const int64_t tiles = grid.tiles_per_image();
  return {[=, &machine](const Call& call) {
    machine.pool.parallel_for(output.shape[0] * tiles, [&](int64_t tile, int /*worker*/) {
      const int64_t offset = tile / tiles * output.strides[0] + tile % tiles * output.strides[2];
      WinogradInputTile job{.channels = output.shape[3],
                            .output = call.output() + offset,
                            .element_stride = output.strides[1]};
      grid.place(grid[tile], call.input(0), input, job);
      machine.kernels.winograd_input(job);
    });
  }};
}

Routine configure_filter(const Machine& machine, const Request& request) {
  const TensorInfo& weights = request.input(0);
  const Size2d kernel{weights.shape[2], weights.shape[3]};
  const FilterTransform transform(machine.kernels,
                                  {std::get<WinogradFilterTransform>(request.op).tile, kernel});
  const int64_t inputs = weights.shape[1];
  const int64_t outputs = weights.shape[0];
  const int64_t input_stride = weights.strides[1];
  const TapMatrix one_input{.columns = outputs,
                            .depth = 1,
                            .taps = kernel,
                            .column_stride = weights.strides[0],
                            .tap_strides = {weights.strides[2], weights.strides[3]}};
  const Dims out = request.output().strides;
  WorkspaceLayout workspace;
  const auto scratch = workspace.add<float>(transform.scratch_size(outputs), machine.threads());
  const auto run = [=, &machine](const Call& call) {
    machine.pool.parallel_for(inputs, [&](int64_t channel, int worker) {
      TapMatrix matrix = one_input;
      matrix.data = call.inputs[0] + channel * input_stride * 4;
      transform.run(matrix, 0, outputs, outputs, call.output() + channel * out[1], out[0],
                    scratch.in(call.workspace, worker));
    });
  };
  return {run, workspace.bytes()};
}

Routine configure_output(const Machine& machine, const Request& request) {
  const auto& op = std::get<WinogradOutputTransform>(request.op);
  const TileGrid grid({op.tile, op.kernel}, {.output = op.output.height},
                      {.output = op.output.width});
  const TensorInfo products = request.input(0);
  const ImageStrides output(request.output().strides);
  const int64_t tiles = grid.tiles_per_image();
  return {[=, &machine](const Call& call) {
    machine.pool.parallel_for(products.shape[0] * tiles, [&](int64_t tile, int /*worker*/) {
      const int64_t offset =
          tile / tiles * products.strides[0] + tile % tiles * products.strides[2];
      WinogradOutputTile job{.products = call.input(0) + offset,
                             .element_stride = products.strides[1],
                             .channels = products.shape[3],
                             .bias = call.inputs.size() > 1 ? call.input(1) : nullptr};
      grid.place(grid[tile], call.output(), output, nullptr, {}, job);
      machine.kernels.winograd_output(job);
    });
  }};
}

}  // namespace

Offers offers(const Machine& machine, const WinogradInputTransform& /*op*/,
              const Request& /*request*/) {
  return sole_offer(machine, "transform", {Layout::channels_last()}, Layout::innermost(3),
                    configure_input);
}

Offers offers(const Machine& machine, const WinogradFilterTransform& /*op*/,
              const Request& /*request*/) {
  return sole_offer(machine, "transform", {}, Layout::innermost(2), configure_filter);
}

Offers offers(const Machine& machine, const WinogradOutputTransform& /*op*/,
              const Request& /*request*/) {
  return sole_offer(machine, "transform", {Layout::innermost(3), Layout::dense()},
                    Layout::channels_last(), configure_output);
}

}  // namespace tilewise::cpu
