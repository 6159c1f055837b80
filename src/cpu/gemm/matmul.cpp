#include "cpu/gemm/blocked_gemm.h"
#include "cpu/gemm/direct_product.h"
#include "cpu/gemm/packed_matrices.h"
#include "cpu/gemm/product_rows.h"
#include "cpu/offers.h"

namespace tilewise::cpu {
namespace {

void locate_rows(const ProductRows& rows, const GemmTypes& types, const Call& call,
                 GemmBlock& block) {
  rows.for_each_run(block.matrix, block.first_row, block.rows, [&](const ProductRows::Run& run) {
    const auto list = [&](auto** table, auto* data, int tensor, DType type) {
      list_rows(table + run.row, run.count, advanced(data, run.offset(tensor, 0), type),
                run.strides[tensor], type);
    };
    list(block.a, call.input(0), ProductRows::a, types.a);
    list(block.c, call.output(), ProductRows::output, types.c);
    if (block.residual != nullptr)
      list(block.residual, call.input(call.inputs.size() - 1), ProductRows::residual, types.addend);
  });
}

/// Packs all the matrices of b.
class Packing {
 public:
  Packing(const Machine& machine, const Request& request, const ProductRows& rows,
          const GemmKernel& kernel)
      : machine_(&machine),
        kernel_(&kernel),
        rows_(rows),
        b_(request.input(1)),
        scale_(request.fusion.channel_scale) {}

  void operator()(const void* data, float* target) const {
    const auto matrix = [&](int64_t index) {
      TapMatrix source = rows_.matrix_of(b_, data, index);
      source.scale = scale_.empty() ? nullptr : scale_.data();
      source.type = b_.type;
      return source;
    };
    pack_matrices(*machine_, *kernel_, rows_.matrices(), matrix, target);
  }

 private:
  const Machine* machine_;
  const GemmKernel* kernel_;
  ProductRows rows_;
  TensorInfo b_;
  std::vector<float> scale_;
};

GemmShape gemm_shape_of(const Request& request, const ProductRows& rows, const GemmKernel& kernel) {
  return {.matrices = rows.matrices(),
          .rows = rows.rows(),
          .columns = request.output().shape.back(),
          .depth = request.input(0).shape.back(),
          .kernel = &kernel,
          .types = gemm_types_of(request)};
}

Routine configure_product(const Machine& machine, const GemmKernel& kernel, const Request& request,
                          WeightCache& cache) {
  const ProductRows rows(request);
  const GemmShape shape = gemm_shape_of(request, rows, kernel);
  WorkspaceLayout workspace;
  const BlockedGemm gemm(machine, shape, activation_of(std::get<MatMul>(request.op).activation),
                         request.fusion.residual, workspace);

  const TapMatrix outline{.columns = shape.columns, .depth = shape.depth};
  const int64_t matrix_floats = packed_floats(kernel, outline);
  const int64_t floats = checked_multiply(shape.matrices, matrix_floats);
  WeightCache::Packed packed;
  if (const std::optional<Tensor>& constant = request.inputs[1].constant) {
    const std::string format = std::string("matmul ").append(packing_name(kernel, outline));
    packed = cache.get(*constant, request.fusion.channel_scale, format, floats, [&](float* target) {
      Packing(machine, request, rows, kernel)(constant->raw_data(), target);
    });
  }
  // Behind a pointer, so that a routine with constant weights is small.
  const auto pack =
      packed ? nullptr : std::make_shared<const Packing>(machine, request, rows, kernel);
  const Scratch<float> packed_now = workspace.add<float>(packed ? 0 : floats);
  const bool has_bias = request.operand_count() > 2;

  const auto run = [=](const Call& call) {
    if (!packed) (*pack)(call.inputs[1], packed_now.in(call.workspace));
    const float* panels = packed ? packed.get() : packed_now.in(call.workspace);
    gemm.run(call.workspace, [&](GemmBlock& block) {
      locate_rows(rows, shape.types, call, block);
      block.b = panels + block.matrix * matrix_floats;
      if (is_staged(*shape.kernel)) block.ahead = rows_after(block, shape.depth, shape.types.a);
      block.bias = has_bias ? call.input(2) : nullptr;
    });
  };
  return {run, workspace.bytes()};
}

Offers gemm_offers(const Machine& machine, const Request& request) {
  const Layout output = Layout::innermost(request.output().rank() - 1);
  Layouts inputs{Layout::innermost(request.input(0).rank() - 1),
                 request.inputs[1].constant ? Layout::packed() : Layout{}};
  if (request.operand_count() > 2) inputs.push_back(Layout::dense());
  if (request.fusion.residual) inputs.push_back(output);
  const GemmKernels kernels =
      request.input(1).type == DType::f32
          ? float_gemm_kernels(machine, gemm_types_of(request), request.has_trained_weights)
          : half_gemm_kernels(machine);
  Offers offers;
  for (const GemmKernel* kernel : kernels) {
    const auto configure = [&machine, kernel](const Request& placed, WeightCache& cache) {
      return configure_product(machine, *kernel, placed, cache);
    };
    offers.push_back({algorithm_name(*kernel, "gemm"), inputs, output, configure});
    if (kernels.size() > 1)
      offers.back().cost =
          gemm_cost(machine, gemm_shape_of(request, ProductRows(request), *kernel));
  }
  return offers;
}

}  // namespace

Offers offers(const Machine& machine, const MatMul& /*op*/, const Request& request) {
  Offers offers = gemm_offers(machine, request);
  std::ranges::move(direct_product_offers(machine, request), std::back_inserter(offers));
  return offers;
}

Offers typed_offers(const Machine& machine, const MatMul& /*op*/, const Request& request) {
  return direct_product_offers(machine, request);
}

}  // namespace tilewise::cpu
