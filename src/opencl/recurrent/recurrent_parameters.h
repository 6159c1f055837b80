#ifndef TILEWISE_RECURRENT_PARAMETERS_H
#define TILEWISE_RECURRENT_PARAMETERS_H

#include "opencl/kernels/parameters.h"

// NOLINTBEGIN(modernize-use-using)
#ifdef __cplusplus
namespace tilewise::opencl::abi {
#endif

/// As Recurrent::Cell.
enum { cell_rnn, cell_gru, cell_gru_reset_after, cell_lstm, cell_coupled_lstm };

/// A turn is one phase of one time step. A work-group has `lanes` hidden units at a time, and its
/// other work-items share the depth of their sums.
typedef struct {
  int launch;
  int turns_per_launch;
  int time;
  int batch;
  int directions;
  int hidden;
  int lanes;
  int unit_groups;  ///< the work-groups among which a sequence's hidden units are divided
  int reverse;
  int has_extra;
  int has_lengths;
  int direction_stride;  ///< of the recurrence, whose gates and units are contiguous
  int depth_stride;
  float clip;
  Activation gate;
  Activation candidate;
  Activation output;
} RecurrentParameters;

#ifdef __cplusplus
}  // namespace tilewise::opencl::abi
#endif
// NOLINTEND(modernize-use-using)

#endif
