// What the host tells the kernels that sort and select, by the rules of parameters.h.
#ifndef TILEWISE_RANKING_PARAMETERS_H
#define TILEWISE_RANKING_PARAMETERS_H

#include "opencl/kernels/parameters.h"

// NOLINTBEGIN(modernize-use-using)
#ifdef __cplusplus
namespace tilewise::opencl::abi {
#endif

enum { merged_runs = 8 };

/// The sorted runs of one row, end to end. The last may be shorter.
typedef struct {
  Divisor entries;
  Divisor run_length;
} SortedRuns;

/// Where a pass of the sort writes: keys and indices to scratch, or else indices to the output.
typedef struct {
  Loops rows;  ///< the input and the output
  SortedRuns runs;
  int is_output;
  int output_stride;
} SortTarget;

typedef struct {
  SortTarget target;
  Type element;
  Ranking ranking;
  int wrap;    ///< is added to a negative key
  int length;  ///< of a row
  int stride;
  Divisor blocks;  ///< in a row
  int block_bits;  ///< the logarithm of a block's length
  int slots;       ///< the elements that a work-group sorts, in one or more blocks
} SortBlocksParameters;

typedef struct {
  SortTarget target;
  SortedRuns source;
} MergeRunsParameters;

enum { screening_shares = 32 };

/// A row is one class of one image. A launch takes its candidates from `begin` to `end`.
typedef struct {
  Loops rows;  ///< the output, the boxes, the scores and their order
  Type box;
  Type score;
  int box_stride;
  int corner_stride;
  int score_stride;
  int output_stride;
  int candidates;
  int most;
  int begin;
  int end;
  Divisor round_length;
  float overlap;
  int has_lowest_score;
  float lowest_score;
} SuppressionParameters;

typedef struct {
  Loops elements;  ///< in row-major order
  Type element;
  int span;  ///< the elements that a work-group takes
} NonZeroSpans;

typedef struct {
  NonZeroSpans spans;
  int holds_counts;  ///< whether the input is the counts of an earlier launch, to be added up
} CountNonZeroParameters;

typedef struct {
  NonZeroSpans spans;
  int rank;
  Divisor shape[max_inner_loops + 1];
  int count;
  int axis_stride;  ///< of the output
  int place_stride;
} ListNonZeroParameters;

#ifdef __cplusplus
}  // namespace tilewise::opencl::abi
#endif
// NOLINTEND(modernize-use-using)

#endif
