// Tensors on their way between the host and an accelerator. A null accelerator means the host.
#pragma once

#include "backend/backend.h"

namespace tilewise {

bool is_on(const Tensor& tensor, const Accelerator* where);

/// Whether the bytes that the two span meet.
bool may_overlap(const Tensor& a, const Tensor& b);
/// Whether they do have a byte in common. That takes long for tensors that interleave.
bool share_memory(const Tensor& a, const Tensor& b);

/// Uninitialised.
Tensor allocate_on(const TensorInfo& info, const Accelerator* where);

/// The tensor itself if it is there, or else a copy with the same strides.
Tensor moved_to(const Tensor& tensor, const Accelerator* where);

/// The tensor itself, or a dense copy if moving it there would send gaps between its elements too.
Tensor compacted_for(const Tensor& tensor, const Accelerator* where);

/// Between tensors of any strides. The target is on the host or on the back end's accelerator.
void copy_tensor(const Backend& backend, const Tensor& from, const Tensor& to);

/// Runs a routine on tensors that are as it was configured for, and waits for it. The workspace
/// may have any alignment, if it has a cache line to spare.
void run_and_wait(const Routine& routine, const Accelerator* where, std::span<const Tensor> inputs,
                  const Tensor& output, const Tensor& workspace);

}  // namespace tilewise
