#pragma once

#include <array>

#include "cpu/blocks.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

/// The elementwise engine: a MapFunction over float tensors of any strides, with broadcasting.
/// A block of a tensor whose rows are not contiguous goes through scratch memory.
class BroadcastMap {
 public:
  BroadcastMap(const Machine& machine, MapFunction function, const Unary& activation,
               std::span<const TensorInfo> inputs, const TensorInfo& output,
               WorkspaceLayout& workspace);

  void run(const std::array<const float*, 4>& inputs, float* output, std::byte* workspace) const;

 private:
  const Machine* machine_;
  MapFunction function_;
  Activation activation_;
  int input_count_;
  Blocks blocks_;
  /// Whether the rows are so short that each block is made dense, and mapped as one row.
  bool is_flattened_;
  /// For the output, and then for each input.
  std::array<std::optional<Scratch<float>>, 5> staging_;
};

}  // namespace tilewise::cpu
