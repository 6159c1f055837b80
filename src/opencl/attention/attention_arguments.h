// An Attention, as its kernels take it.
#pragma once

#include "backend/backend.h"
#include "opencl/attention/attention_parameters.h"

namespace tilewise::opencl {

/// Whether the kernels' loops and ints can describe it, whatever its strides.
bool can_describe_attention(const Request& request);

/// All but how the work is shared out. The kernel reads `input_vector` elements of q, k and v at
/// once.
abi::AttentionParameters attention_arguments(const Request& request, int64_t input_vector);

}  // namespace tilewise::opencl
