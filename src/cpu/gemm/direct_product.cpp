#include "cpu/gemm/direct_product.h"

#include "core/float_mode.h"
#include "core/loop_nest.h"
#include "core/strides.h"

namespace tilewise::cpu {
namespace {

/// The sides up to which a matrix is too small for a vector.
constexpr int64_t tiny_side = 4;

/// Such as a list of points times a rotation. The vectors then lie across the rows of a.
bool is_tall_and_thin(const Request& request) {
  const Dims& a = request.input(0).shape;
  return a[a.size() - 2] >= 64 && a.back() <= tiny_side &&
         request.output().shape.back() <= tiny_side;
}

Routine configure_direct(const Machine& machine, const Request& request) {
  const int rank = request.output().rank();
  const auto stacked = [&](const TensorInfo& matrices) {
    Dims shape = request.output().shape;
    std::copy(matrices.shape.end() - 2, matrices.shape.end(), shape.end() - 2);
    return broadcast_to(matrices, shape);
  };
  // The output, and the left and right operands. Transposing all three swaps the operands.
  std::array tensors{request.output(), stacked(request.input(0)), stacked(request.input(1))};
  const bool is_transposed = is_tall_and_thin(request);
  if (is_transposed) {
    Dims order = all_axes(rank);
    std::swap(order[rank - 2], order[rank - 1]);
    tensors = {transposed(tensors[0], order), transposed(tensors[2], order),
               transposed(tensors[1], order)};
  }
  Dims batch = tensors[0].shape;
  const int64_t rows = std::exchange(batch[rank - 2], 1);
  const int64_t columns = std::exchange(batch[rank - 1], 1);
  const int64_t depth = tensors[1].shape.back();
  LoopNest outer(batch, {tensors[0].strides, tensors[1].strides, tensors[2].strides});
  const Loop stack = outer.take_innermost();

  // A task has some columns of some rows, or else several whole matrices.
  constexpr int64_t task_products = 1 << 16;
  const int64_t width = even_part(columns, 1024);
  const int64_t height = std::min(rows, ceil_div(task_products, width * depth));
  const int64_t thickness = ceil_div(task_products, width * depth * height);
  const Dims grid{outer.count(), ceil_div(stack.size, thickness), ceil_div(columns, width),
                  ceil_div(rows, height)};
  const auto multiply = machine.typed_kernels.product(tensors[0].type);
  return {[=, &machine, size = size_of(tensors[0].type)](const Call& call) {
    machine.pool.parallel_for(product(grid, 0, 4), [&](int64_t task, int /*worker*/) {
      const int64_t row = task % grid[3] * height;
      const int64_t column = task / grid[3] % grid[2] * width;
      const int64_t matrix = task / grid[3] / grid[2] % grid[1] * thickness;
      const Offsets start = outer.offsets(task / grid[3] / grid[2] / grid[1]);
      const auto from = [&]<typename Data>(MatrixStack<Data>& part, int tensor, auto* data,
                                           int64_t y, int64_t x) {
        part = {nullptr, stack.strides[tensor], tensors[tensor].strides[rank - 2],
                tensors[tensor].strides[rank - 1]};
        part.data = data + (start[tensor] + matrix * part.matrix_stride + y * part.row_stride +
                            x * part.column_stride) *
                               size;
      };
      DirectProduct job{std::min(thickness, stack.size - matrix), std::min(height, rows - row),
                        std::min(width, columns - column), depth};
      from(job.c, 0, call.outputs[0], row, column);
      from(job.a, 1, call.inputs[is_transposed ? 1 : 0], row, 0);
      from(job.b, 2, call.inputs[is_transposed ? 0 : 1], 0, column);
      const FloatMode mode(tensors[0].type == DType::f32 ? Denormals::flush : Denormals::keep);
      multiply(job);
    });
  }};
}

}  // namespace

Offers direct_product_offers(const Machine& machine, const Request& request) {
  const TensorInfo& a = request.input(0);
  const TensorInfo& b = request.input(1);
  const int last = request.output().rank() - 1;
  if (request.inputs.size() > 2 || !request.fusion.empty() ||
      !request.has_inputs_of({request.output().type}) ||
      std::get<MatMul>(request.op).activation != Unary{} ||
      machine.typed_kernels.product(a.type) == nullptr) {
    return {};
  }
  const int64_t rows = a.elements() / a.shape.back() /
                       std::max<int64_t>(b.elements() / b.shape.back() / a.shape.back(), 1);
  const bool packing_pays = request.inputs[1].constant || rows > 2;

  Offer offer{
      .algorithm = "direct",
      .configure = [&machine](const Request& placed,
                              WeightCache& /*cache*/) { return configure_direct(machine, placed); },
      .cost = is_tall_and_thin(request) || !packing_pays ? -1 : HUGE_VAL};
  const Layout b_columns = Layout::innermost(b.rank() - 2);
  if (is_tall_and_thin(request)) {
    offer.inputs = {Layout::innermost(a.rank() - 2)};
    offer.output = Layout::innermost(last - 1);
  } else if (a.shape.back() > tiny_side && (b.shape.back() < 8 || b_columns.accepts(b))) {
    offer.inputs = {Layout::innermost(a.rank() - 1), b_columns};
  } else if (b.shape.back() >= 8) {
    offer.inputs = {{}, Layout::innermost(b.rank() - 1)};
    offer.output = Layout::innermost(last);
  }
  if (a.type != DType::f32) offer.cost = 0;
  // The error of a float sum grows with its terms, though slowly in a dot product.
  const int64_t deepest = offer.input(1) == b_columns ? 1 << 14 : 1 << 11;
  if (a.type == DType::f32 && a.shape.back() > deepest) return {};
  return {offer};
}

}  // namespace tilewise::cpu
