#pragma once

#include <functional>
#include <map>
#include <utility>

#include "opencl/driver/api.h"

namespace tilewise::test {

/// Stands between the library and the driver for as long as it lives. It is for one thread.
class DriverSpy {
 public:
  DriverSpy() : real_(opencl::api()) {
    current = this;
#define TILEWISE_SPY_ON(name)                 \
  table().name = [](auto... arguments) {      \
    ++current->calls_[#name];                 \
    if (current->on_call) current->on_call(); \
    return current->real_.name(arguments...); \
  };
    TILEWISE_OPENCL_FUNCTIONS(TILEWISE_SPY_ON)
#undef TILEWISE_SPY_ON
  }
  DriverSpy(const DriverSpy&) = delete;
  DriverSpy& operator=(const DriverSpy&) = delete;
  ~DriverSpy() { table() = real_; }

  int64_t live_kernels() { return calls_["clCreateKernel"] - calls_["clReleaseKernel"]; }
  int64_t live_buffers() { return calls_["clCreateBuffer"] - calls_["clReleaseMemObject"]; }
  int64_t calls_of(const std::string& name) { return calls_[name]; }

  /// From now on it has that much memory, and says so no sooner than NVIDIA's driver does.
  void limit_memory(size_t bytes) {
    free_bytes_ = bytes;
    table().clEnqueueMigrateMemObjects = [](cl_command_queue queue, cl_uint count,
                                            const cl_mem* buffers, auto... rest) {
      const auto size = opencl::query<size_t>(table().clGetMemObjectInfo, buffers[0], CL_MEM_SIZE);
      if (size > current->free_bytes_) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
      current->free_bytes_ -= current->sizes_[buffers[0]] = size;
      return current->real_.clEnqueueMigrateMemObjects(queue, count, buffers, rest...);
    };
    table().clReleaseMemObject = [](cl_mem buffer) {
      current->free_bytes_ += std::exchange(current->sizes_[buffer], 0);
      return current->real_.clReleaseMemObject(buffer);
    };
  }

  /// From now on every device has that property.
  template <typename T>
  void pretend(cl_device_info name, const T& value) {
    properties_[name].assign(reinterpret_cast<const char*>(&value), sizeof value);
    table().clGetDeviceInfo = [](cl_device_id device, cl_device_info asked, size_t size,
                                 void* answer, size_t* answer_size) {
      const auto found = current->properties_.find(asked);
      if (found == current->properties_.end())
        return current->real_.clGetDeviceInfo(device, asked, size, answer, answer_size);
      if (answer != nullptr) found->second.copy(static_cast<char*>(answer), size);
      if (answer_size != nullptr) *answer_size = found->second.size();
      return CL_SUCCESS;
    };
  }

  /// From now on it makes no buffer over the host's memory.
  static void refuse_host_memory() {
    table().clCreateBuffer = [](cl_context context, cl_mem_flags flags, size_t size, void* host,
                                cl_int* status) -> cl_mem {
      if (host == nullptr) return current->real_.clCreateBuffer(context, flags, size, host, status);
      *status = CL_INVALID_HOST_PTR;
      return nullptr;
    };
  }

  /// From now on it makes such buffers, but fails once the device is to use one.
  static void refuse_to_pin() {
    table().clEnqueueMigrateMemObjects = [](cl_command_queue queue, cl_uint count,
                                            const cl_mem* buffers, auto... rest) {
      const auto flags =
          opencl::query<cl_mem_flags>(table().clGetMemObjectInfo, buffers[0], CL_MEM_FLAGS);
      if ((flags & CL_MEM_USE_HOST_PTR) != 0) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
      return current->real_.clEnqueueMigrateMemObjects(queue, count, buffers, rest...);
    };
  }

  static inline DriverSpy* current = nullptr;
  std::function<void()> on_call;

 private:
  static opencl::Api& table() { return const_cast<opencl::Api&>(opencl::api()); }

  opencl::Api real_;
  std::map<std::string, int64_t> calls_;
  std::map<cl_device_info, std::string> properties_;
  size_t free_bytes_ = 0;
  std::map<cl_mem, size_t> sizes_;
};

}  // namespace tilewise::test
