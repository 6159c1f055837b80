#pragma once

#include <tilewise/device.h>

#include "backend/backend.h"
#include "core/fail.h"
#include "ops/describe.h"

namespace tilewise {

struct Kernel::State {
  std::shared_ptr<const Backend> backend;
  int64_t memory_limit;
  const Accelerator* where;  ///< null if the routine runs on the host
  Request request;           ///< with the strides that the routine was configured for
  std::string algorithm;
  Routine routine;

  int64_t workspace_size() const;
  Tensor new_workspace() const;
  void run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
           const Tensor& workspace) const;
  /// An input, or a copy of it, where the routine runs and with the strides of `info`.
  Tensor staged(const Tensor& input, const TensorInfo& info, size_t index) const;
};

/// Calls `body`, and puts the operator's name in front of its errors.
template <typename Body>
decltype(auto) on_behalf_of(const Operator& op, const Body& body) {
  return with_context([&] { return name_of(op); }, body);
}

}  // namespace tilewise
