#pragma once

#include "cpu/blocks.h"
#include "cpu/machine.h"
#include "ops/movement.h"

namespace tilewise::cpu {

/// The one copy between two layouts of a shape, which is not empty. It requantises if they differ
/// in that. A source with strides of 0 makes it a fill.
class StridedCopy {
 public:
  StridedCopy(const Machine& machine, const TensorInfo& from, const TensorInfo& to);

  void run(const std::byte* source, std::byte* target) const;

 private:
  void requantize(const MatrixCopy& copied, const Requantization& change) const;

  const Machine* machine_;
  DType type_;
  std::optional<Requantization> requantization_;
  Blocks blocks_;
};

}  // namespace tilewise::cpu
