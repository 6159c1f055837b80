// The launches of the three transforms, for Winograd convolution and for the public stages alike.
#pragma once

#include "opencl/conv/weights.h"
#include "winograd/schemes.h"

namespace tilewise::opencl {

using winograd::Schemes;

/// The channels that a convolution stores for each element of a tile: whole vectors.
inline int64_t in_vectors(int64_t channels) { return round_up(channels, gemm_column_step); }

inline int64_t all_tiles(const Convolution& conv, const Schemes& schemes) {
  return conv.images * ceil_div(conv.output_size.height, schemes.y.tile) *
         ceil_div(conv.output_size.width, schemes.x.tile);
}

/// The transformed elements of a run of tiles, with the channels innermost.
struct Transformed {
  Slot slot;
  int64_t first_tile;
  Loops tiles;
  int64_t element_stride;
  int64_t channels;
  int64_t stored_channels = channels;  ///< with the zeros that fill them up
  /// Only in a guarded convolution. Of inputs, a byte for each chunk of each tile says whether it
  /// is unsafe. Of products, a byte for each tile says whether it was convolved directly.
  Slot flags{};
};

abi::Tiles tiles_of(const Schemes& schemes, Size2d output, const Transformed& transformed);
abi::Guard guard_of(const Schemes& schemes);
/// For a kernel that has the input and output transforms of a square tile.
KernelSpec with_both_transforms(std::string kernel, const Schemes& schemes);

/// How the input transform shares out a tile's channels among teams of work-items.
struct Chunks {
  int64_t team_size;
  int64_t count;
  int64_t channels;
};

/// For a guarded convolution.
Chunks chunks_of(const Launches& launches, const Schemes& schemes, const Convolution& conv);

// Of a convolution of one part, these use only what concerns its input, or its output.

/// `gains` are those of backend/winograd_weights.h, if there are flags to write.
void add_input_transform(Launches& launches, const Schemes& schemes, const Convolution& conv,
                         const Transformed& to, const Slot& gains = {});
void add_output_transform(Launches& launches, const Schemes& schemes, const Transformed& from,
                          const Convolution& conv);

/// `target` describes [elements, C, K] with K innermost, and gets zeros beyond the weights' C and
/// K.
void add_filter_transform(Launches& launches, const Schemes& schemes, const TensorInfo& weights,
                          const TensorInfo& target, const Packing& slots);

}  // namespace tilewise::opencl
