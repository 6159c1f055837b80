#include "cpu/attention/staged_products.h"

#include <algorithm>

#include "cpu/gemm/packed_matrices.h"
#include "cpu/gemm/staged_product.h"

namespace tilewise::cpu {

StagedAttentionProducts::Planes::Planes(const Machine& machine, int64_t rows, int64_t depth,
                                        WorkspaceLayout& workspace)
    : plane_words(staged_plane_words(rows)),
      words(workspace.add<uint32_t>(staged_words(ceil_div(depth, chunk_side), plane_words),
                                    machine.threads())) {}

StagedInputs StagedAttentionProducts::Planes::inputs(int64_t rows, std::byte* workspace,
                                                     int worker) const {
  return {.count = rows, .planes = words.in(workspace, worker), .plane_words = plane_words};
}

StagedAttentionProducts::StagedAttentionProducts(const Machine& machine, const GemmKernel& kernel,
                                                 const AttentionShape& shape,
                                                 WorkspaceLayout& workspace)
    : kernels_(&machine.kernels),
      kernel_(&kernel),
      depth_(shape.depth),
      keys_(machine, block_keys, shape.depth, workspace),
      values_(machine, shape.width, block_keys, workspace),
      transposed_values_(workspace.add<float>(shape.width * block_keys, machine.threads())),
      packed_powers_(workspace.add<float>(
          packed_column_floats(kernel, 1, block_keys) * kernel.panel_width, machine.threads())),
      row_table_(workspace.add<float*>(std::max(block_keys, shape.width), machine.threads())) {}

void StagedAttentionProducts::pack_queries(const float* queries, float* packed) const {
  kernel_->floats.pack(queries, 1, depth_, packed);
}

float* const* StagedAttentionProducts::table_of(const float* first, int64_t count, int64_t stride,
                                                std::byte* workspace, int worker) const {
  float** table = row_table_.in(workspace, worker);
  for (int64_t row = 0; row < count; ++row) table[row] = const_cast<float*>(first) + row * stride;
  return table;
}

void StagedAttentionProducts::stage(const KeyBlock& block, std::byte* workspace, int worker) const {
  const StagedInputs keys = keys_.inputs(block.count, workspace, worker);
  kernel_->floats.stage({.depth = block.depth,
                         .a = table_of(block.k, block.count, block.k_stride, workspace, worker),
                         .staged = &keys});

  float* transposed = transposed_values_.in(workspace, worker);
  kernels_->copy_matrix({.rows = block.width,
                         .columns = block.count,
                         .source = block.v,
                         .source_row_stride = 1,
                         .source_column_stride = block.v_stride,
                         .target = transposed,
                         .target_row_stride = block_keys});
  const StagedInputs values = values_.inputs(block.width, workspace, worker);
  kernel_->floats.stage({.depth = block.count,
                         .a = table_of(transposed, block.width, block_keys, workspace, worker),
                         .staged = &values});
}

void StagedAttentionProducts::multiply(Gemm gemm, const StagedInputs& a) const {
  gemm.rows = a.count;
  gemm.columns = kernel_->panel_width;
  gemm.b_rows = round_up(gemm.depth, kernel_->depth_step);
  gemm.staged = &a;
  kernel_->floats.multiply(gemm);
}

void StagedAttentionProducts::attend(const AttentionPanel& job, std::byte* workspace,
                                     int worker) const {
  const KeyBlock& keys = job.keys;
  const int64_t width = job.panel_width;
  multiply({.depth = keys.depth,
            .b = job.queries,
            .c = table_of(job.scores, keys.count, width, workspace, worker)},
           keys_.inputs(keys.count, workspace, worker));

  float factors[chunk_side];
  kernels_->update_softmax(job, factors);
  kernels_->map({.function = MapFunction::multiply,
                 .rows = keys.width,
                 .columns = job.query_count,
                 .operands = {{job.state.sums, width}, {factors, 0}},
                 .output = job.state.sums,
                 .output_stride = width});

  float* powers = packed_powers_.in(workspace, worker);
  kernel_->floats.pack(job.scores, 1, keys.count, powers);
  float* const* sums = table_of(job.state.sums, keys.width, width, workspace, worker);
  multiply({.depth = keys.count, .b = powers, .c = sums, .addend = sums},
           values_.inputs(keys.width, workspace, worker));
}

}  // namespace tilewise::cpu
