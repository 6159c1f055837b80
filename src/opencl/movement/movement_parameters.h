// What the host tells the kernels of data movement, by the rules of parameters.h.
#ifndef TILEWISE_MOVEMENT_PARAMETERS_H
#define TILEWISE_MOVEMENT_PARAMETERS_H

#include "opencl/kernels/parameters.h"

// NOLINTBEGIN(modernize-use-using)
#ifdef __cplusplus
namespace tilewise::opencl::abi {
#endif

enum { transpose_side = 32 };

typedef struct {
  Loops elements;  ///< the output, the input but for its indexed axis, and the indices
  Type element;
  Type index;
  int size;  ///< of that axis
  int stride;
} GatherParameters;

typedef struct {
  /// The updates; where their lines begin in the output, the indices and the order; and the
  /// position along the line.
  Loops updates;
  Type element;
  Type index;
  int function;  ///< binary_none to replace
  int size;      ///< of the output's axis
  int length;    ///< of a line
  int output_stride;
  int index_stride;
  int update_stride;
} ScatterParameters;

typedef struct {
  Loops elements;  ///< the target and the source
} CopyParameters;

typedef struct {
  Loops elements;  ///< the target and the source
  int from_zero;
  float multiplier;
  int to_zero;
  float lowest;
  float highest;
} RequantizeParameters;

typedef struct {
  Loops planes;  ///< the target and the source
  /// The target is contiguous along x, and the source along y.
  Point size;
  Divisor tiles_across;
  Divisor tiles_down;
  int target_row_stride;
  int source_column_stride;
} TransposeParameters;

typedef struct {
  Loops rows;  ///< the target, and each source
  int count;
  Divisor length;
  int starts[max_tensors];  ///< of each source within a row; past the last, the row's length
  int steps[max_tensors];   ///< along a row
} JoinParameters;

/// Positions count from the input's first element. A launch fills `count` of them from `first` on,
/// and leaves out `gap` of them at 0.
typedef struct {
  Divisor count;
  int first;
  int gap;
  int size;  ///< of the input
  int target_stride;
  int source_stride;
  /// Where the table has the source of position `size`, after those of the negative positions.
  /// It is -1 where the border is a constant, or there is none.
  int sources;
} PadAxis;

typedef struct {
  int count;
  int rank;
  PadAxis axes[max_inner_loops + 1];  ///< innermost first
} PadParameters;

#ifdef __cplusplus
}  // namespace tilewise::opencl::abi
#endif
// NOLINTEND(modernize-use-using)

#endif
