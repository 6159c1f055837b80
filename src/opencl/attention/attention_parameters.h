// What the host tells the kernels of attention, by the rules of parameters.h.
#ifndef TILEWISE_ATTENTION_PARAMETERS_H
#define TILEWISE_ATTENTION_PARAMETERS_H

#include "opencl/kernels/parameters.h"

// NOLINTBEGIN(modernize-use-using)
#ifdef __cplusplus
namespace tilewise::opencl::abi {
#endif

/// As Attention::Guard.
enum { guard_none, guard_masked_rows, guard_nan_rows };

/// The tensors of AttentionParameters::heads.
enum { at_query, at_key, at_value, at_output, at_mask };

enum {
  /// The work-items in a group of the tiled kernels.
  attention_group_size = 128,
  /// The keys that a team of one_query_attention.cl takes at once.
  keys_per_team = 4,
};

/// The last two axes of a tensor.
typedef struct {
  int row_stride;
  int column_stride;
  int columns;
  /// Each row is whole vectors, which are aligned if the first is. The kernel sets their size.
  int has_vectors;
} MatrixLayout;

typedef struct {
  Loops heads;
  int queries;
  int keys;
  MatrixLayout query;
  MatrixLayout key;
  MatrixLayout value;
  MatrixLayout output;
  MatrixLayout mask;
  int has_mask;
  Type mask_type;
  float replacing_mask;  ///< as in ops/attention.h
  int has_counts;
  Type count_type;
  int count_stride;
  Divisor heads_per_count;
  /// Query i sees the keys from i + window_begin up to i + window_end. Those are relative to the
  /// key count if window_follows_count.
  int has_window;
  int window_begin;
  int window_end;
  int window_follows_count;
  float scale;
  float soft_cap;
  int guard;
  Divisor column_tiles;
  Divisor query_tiles;
  Divisor splits;        ///< the work-groups that share the keys of a tile
  Divisor output_quads;  ///< in a row, the last of which may be ragged
  Divisor team;          ///< of one_query_attention.cl
} AttentionParameters;

typedef struct {
  Loops rows;  ///< the output, the input, the cosines and the sines
  Divisor columns;
  int column_strides[4];
  int size;
  int interleaved;
  int has_angle_per_element;
} RotaryParameters;

#ifdef __cplusplus
}  // namespace tilewise::opencl::abi
#endif
// NOLINTEND(modernize-use-using)

#endif
