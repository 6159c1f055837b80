// Weights are packed by kernels, on the device: once if they are constant, and else in every run.
#pragma once

#include "core/function_ref.h"
#include "opencl/conv/convolution.h"

namespace tilewise::opencl {

/// The GEMM's weights are filled up to multiples of these, which suit every tile.
inline constexpr int64_t gemm_depth_step = 32;
inline constexpr int64_t gemm_column_step = 4;
inline constexpr int64_t tensor_core_column_step = 16;

/// Whether there is room for that many packed weights. Unless they are constant, they share a
/// buffer with other scratch memory.
bool can_pack(const Gpu& gpu, const Convolution& conv, int64_t floats);

struct Packing {
  Slot source;
  Slot target;
  Slot scale;  ///< the request's factor for each output channel, if it has any
};

/// The `elements` that the launches of `pack` make of the request's weights. `format` must tell
/// apart all the ways of packing one tensor into that type.
Slot packed_weights(Launches& launches, const Request& request, WeightCache& cache,
                    const std::string& format, int64_t elements, DType type,
                    FunctionRef<void(Launches&, const Packing&)> pack);

struct GemmWeights {
  Slot slot;
  int64_t padded_columns;
};

/// As [batch][part][depth][column]. A matrix that the batch repeats is there once. Split
/// weights end with a row of factors for each part.
int64_t gemm_weight_elements(const Convolution& conv, Engine engine = Engine::portable);
/// It points the weight strides of the batches at the result.
GemmWeights pack_for_gemm(Launches& launches, const Request& request, WeightCache& cache,
                          Convolution& conv, Engine engine);

/// As [part][depth][group][column], in float32, with nothing to fill it up.
Slot pack_by_tap(Launches& launches, const Request& request, WeightCache& cache,
                 const Convolution& conv);

}  // namespace tilewise::opencl
