// The right-hand matrices of products of floats, in the form that their GemmKernel reads.
#pragma once

#include "cpu/gemm/panels.h"

namespace tilewise::cpu {

/// The floats that each column takes up, with its padding and its share of a header.
int64_t packed_column_floats(const GemmKernel& kernel, int64_t taps, int64_t depth);

int64_t packed_floats(const GemmKernel& kernel, const TapMatrix& matrix);

/// For WeightCache::get(). A CPU's kernels for bfloat16 share their weights.
std::string packing_name(const GemmKernel& kernel, const TapMatrix& matrix);

/// Packs `count` matrices of one size, one after another.
void pack_matrices(const Machine& machine, const GemmKernel& kernel, int64_t count,
                   FunctionRef<TapMatrix(int64_t)> matrix, float* target);

}  // namespace tilewise::cpu
