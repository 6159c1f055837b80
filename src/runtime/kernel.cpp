#include "runtime/kernel.h"

#include <algorithm>

#include "core/copy_elements.h"
#include "core/float_mode.h"
#include "core/memory.h"
#include "core/memory_limit.h"
#include "core/strides.h"
#include "ops/infer.h"
#include "runtime/run/transfer.h"

namespace tilewise {
namespace {

void expect_as_configured(const Tensor& tensor, const TensorInfo& info, const char* role,
                          size_t index) {
  require(tensor.type() == info.type && tensor.shape() == info.shape,
          "{} {} is {}, but the kernel was configured for {}", role, index, tensor.info(), info);
  require(tensor.info().quantization == info.quantization,
          "{} {} is not quantised as the kernel was configured", role, index);
}

bool is_usable_as(const Tensor& tensor, const TensorInfo& info) {
  return same_layout(tensor.info(), info) && is_aligned(tensor);
}

}  // namespace

Tensor Kernel::State::staged(const Tensor& input, const TensorInfo& info, size_t index) const {
  expect_as_configured(input, info, "input", index);
  if (is_usable_as(input, info)) return moved_to(input, where);
  require(has_distinct_elements(info),
          "input {} was configured as a broadcast view, so it must have the strides {}", index,
          info.strides);
  Tensor copy = allocate_on(info, where);
  copy_tensor(*backend, input, copy);
  return copy;
}

int64_t Kernel::State::workspace_size() const {
  const int64_t bytes = routine.workspace_bytes;
  return bytes > 0 ? bytes + cache_line : 0;  // the caller's may have any alignment
}

Tensor Kernel::State::new_workspace() const {
  return workspace_size() > 0 ? allocate_on({DType::u8, {workspace_size()}}, where) : Tensor();
}

void Kernel::State::run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
                        const Tensor& workspace) const {
  const FloatMode mode;
  const auto expected = std::count_if(request.inputs.begin(), request.inputs.end(),
                                      [](const Operand& input) { return !input.constant; });
  require(std::ssize(inputs) == expected,
          "run takes the inputs that are not constants, which are {}, not {}", expected,
          inputs.size());
  require(outputs.size() == 1, "it has 1 output, not {}", outputs.size());
  const Tensor& output = outputs[0];
  expect_as_configured(output, request.output(), "output", 0);
  expect_writable(output.info());
  require(output.is_on_host() || is_on(output, backend->accelerator()),
          "the output is on another device than {}", backend->info().name);

  std::vector<Tensor> operands;
  bool writes_directly = is_on(output, where) && is_usable_as(output, request.output());
  size_t next = 0;
  for (const Operand& operand : request.inputs) {
    operands.push_back(operand.constant ? *operand.constant
                                        : staged(inputs[next], operand.info, next));
    next += operand.constant ? 0 : 1;
    writes_directly = writes_directly && !may_overlap(operands.back(), output);
  }

  const Tensor result = writes_directly ? output : allocate_on(request.output(), where);
  run_and_wait(routine, where, operands, result, workspace);
  if (!writes_directly) copy_tensor(*backend, result, output);
}

const std::vector<TensorInfo>& Kernel::outputs() const { return state_->request.outputs; }

const std::string& Kernel::algorithm() const { return state_->algorithm; }

int64_t Kernel::workspace_size() const { return state_->workspace_size(); }

void Kernel::run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
                 const Tensor& workspace) const {
  const MemoryLimit limit(state_->memory_limit);
  on_behalf_of(state_->request.op, [&] {
    require(workspace.info().is_dense() && bytes_of(workspace.info()) >= workspace_size(),
            "the workspace is {}, but must be dense and hold {} bytes", workspace.info(),
            workspace_size());
    state_->run(inputs, outputs,
                is_on(workspace, state_->where) ? workspace : state_->new_workspace());
  });
}

void Kernel::run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) const {
  const MemoryLimit limit(state_->memory_limit);
  on_behalf_of(state_->request.op, [&] { state_->run(inputs, outputs, state_->new_workspace()); });
}

std::vector<Tensor> Kernel::run(const std::vector<Tensor>& inputs) const {
  const MemoryLimit limit(state_->memory_limit);
  return on_behalf_of(state_->request.op, [&] {
    std::vector<Tensor> results(outputs().begin(), outputs().end());
    state_->run(inputs, results, state_->new_workspace());
    return results;
  });
}

}  // namespace tilewise
