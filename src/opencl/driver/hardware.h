// The OpenCL devices of this machine, and what each allows.
#pragma once

#include <vector>

#include "opencl/driver/api.h"
#include "opencl/driver/compute_units.h"

namespace tilewise::opencl {

/// Kernels index with 32 bits, which a GPU does at twice the speed. This leaves them room to round
/// a count up.
inline constexpr int64_t largest_index = INT32_MAX - (1 << 20);

/// The most that a kernel's arguments take. Only the embedded profile may allow less.
inline constexpr size_t most_argument_bytes = 1024;

struct Limits {
  int64_t work_group = 0;       ///< items
  int64_t local_memory = 0;     ///< bytes, for a work-group
  int64_t allocation = 0;       ///< bytes, in one buffer
  int64_t elements = 0;         ///< that a launch can reach in one tensor
  int64_t tensor_cores = 0;     ///< 1 if a kernel can use NVIDIA's, through inline PTX
  int64_t exact_division = 0;   ///< 1 if the driver can round division and square roots correctly
  int64_t warpgroups = 0;       ///< 1 if its tensor cores are Hopper's: see hopper.h
  int64_t fma = 0;              ///< 1 if it has a fused multiply-add
  int64_t half_arithmetic = 0;  ///< 1 if it computes in float16, with denormals
  int64_t command_buffers = 0;  ///< 1 if it can replay launches: see command_buffer.h
  int64_t mapping = 0;          ///< 1 if its kernels can work in the host's memory

  /// No higher than TILEWISE_OPENCL_LIMITS says. Throws if that cannot be understood.
  Limits capped() const;
};

struct Hardware {
  explicit Hardware(cl_device_id id);

  cl_device_id device;
  std::string name;
  /// All that a compiled program or a timing depends on: the device, its vendor, and the driver.
  std::string identity;
  bool is_gpu;
  bool shares_host_memory;
  ComputeUnits compute_units;
  int64_t memory;
  Limits limits;
  /// Why the kernels cannot run on it, or else empty.
  std::string obstacle;
};

/// Those that can compile and run OpenCL C 1.2, in the loader's order. Throws if there is no
/// loader.
std::vector<Hardware> all_hardware();

/// Of the one that "opencl" stands for: the first GPU that can run the kernels, or else any such
/// device.
size_t default_index(const std::vector<Hardware>& all);

}  // namespace tilewise::opencl
