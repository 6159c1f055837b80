// The product of hidden states with the recurrent weights of one phase, whose gates lie side by
// side. With few sequences it is bound by the weights' way from the cache.
#pragma once

#include "cpu/gemm/panels.h"
#include "cpu/gemm/staged_product.h"

namespace tilewise::cpu {

class StateProduct {
 public:
  struct Outline {
    int64_t hidden;
    int64_t gates;
    /// The units of each gate that one call takes: all, or a multiple of the panel width that is
    /// no larger, if the hidden size is such a multiple too.
    int64_t task_units;
    int64_t most_rows;
  };

  StateProduct(const Machine& machine, const GemmKernel& kernel, const Outline& outline,
               WorkspaceLayout& workspace);

  int64_t columns() const { return outline_.gates * outline_.hidden; }
  /// Tells apart the ways of packing.
  std::string packing() const;
  int64_t packed_floats() const;
  /// `weights` has a column for each unit of each gate.
  void pack(const TapMatrix& weights, float* target) const;

  struct Rows {
    int64_t count;
    const float* const* states;
    float* const* sums;
  };
  /// For the units of a task. Calls should alternate `is_backwards`: if the weights are too many
  /// for the cache, those that the last call ended with are still there.
  void run(const float* packed, const Rows& rows, int64_t first_unit, bool is_backwards,
           StagedProduct::Task task) const;

 private:
  const Machine* machine_;
  const GemmKernel* kernel_;
  Outline outline_;
  int64_t column_floats_;
  std::optional<StagedProduct> staged_;
  bool has_strips_;
  // The columns go in pieces: the task's units of each gate, or else as many as a strip has.
  int64_t piece_width_;
  int64_t piece_spacing_;
};

}  // namespace tilewise::cpu
