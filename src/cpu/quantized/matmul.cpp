#include "cpu/gemm/product_rows.h"
#include "cpu/offers.h"
#include "cpu/quantized/product.h"

namespace tilewise::cpu {
namespace {

ProductShape matmul_shape(const Request& request, const ProductRows& rows) {
  return {rows.matrices(), rows.rows(), request.output().shape.back(),
          request.input(0).shape.back()};
}

Routine configure_matmul(const Machine& machine, const GemmKernel& kernel, const Request& request,
                         WeightCache& cache) {
  const ProductRows rows(request);
  const ProductShape shape = matmul_shape(request, rows);
  const auto weights = [rows, b = request.input(1)](const std::byte* data, int64_t matrix) {
    return rows.matrix_of(b, data, matrix);
  };
  const IntegerProduct product(machine, kernel, shape, request,
                               std::get<Quantized<MatMul>>(request.op).op.activation, weights,
                               "matmul", cache);
  const auto run = [=, size = size_of(request.output().type)](const Call& call) {
    product.run(call, [&](const IntegerProduct::Block& block) {
      rows.for_each_run(block.matrix, block.first_row, block.rows, [&](const ProductRows::Run& r) {
        block.stage(r.row, r.count, 0, shape.depth, call.inputs[0] + r.start[ProductRows::a],
                    r.strides[ProductRows::a]);
        for (int64_t i = 0; i < r.count; ++i)
          block.outputs[r.row + i] = call.outputs[0] + r.offset(ProductRows::output, i) * size;
      });
    });
  };
  return {run, product.workspace_bytes()};
}

}  // namespace

Offers typed_offers(const Machine& machine, const Quantized<MatMul>& /*op*/,
                    const Request& request) {
  if (request.input(0).elements() == 0) return {};
  const ProductShape shape = matmul_shape(request, ProductRows(request));
  Offers offers;
  for (const GemmKernel* kernel : integer_gemm_kernels(machine, request)) {
    offers.push_back({kernel->name,
                      product_layouts(request, Layout::innermost(request.input(0).rank() - 1)),
                      Layout::innermost(request.output().rank() - 1),
                      std::bind_front(configure_matmul, std::cref(machine), std::cref(*kernel)),
                      integer_product_cost(machine, *kernel, shape)});
  }
  return offers;
}

}  // namespace tilewise::cpu
