#include "opencl/driver/bound_kernel.h"

#include <cstring>
#include <utility>

#include "opencl/driver/device_buffer.h"

namespace tilewise::opencl {

BoundKernel::BoundKernel(const CompiledProgram& program)
    : kernel_(create("make a kernel", api().clCreateKernel, program.handle.get(),
                     program.name.c_str())) {}

cl_kernel BoundKernel::bind(std::span<const std::byte> parameters, std::span<const Place> tensors) {
  if (parameters.size() != parameters_.size() ||
      std::memcmp(parameters.data(), parameters_.data(), parameters.size()) != 0) {
    parameters_.clear();
    pass(0, parameters.data(), parameters.size());
    parameters_.assign(parameters.begin(), parameters.end());
  }
  bindings_.resize(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto& [buffer, offset] = tensors[i];
    const uint64_t serial = DeviceBuffer::serial_of(buffer);
    const void* memory = buffer != nullptr ? buffer->handle() : nullptr;
    const Binding before = std::exchange(bindings_[i], {});
    if (before.serial != serial) pass(1 + 2 * i, &memory, sizeof(void*));
    if (before.offset != offset) pass(2 + 2 * i, &offset, sizeof offset);
    bindings_[i] = {serial, offset};
  }
  return kernel_.get();
}

void BoundKernel::pass(size_t index, const void* value, size_t size) {
  check(api().clSetKernelArg(kernel_.get(), static_cast<cl_uint>(index), size, value),
        "pass an argument to a kernel");
}

}  // namespace tilewise::opencl
