// Products of quantised matrices. MatMul and convolution differ only in where they find the rows.
//
// A block of rows is first copied into scratch, in the form that the kernels multiply. That one
// copy unfolds a convolution, changes signedness and widens. The kernels multiply the stored
// values, and the zero points are made up for afterwards:
//
//   Σ (a - za)(b - zb)  =  Σ ab  -  za Σ b  -  zb Σ (a - za)
#pragma once

#include "cpu/gemm/gemm_grid.h"
#include "cpu/gemm/panels.h"
#include "cpu/quantized/formats.h"
#include "cpu/quantized/kernel_choice.h"

namespace tilewise::cpu {

struct ProductShape {
  int64_t matrices = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  /// Whether each matrix has output channels of its own, as the groups of a convolution do.
  bool is_grouped = false;
};

inline int64_t words_for(const GemmKernel& kernel, int64_t depth) {
  return round_up(depth, kernel.depth_step) / word_values_of(kernel.format);
}

/// In cycles, for one core.
double integer_product_cost(const Machine& machine, const GemmKernel& kernel,
                            const ProductShape& shape);

class IntegerProduct {
 public:
  /// One of the matrices of b, given the address of the weights.
  using Weights = std::function<TapMatrix(const std::byte* weights, int64_t matrix)>;

  /// `part` tells apart the products that use one tensor of weights in different ways.
  IntegerProduct(const Machine& machine, const GemmKernel& offered, const ProductShape& shape,
                 const Request& request, const Unary& activation, Weights weights,
                 const std::string& part, WeightCache& cache);

  /// Some rows of one matrix, which the caller brings in and finds a place for.
  class Block {
   public:
    int64_t matrix;
    int64_t first_row;
    int64_t rows;
    std::byte** outputs;  ///< where each row begins

    /// Gives `count` rows their `length` values from `depth` on. Null stands for zero points.
    void stage(int64_t row, int64_t count, int64_t depth, int64_t length, const std::byte* source,
               int64_t source_stride) const;

    const IntegerProduct* product;
    int32_t* staged;
  };

  void run(const Call& call, FunctionRef<void(const Block&)> locate) const;

  int64_t workspace_bytes() const { return workspace_.bytes(); }

 private:
  /// A packed matrix is its panels, and then the sum of each column.
  int64_t matrix_words() const { return (words_ + 1) * width_; }
  void pack(const std::byte* weights, int32_t* target) const;
  void prepare_columns(const Call& call, const int32_t* packed) const;
  void find_row_offsets(const Block& block, int32_t* offsets) const;

  const Machine* machine_;
  ExactKernel choice_;
  const GemmKernel* kernel_ = choice_.kernel;
  ProductShape shape_;
  ChannelFormat channels_;
  Weights weights_;
  int64_t words_;
  int64_t row_words_;  // from one staged row to the next
  int64_t width_;      // the columns, in whole vectors
  // What makes stored bytes into those that the kernels multiply, and the zero points of those.
  uint8_t a_flip_;
  uint8_t b_flip_;
  int32_t a_zero_;
  int32_t b_zero_;
  std::shared_ptr<std::byte> zero_points_;  // a row of them, as they are stored
  bool weights_stay_cached_;
  GemmGrid grid_;
  WeightCache::Packed packed_;

  WorkspaceLayout workspace_;
  Scratch<int32_t> packed_now_;
  Scratch<int32_t> offsets_;
  Scratch<float> factors_;
  Scratch<int32_t> staged_;
  Scratch<int32_t> spare_;
  Scratch<int32_t> row_offsets_;
  Scratch<std::byte*> outputs_;
};

}  // namespace tilewise::cpu
