// The functions of OpenCL, from a loader that is opened on first use. So the library starts on a
// machine that has none.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <mutex>
#include <string>
#include <string_view>

// clang-format off
#define TILEWISE_OPENCL_FUNCTIONS(X)                                                              \
  X(clBuildProgram) X(clCreateBuffer) X(clCreateCommandQueue) X(clCreateContext)                  \
  X(clCreateKernel) X(clCreateProgramWithBinary) X(clCreateProgramWithSource)                     \
  X(clEnqueueNDRangeKernel) X(clEnqueueReadBuffer) X(clEnqueueWriteBuffer) X(clFinish)            \
  X(clGetCommandQueueInfo) X(clGetDeviceIDs) X(clGetDeviceInfo) X(clGetEventProfilingInfo)        \
  X(clGetKernelWorkGroupInfo) X(clGetMemObjectInfo) X(clGetPlatformIDs) X(clGetProgramBuildInfo)  \
  X(clGetPlatformInfo) X(clGetProgramInfo) X(clReleaseCommandQueue) X(clReleaseContext)           \
  X(clReleaseEvent) X(clReleaseKernel) X(clReleaseMemObject) X(clReleaseProgram)                  \
  X(clRetainCommandQueue) X(clRetainContext) X(clRetainMemObject) X(clSetKernelArg)               \
  X(clEnqueueMigrateMemObjects) X(clEnqueueMapBuffer) X(clEnqueueUnmapMemObject)                  \
  X(clGetExtensionFunctionAddressForPlatform)
// clang-format on

namespace tilewise::opencl {

struct Api {
#define TILEWISE_POINTER_TO(name) decltype(&::name) name = nullptr;  // NOLINT(*-macro-parentheses)
  TILEWISE_OPENCL_FUNCTIONS(TILEWISE_POINTER_TO)
#undef TILEWISE_POINTER_TO
};

/// Throws, and says what to install, if there is no loader. It also throws in a child that was
/// forked after the first call: the driver's threads and the device stay with the parent.
const Api& api();

/// Throws as api() does, and so never waits in such a child for a thread that it does not have.
std::unique_lock<std::mutex> lock_unless_forked(std::mutex& mutex);

/// False in such a child, and from when the driver may have shut down because the process exits.
/// Its objects are then left to the system.
bool may_release();

/// Unless the status is success, throws "OpenCL cannot ACTION", with the reason.
void check(cl_int status, std::string_view action);

struct Release {
  template <typename Object>
  void operator()(Object object) const {
    if (may_release()) release(object);
  }

 private:
  static void release(cl_command_queue queue) { api().clReleaseCommandQueue(queue); }
  static void release(cl_context context) { api().clReleaseContext(context); }
  static void release(cl_event event) { api().clReleaseEvent(event); }
  static void release(cl_kernel kernel) { api().clReleaseKernel(kernel); }
  static void release(cl_mem memory) { api().clReleaseMemObject(memory); }
  static void release(cl_program program) { api().clReleaseProgram(program); }
};

template <typename Object>
using Handle = std::unique_ptr<std::remove_pointer_t<Object>, Release>;

/// Calls one of the clCreate functions, which report their status through a last argument.
template <typename Function, typename... Arguments>
auto create(std::string_view action, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Handle<decltype(function(arguments..., &status))> handle(function(arguments..., &status));
  check(status, action);
  return handle;
}

/// Calls one of the clGet...Info functions for a value or a string.
template <typename T, typename Function, typename... Arguments>
T query(Function function, Arguments... arguments) {
  constexpr std::string_view action = "answer a query";
  T value{};
  if constexpr (std::is_same_v<T, std::string>) {
    size_t size = 0;
    check(function(arguments..., 0, nullptr, &size), action);
    value.resize(size);
    check(function(arguments..., size, value.data(), nullptr), action);
    return value.substr(0, value.find('\0'));
  } else {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): some of the values are pointers
    check(function(arguments..., sizeof(T), &value, nullptr), action);
    return value;
  }
}

}  // namespace tilewise::opencl
