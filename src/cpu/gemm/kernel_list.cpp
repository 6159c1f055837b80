#include "cpu/gemm/kernel_list.h"

#include <algorithm>

#include "core/fork.h"
#include "cpu/processor.h"
#include "os/cpu.h"
#include "os/system.h"

namespace tilewise::cpu {
namespace {

struct ListedKernel {
  const GemmKernel* kernel;
  const Kernels* variant;
  bool CpuFeatures::*feature = nullptr;  ///< what it needs beyond its variant
  bool is_for_in_order_cores = false;
};

constexpr ListedKernel all_gemm_kernels[] = {
#ifdef __aarch64__
#ifdef TILEWISE_HAS_SME
    {&sme_f16_gemm, &neon_kernels, &CpuFeatures::arm_sme2},
    {&sme_gemm, &neon_kernels, &CpuFeatures::arm_sme2},
    {&sme_integer_gemm, &neon_kernels, &CpuFeatures::arm_sme2},
#endif
    {&mmla_bfloat_gemm, &neon_kernels, &CpuFeatures::arm_bf16},
    {&neon_f16_gemm, &neon_kernels, &CpuFeatures::arm_f16},
    {.kernel = &in_order_gemm, .variant = &neon_kernels, .is_for_in_order_cores = true},
    {&neon_gemm, &neon_kernels},
    {&neon_dot_gemm, &neon_kernels},
    {&i8mm_integer_gemm, &neon_kernels, &CpuFeatures::arm_i8mm},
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

/// Linux asks for no permission to use SME.
bool may_use_tile_unit() { return cpu_features().arm_sme2 || made_once<os::request_amx>(); }

}  // namespace

GemmKernels gemm_kernels(const Kernels& variant, std::initializer_list<GemmFormat> formats) {
  GemmKernels found;
  for (const auto& [kernel, its_variant, feature, is_for_in_order_cores] : all_gemm_kernels) {
    if (its_variant != &variant || std::ranges::count(formats, kernel->format) == 0) continue;
    if (feature != nullptr && !(cpu_features().*feature)) continue;
    if (is_for_in_order_cores && !this_processor().is_in_order) continue;
    if (!kernel->uses_tile_unit || may_use_tile_unit()) found.push_back(kernel);
  }
  return found;
}

}  // namespace tilewise::cpu
