// The arguments of the microkernels for attention, under the rules of kernels.h.
#pragma once

#include <cstdint>

namespace tilewise::cpu {

/// Some keys of one head, and their values. There is at least one.
struct KeyBlock {
  int64_t count = 0;
  int64_t depth = 0;
  int64_t width = 0;
  const float* k = nullptr;
  int64_t k_stride = 0;
  const float* v = nullptr;
  int64_t v_stride = 0;
  float soft_cap = 0;
  const float* mask = nullptr;  ///< optional: added to the scores, and read in whole vectors
};

/// What the online softmax keeps of the keys so far. It begins with sums and a total of 0, and the
/// lowest finite float as the largest score.
struct SoftmaxState {
  float* largest = nullptr;
  float* total = nullptr;  ///< of e^(score - largest)
  float* sums = nullptr;   ///< of the values, weighted by those powers
};

/// The queries, the scores, the sums and a mask that is not shared are matrices with a column for
/// each query. Their rows are as wide as a panel of the GEMM kernel.
struct AttentionPanel {
  int64_t panel_width = 0;
  int64_t query_count = 0;
  const float* queries = nullptr;  ///< times the scale
  KeyBlock keys{};
  bool mask_is_shared = false;  ///< it has one number for each key
  /// With a window, query i sees key j only if j - i is within the two bounds.
  bool has_window = false;
  int32_t least_lead = 0;
  int32_t greatest_lead = 0;
  float* scores = nullptr;  ///< scratch
  SoftmaxState state{};
};

inline constexpr int64_t row_block_keys = 64;

/// One query, and up to `row_block_keys` keys.
struct AttentionRow {
  const float* query = nullptr;
  float scale = 1;
  KeyBlock keys{};
  SoftmaxState state{};
  /// Prefetched while the keys are read, and while the values are, by so many bytes for each
  /// vector.
  const void* v_ahead = nullptr;
  const void* k_ahead = nullptr;
  int64_t prefetch_step = 0;
};

/// A part of a mask of floats or bools, to become floats.
struct MaskRows {
  const void* mask = nullptr;
  bool is_bool = false;
  int64_t rows = 0;
  int64_t keys = 0;
  int64_t row_stride = 0;
  int64_t key_stride = 0;
  float* target = nullptr;
  int64_t target_stride = 0;
};

struct RotaryRow {
  int64_t pairs = 0;
  bool interleaved = false;
  bool has_angle_per_element = false;
  const float* input = nullptr;
  const float* cos = nullptr;
  const float* sin = nullptr;
  float* output = nullptr;
};

}  // namespace tilewise::cpu
