// The two products of tiled attention, on a GEMM kernel that stages its left operand:
//
//   scores[key][query] = K Qᵀ          sums[element][query] += Vᵀ powers[key][query]
//
// So a block of keys and values is staged once for all the panels of queries.
#pragma once

#include "cpu/machine.h"
#include "ops/attention.h"

namespace tilewise::cpu {

class StagedAttentionProducts {
 public:
  static constexpr int64_t block_keys = 224;

  /// The kernel's panels are chunk_side wide, as those of all staged kernels are.
  StagedAttentionProducts(const Machine& machine, const GemmKernel& kernel,
                          const AttentionShape& shape, WorkspaceLayout& workspace);

  /// Makes AttentionPanel::queries of a matrix with a column for each query.
  void pack_queries(const float* queries, float* packed) const;
  void stage(const KeyBlock& block, std::byte* workspace, int worker) const;
  /// As Kernels::attend_panel, for the first keys of the block that this worker staged last.
  void attend(const AttentionPanel& job, std::byte* workspace, int worker) const;

 private:
  /// Room for a matrix in the form that the kernel reads.
  struct Planes {
    Planes(const Machine& machine, int64_t rows, int64_t depth, WorkspaceLayout& workspace);
    StagedInputs inputs(int64_t rows, std::byte* workspace, int worker) const;

    int64_t plane_words;
    Scratch<uint32_t> words;
  };

  float* const* table_of(const float* first, int64_t count, int64_t stride, std::byte* workspace,
                         int worker) const;
  void multiply(Gemm gemm, const StagedInputs& a) const;

  const Kernels* kernels_;
  const GemmKernel* kernel_;
  int64_t depth_;
  Planes keys_;
  Planes values_;
  Scratch<float> transposed_values_;
  Scratch<float> packed_powers_;
  Scratch<float*> row_table_;
};

}  // namespace tilewise::cpu
