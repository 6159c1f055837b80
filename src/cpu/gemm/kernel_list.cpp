#include "cpu/gemm/kernel_list.h"

#include <algorithm>

#include "core/fork.h"
#include "os/cpu.h"

namespace tilewise::cpu {
namespace {

struct ListedKernel {
  const GemmKernel* kernel;
  const Kernels* variant;
  bool CpuFeatures::*feature = nullptr;  ///< what it needs beyond its variant
};

constexpr ListedKernel all_gemm_kernels[] = {
#ifdef __aarch64__
    {&neon_gemm, &neon_kernels},
    {&neon_dot_gemm, &neon_kernels},
    {&dot_integer_gemm, &neon_kernels, &CpuFeatures::arm_dot_product},
    {&neon_integer_gemm, &neon_kernels},
#else
    {&amx_bfloat_gemm, &avx512_kernels, &CpuFeatures::amx_bf16},
    {&amx_split_gemm, &avx512_kernels, &CpuFeatures::amx_bf16},
    {&avx512_bfloat_gemm, &avx512_kernels, &CpuFeatures::avx512_bf16},
    {&avx512_gemm, &avx512_kernels},
    {&avx512_dot_gemm, &avx512_kernels},
    {&amx_integer_gemm, &avx512_kernels, &CpuFeatures::avx512_vnni},
    {&vnni_integer_gemm, &avx512_kernels, &CpuFeatures::avx512_vnni},
    {&avx512_integer_gemm, &avx512_kernels},

    {&avx2_gemm, &avx2_kernels},
    {&avx2_dot_gemm, &avx2_kernels},
    {&avx_vnni_integer_gemm, &avx2_kernels, &CpuFeatures::avx_vnni},
    {&seven_bit_integer_gemm, &avx2_kernels},
    {&avx2_integer_gemm, &avx2_kernels},

    {&baseline_gemm, &baseline_kernels},
    {&baseline_dot_gemm, &baseline_kernels},
    {&baseline_integer_gemm, &baseline_kernels},
#endif
};

}  // namespace

GemmKernels gemm_kernels(const Kernels& variant, std::initializer_list<GemmFormat> formats) {
  GemmKernels found;
  for (const auto& [kernel, its_variant, feature] : all_gemm_kernels) {
    if (its_variant != &variant || std::ranges::count(formats, kernel->format) == 0) continue;
    if (feature != nullptr && !(cpu_features().*feature)) continue;
    if (!kernel->uses_tile_unit || made_once<request_amx>()) found.push_back(kernel);
  }
  return found;
}

}  // namespace tilewise::cpu
