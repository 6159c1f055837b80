#include "cpu/gemm/blocked_gemm.h"
#include "cpu/gemm/product_rows.h"
#include "cpu/offers.h"

namespace tilewise::cpu {
namespace {

void locate_rows(const ProductRows& rows, const Call& call, GemmBlock& block) {
  rows.for_each_run(block.matrix, block.first_row, block.rows, [&](const ProductRows::Run& run) {
    for (int64_t i = 0; i < run.count; ++i) {
      block.a[run.row + i] = call.input(0) + run.offset(ProductRows::a, i);
      block.c[run.row + i] = call.output() + run.offset(ProductRows::output, i);
      if (block.residual == nullptr) continue;
      block.residual[run.row + i] =
          call.input(call.inputs.size() - 1) + run.offset(ProductRows::residual, i);
    }
  });
}

Routine configure_product(const Machine& machine, const Request& request, WeightCache& cache) {
  const ProductRows rows(request);
  const GemmShape shape{.matrices = rows.matrices(),
                        .rows = rows.rows(),
                        .columns = request.output().shape.back(),
                        .depth = request.input(0).shape.back()};
  WorkspaceLayout workspace;
  const BlockedGemm gemm(machine, shape, activation_of(std::get<MatMul>(request.op).activation),
                         request.fusion.residual, workspace);

  const int64_t matrix_floats = shape.depth * padded_columns(machine.kernels, shape.columns);
  const int64_t floats = checked_multiply(shape.matrices, matrix_floats);
  const auto pack = [&machine, rows, b = request.input(1), scale = request.fusion.channel_scale](
                        const void* data, float* target) {
    const auto matrix = [&](int64_t index) {
      TapMatrix source = rows.matrix_of(b, data, index);
      source.scale = scale.empty() ? nullptr : scale.data();
      return source;
    };
    pack_panels(machine, rows.matrices(), matrix, target);
  };
  WeightCache::Packed packed;
  if (const std::optional<Tensor>& constant = request.inputs[1].constant) {
    packed = cache.get(*constant, request.fusion.channel_scale, "matmul", floats,
                       [&](float* target) { pack(constant->raw_data(), target); });
  }
  const Scratch<float> packed_now = workspace.add<float>(packed ? 0 : floats);
  const bool has_bias = request.operand_count() > 2;

  const auto run = [=](const Call& call) {
    if (!packed) pack(call.inputs[1], packed_now.in(call.workspace));
    const float* panels = packed ? packed.get() : packed_now.in(call.workspace);
    gemm.run(call.workspace, [&](GemmBlock& block) {
      locate_rows(rows, call, block);
      block.b = panels + block.matrix * matrix_floats;
      block.bias = has_bias ? call.input(2) : nullptr;
    });
  };
  return {run, workspace.bytes()};
}

}  // namespace

Offers offers(const Machine& machine, const MatMul& /*op*/, const Request& request) {
  const Layout output = Layout::innermost(request.output().rank() - 1);
  Layouts inputs{Layout::innermost(request.input(0).rank() - 1),
                 request.inputs[1].constant ? Layout::packed() : Layout{}};
  if (request.operand_count() > 2) inputs.push_back(Layout::dense());
  if (request.fusion.residual) inputs.push_back(output);
  return {{"gemm", inputs, output, std::bind_front(configure_product, std::cref(machine))}};
}

}  // namespace tilewise::cpu
