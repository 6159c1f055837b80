#include "opencl/driver/compute_units.h"

#include <algorithm>

#include "core/arithmetic.h"

namespace tilewise::opencl {

ComputeUnits compute_units_of(bool is_gpu, uint32_t vendor, int64_t reported_count) {
  constexpr uint32_t amd = 0x1002;
  constexpr uint32_t nvidia = 0x10DE;
  constexpr uint32_t intel = 0x8086;
  const int64_t count = std::max<int64_t>(reported_count, 1);
  // A core runs one work-item after another, and its driver may widen each half that it multiplies.
  if (!is_gpu) return {.count = count, .item_sums = 32, .half_speedup = 0.5};
  // Intel reports execution units, of which up to 16 share a work-group and its local memory.
  constexpr int64_t per_subslice = 16;
  const int64_t subslices = ceil_div(count, per_subslice);
  // clang-format off
  switch (vendor) {
    //                  count      fitted  SIMD  resident  sums  wait  halves
    case nvidia: return {count,     true,   32,   2048,     64,   400,  1};
    case amd:    return {count,     false,  64,   1024,     64,   200,  2};
    case intel:  return {subslices, false,  16,   1024,     32,   400,  2, per_subslice};
    default:     return {count,     false,  16,    512,     16,   100,  2};  // Mali, Adreno
  }
  // clang-format on
}

}  // namespace tilewise::opencl
