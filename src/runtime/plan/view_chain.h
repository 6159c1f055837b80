// A chain of Reshapes and Transposes may be a view as a whole where its first Reshape is none.
// PyTorch's attention merges the batch with the heads in this way, and parts them again.
#pragma once

#include <tilewise/operators.h>

#include <optional>
#include <vector>

namespace tilewise {

/// The row-major order of a tensor's elements after some Reshapes and Transposes. A Reshape leaves
/// that order as it is.
class ViewChain {
 public:
  /// The shape has no empty axis.
  explicit ViewChain(const Dims& shape);

  /// Of the elements so far, in that shape. False, after which the chain is of no use, if it would
  /// cut through an axis unevenly.
  bool transpose(const Dims& shape, const Dims& order);

  struct Equivalent {
    Reshape split;  ///< it merges no axes, and so is a view of any strides
    Transpose transpose;
  };
  /// What puts the first tensor's elements in the same order. Nothing, if it takes too many axes.
  std::optional<Equivalent> equivalent() const;

 private:
  /// A factor of one of the first tensor's axes.
  struct Factor {
    int64_t size;
    int64_t stride;  ///< as if that tensor were row-major
  };

  std::vector<Factor> factors_;  // outermost first
};

}  // namespace tilewise
