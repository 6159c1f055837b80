// The rows of a MatMul's output, sorted by the matrix of b that they meet: all that share one make
// a single tall product.
#pragma once

#include "backend/backend.h"
#include "core/loop_nest.h"
#include "cpu/gemm/panels.h"

namespace tilewise::cpu {

class ProductRows {
 public:
  /// The tensors that offsets are given for.
  enum : uint8_t { output, a, residual };

  explicit ProductRows(const Request& request);

  int64_t matrices() const { return matrices_.count(); }
  int64_t rows() const { return outer_.count() * inner_.size; }
  /// One of those matrices, which count in row-major order, given b and its address.
  TapMatrix matrix_of(const TensorInfo& right, const void* data, int64_t matrix) const;

  /// Rows that are evenly spaced.
  struct Run {
    int64_t row;  ///< counted from the first that was asked for
    int64_t count;
    Offsets start;
    Offsets strides;

    int64_t offset(int tensor, int64_t index) const {
      return start[tensor] + index * strides[tensor];
    }
  };
  void for_each_run(int64_t matrix, int64_t first_row, int64_t rows,
                    FunctionRef<void(const Run&)> visit) const;

 private:
  static constexpr int b = 3;

  LoopNest matrices_;
  LoopNest outer_;
  Loop inner_;
};

}  // namespace tilewise::cpu
