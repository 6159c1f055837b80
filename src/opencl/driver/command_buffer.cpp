#include "opencl/driver/command_buffer.h"

#include <cstring>

namespace tilewise::opencl {
namespace {

/// As cl_name_version of OpenCL 3.0.
struct ExtensionVersion {
  cl_uint version;
  char name[64];
};

constexpr cl_uint revision(cl_uint major, cl_uint minor, cl_uint patch) {
  return major << 22 | minor << 12 | patch;
}

/// 0 if the device lacks the extension, or is too old to tell its revision.
cl_uint command_buffer_revision(cl_device_id device) {
  constexpr cl_device_info extensions_with_version = 0x1060;
  const auto ask = api().clGetDeviceInfo;
  if (query<std::string>(ask, device, CL_DEVICE_EXTENSIONS).find("cl_khr_command_buffer") ==
      std::string::npos) {
    return 0;
  }
  size_t bytes = 0;
  if (ask(device, extensions_with_version, 0, nullptr, &bytes) != CL_SUCCESS) return 0;
  std::vector<ExtensionVersion> extensions(bytes / sizeof(ExtensionVersion));
  bytes = extensions.size() * sizeof(ExtensionVersion);
  if (ask(device, extensions_with_version, bytes, extensions.data(), nullptr) != CL_SUCCESS)
    return 0;
  for (const auto& [version, name] : extensions) {
    if (std::strncmp(name, "cl_khr_command_buffer", sizeof name) == 0) return version;
  }
  return 0;
}

bool records_for_ordinary_queues(cl_device_id device) {
  constexpr cl_device_info required_queue_properties = 0x12AA;
  cl_command_queue_properties required = 0;
  const cl_int status =
      api().clGetDeviceInfo(device, required_queue_properties, sizeof required, &required, nullptr);
  return status == CL_SUCCESS && required == 0;
}

}  // namespace

std::optional<CommandBufferApi> CommandBufferApi::of(cl_device_id device) {
  const cl_uint offered = command_buffer_revision(device);
  const bool is_known = offered >= revision(0, 9, 0) && offered < revision(2, 0, 0);
  if (!is_known || !records_for_ordinary_queues(device)) return std::nullopt;
  const auto platform = query<cl_platform_id>(api().clGetDeviceInfo, device, CL_DEVICE_PLATFORM);
  const auto find = [&]<typename Pointer>(Pointer& pointer, const char* name) {
    pointer =
        reinterpret_cast<Pointer>(api().clGetExtensionFunctionAddressForPlatform(platform, name));
    return pointer != nullptr;
  };
  CommandBufferApi functions{};
  const bool has_all = find(functions.create, "clCreateCommandBufferKHR") &&
                       find(functions.add_kernel, "clCommandNDRangeKernelKHR") &&
                       find(functions.finalize, "clFinalizeCommandBufferKHR") &&
                       find(functions.enqueue, "clEnqueueCommandBufferKHR") &&
                       find(functions.release, "clReleaseCommandBufferKHR");
  return has_all ? std::optional(functions) : std::nullopt;
}

CommandBuffer::CommandBuffer(const CommandBufferApi& functions, cl_command_queue queue,
                             std::span<const Dispatch> dispatches)
    : enqueue_(functions.enqueue), handle_(nullptr, {functions.release}) {
  constexpr std::string_view action = "record a command buffer";
  cl_int status = CL_SUCCESS;
  handle_.reset(functions.create(1, &queue, nullptr, &status));
  check(status, action);
  // Each launch names the one before it, so that the order does not rest on the kind of queue.
  cl_uint last = 0;
  for (const Dispatch& dispatch : dispatches) {
    const cl_uint before = last;
    const cl_uint waits = kernels_.empty() ? 0 : 1;
    cl_kernel kernel =
        kernels_.emplace_back(*dispatch.program).bind(dispatch.parameters, dispatch.tensors);
    const size_t local = dispatch.group_size;
    const size_t global = dispatch.groups * dispatch.group_size;
    check(functions.add_kernel(handle_.get(), nullptr, nullptr, kernel, 1, nullptr, &global, &local,
                               waits, waits > 0 ? &before : nullptr, &last, nullptr),
          action);
  }
  check(functions.finalize(handle_.get()), action);
}

bool CommandBuffer::enqueue() const {
  return enqueue_(0, nullptr, handle_.get(), 0, nullptr, nullptr) == CL_SUCCESS;
}

}  // namespace tilewise::opencl
