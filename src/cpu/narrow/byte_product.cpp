// A product whose input is first quantised to bytes: by blocks, or dynamically as a whole.
#include <algorithm>

#include "cpu/narrow/packed.h"
#include "ops/block_quantized.h"

namespace tilewise::cpu {
namespace {

class ByteProduct {
 public:
  ByteProduct(const Machine& machine, const NarrowKernels& kernels, const Request& request,
              WeightCache& cache)
      : kernels_(&kernels),
        product_(machine, request, cache, kernels.tile_rows,
                 ceil_div(most_block_rows, kernels.tile_rows)),
        is_dynamic_(std::get<BlockMatMul>(request.op).input == BlockMatMul::Input::dynamic),
        blocks_(ceil_div(product_.layout().groups, product_.layout().block_groups)),
        // A vector may be written past a row's end. That also spreads the rows over the cache.
        stride_(round_up(product_.depth(), deepest_byte_step) + deepest_byte_step),
        task_rows_(ceil_div(8192, product_.depth())),
        tasks_(ceil_div(product_.rows(), task_rows_)),
        bytes_(
            workspace_.add<int8_t>(checked_multiply(product_.rows() + widest_byte_tile, stride_))),
        factors_(workspace_.add<BlockFactor>(product_.rows() * blocks_)),
        extremes_(workspace_.add<float>(tasks_, 2)) {}

  int64_t workspace_bytes() const { return workspace_.bytes(); }

  void operator()(const Call& call) const {
    const int64_t depth = product_.depth();
    const Quantization whole = is_dynamic_ ? quantization_of(call) : Quantization{1, 128};
    const auto rows_from = [&](int64_t row) {
      return QuantizedRows{depth,
                           blocks_,
                           bytes_.in(call.workspace) + row * stride_,
                           stride_,
                           factors_.in(call.workspace) + row * blocks_,
                           whole.zero_point - 128};
    };
    product_.machine().pool.parallel_for(tasks_, [&](int64_t task, int /*worker*/) {
      for (int64_t row = task * task_rows_; row < end_of(task); ++row) {
        const float* input = call.input(0) + row * depth;
        is_dynamic_ ? kernels_->quantize_row(input, whole.scale, rows_from(row))
                    : kernels_->quantize_blocks(input, product_.layout().block_groups * group_rows,
                                                rows_from(row));
      }
    });
    product_.run(call, [&](const NarrowProduct& block, int64_t first_row, int /*worker*/) {
      kernels_->multiply_bytes(block, rows_from(first_row));
    });
  }

 private:
  static constexpr int64_t most_block_rows = 160;

  int64_t end_of(int64_t task) const { return std::min((task + 1) * task_rows_, product_.rows()); }

  Quantization quantization_of(const Call& call) const {
    const Machine& machine = product_.machine();
    const auto reduce = machine.kernels.reduce_run;
    float* lows = extremes_.in(call.workspace, 0);
    float* highs = extremes_.in(call.workspace, 1);
    machine.pool.parallel_for(tasks_, [&](int64_t task, int /*worker*/) {
      const float* values = call.input(0) + task * task_rows_ * product_.depth();
      const int64_t count = (end_of(task) - task * task_rows_) * product_.depth();
      lows[task] = reduce(ReduceFunction::min, values, count, 0);
      highs[task] = reduce(ReduceFunction::max, values, count, 0);
    });
    return dynamic_quantization(reduce(ReduceFunction::min, lows, tasks_, 0),
                                reduce(ReduceFunction::max, highs, tasks_, 0));
  }

  const NarrowKernels* kernels_;
  PackedProduct product_;
  bool is_dynamic_;
  int64_t blocks_;
  int64_t stride_;
  int64_t task_rows_;  // to quantise
  int64_t tasks_;
  WorkspaceLayout workspace_;
  Scratch<int8_t> bytes_;
  Scratch<BlockFactor> factors_;
  Scratch<float> extremes_;
};

}  // namespace

Routine configure_byte_product(const Machine& machine, const NarrowKernels& kernels,
                               const Request& request, WeightCache& cache) {
  ByteProduct product(machine, kernels, request, cache);
  const int64_t bytes = product.workspace_bytes();
  return {std::move(product), bytes};
}

}  // namespace tilewise::cpu
