#include "opencl/driver/bound_kernel.h"

#include "opencl/driver/context.h"

namespace tilewise::opencl {

BoundKernel::BoundKernel(const CompiledProgram& program, std::span<const std::byte> parameters,
                         int64_t groups, int64_t group_size)
    : kernel_(create("make a kernel", api().clCreateKernel, program.handle.get(),
                     program.name.c_str())),
      groups_(groups),
      group_size_(group_size) {
  pass(0, parameters.data(), parameters.size());
}

void BoundKernel::launch(Queue& queue, std::span<const Place> tensors) {
  const std::lock_guard lock(mutex_);
  bindings_.resize(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto& [buffer, offset] = tensors[i];
    const Binding binding{buffer != nullptr ? Context::serial_of(*buffer) : 0, offset};
    if (bindings_[i] == binding) continue;
    bindings_[i].reset();
    const void* memory = buffer != nullptr ? buffer->handle() : nullptr;
    pass(1 + 2 * i, &memory, sizeof(void*));
    pass(2 + 2 * i, &offset, sizeof offset);
    bindings_[i] = binding;
  }
  queue.launch(kernel_.get(), groups_, group_size_);
}

void BoundKernel::pass(size_t index, const void* value, size_t size) {
  check(api().clSetKernelArg(kernel_.get(), static_cast<cl_uint>(index), size, value),
        "pass an argument to a kernel");
}

}  // namespace tilewise::opencl
