// What the estimates of cost assume of a device, where OpenCL has no query for it.
#pragma once

#include <cstdint>

namespace tilewise::opencl {

struct ComputeUnits {
  int64_t count = 1;
  /// Whether the kernels' speeds were fitted to timings on its kind. If not, they are derived from
  /// the other members and from the device's limits.
  bool has_fitted_speeds = false;
  int64_t simd_items = 1;      ///< the work-items that run in lockstep
  int64_t resident_items = 1;  ///< the work-items that a unit holds at once
  int64_t item_sums = 16;      ///< the float32 sums that a work-item can keep in registers
  /// A wait for memory that only other work-groups can fill, in the cycles of Gpu::lanes lanes. So
  /// it is shorter on a narrower unit.
  double wait_cycles = 0;
  double half_speedup = 1;        ///< of multiply-adds in float16 over those in float32
  int64_t reported_per_unit = 1;  ///< the driver's compute units in each of these
};

/// From CL_DEVICE_VENDOR_ID and CL_DEVICE_MAX_COMPUTE_UNITS.
ComputeUnits compute_units_of(bool is_gpu, uint32_t vendor, int64_t reported_count);

}  // namespace tilewise::opencl
