#include "cpu/gemm/blocked_gemm.h"
#include "cpu/gemm/direct_product.h"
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

/// A guess that the next block goes on as this one does.
std::span<const float> rows_after(const GemmBlock& block, int64_t depth) {
  const float* end = block.a[block.rows - 1] + depth;
  if (end - block.a[0] != block.rows * depth) return {};
  return {end, static_cast<size_t>(block.rows * depth)};
}

/// Packs all the matrices of b.
class Packing {
 public:
  Packing(const Machine& machine, const Request& request, const ProductRows& rows,
          GemmKernel kernel)
      : machine_(&machine),
        kernel_(kernel),
        rows_(rows),
        b_(request.input(1)),
        scale_(request.fusion.channel_scale) {}

  void operator()(const void* data, float* target) const {
    const auto matrix = [&](int64_t index) {
      TapMatrix source = rows_.matrix_of(b_, data, index);
      source.scale = scale_.empty() ? nullptr : scale_.data();
      return source;
    };
    (kernel_ == GemmKernel::split ? pack_split_panels : pack_panels)(*machine_, rows_.matrices(),
                                                                     matrix, target);
  }

 private:
  const Machine* machine_;
  GemmKernel kernel_;
  ProductRows rows_;
  TensorInfo b_;
  std::vector<float> scale_;
};

GemmShape gemm_shape_of(const Request& request, const ProductRows& rows, GemmKernel kernel) {
  return {.matrices = rows.matrices(),
          .rows = rows.rows(),
          .columns = request.output().shape.back(),
          .depth = request.input(0).shape.back(),
          .kernel = kernel};
}

Routine configure_product(const Machine& machine, GemmKernel kernel, const Request& request,
                          WeightCache& cache) {
  const ProductRows rows(request);
  const GemmShape shape = gemm_shape_of(request, rows, kernel);
  const bool is_split = kernel == GemmKernel::split;
  WorkspaceLayout workspace;
  const BlockedGemm gemm(machine, shape, activation_of(std::get<MatMul>(request.op).activation),
                         request.fusion.residual, workspace);

  const int64_t matrix_floats =
      is_split ? split_packed_size({.columns = shape.columns, .depth = shape.depth})
               : shape.depth * padded_columns(machine.kernels, shape.columns);
  const int64_t floats = checked_multiply(shape.matrices, matrix_floats);
  WeightCache::Packed packed;
  if (const std::optional<Tensor>& constant = request.inputs[1].constant) {
    packed = cache.get(*constant, request.fusion.channel_scale,
                       is_split ? "split matmul" : "matmul", floats, [&](float* target) {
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
      locate_rows(rows, call, block);
      block.b = panels + block.matrix * matrix_floats;
      if (is_split) block.ahead = rows_after(block, shape.depth);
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
  const auto offer_of = [&](const char* name, GemmKernel kernel) -> Offer {
    return {name, inputs, output, [&machine, kernel](const Request& placed, WeightCache& cache) {
              return configure_product(machine, kernel, placed, cache);
            }};
  };
  Offers offers{offer_of("gemm", GemmKernel::outer)};
  if (!request.has_trained_weights || machine.split_kernels() == nullptr) return offers;
  const ProductRows rows(request);
  offers[0].cost = gemm_cost(machine, gemm_shape_of(request, rows, GemmKernel::outer));
  offers.push_back(offer_of("split_gemm", GemmKernel::split));
  offers[1].cost = gemm_cost(machine, gemm_shape_of(request, rows, GemmKernel::split));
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
