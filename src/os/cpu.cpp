#include "os/cpu.h"

#ifndef __aarch64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>
#include <fstream>

#include "core/fail.h"
#include "core/fork.h"
#include "os/system.h"

namespace tilewise {
namespace {

/// The number at the start of a file of sysfs, in decimal or after "0x". 0, if there is none.
int64_t number_in(const std::string& file) {
  int64_t number = 0;
  std::ifstream text(file);
  text.unsetf(std::ios::basefield);
  text >> number;
  return number;
}

void note_cache(CpuCore& core, int64_t level, int64_t bytes) {
  if (level == 2 && bytes > 0) core.l2_bytes = bytes;
  if (level == 3 && bytes > 0) core.l3_bytes = bytes;
}

constexpr int most_caches = 8;

#ifdef __aarch64__

CpuFeatures detect_features() {
  const os::ArmCpu cpu = os::arm_cpu();
  return {.arm_dot_product = cpu.dot_product,
          .arm_f16 = cpu.f16,
          .arm_i8mm = cpu.dot_product && cpu.i8mm,
          .arm_bf16 = cpu.bf16,
          .arm_sme2 = cpu.sme2_vector_bytes > 0,
          .sme_vector_bytes = cpu.sme2_vector_bytes};
}

/// MIDR_EL1 of the core that this thread is on, if Linux lets it be read. Otherwise 0.
int64_t own_core_model() {
  int64_t model = 0;
  if (os::arm_cpu().emulates_id_registers) __asm__ volatile("mrs %0, midr_el1" : "=r"(model));
  return model;
}

/// Given the MIDR_EL1 that sysfs has for a core, or 0.
bool is_in_order_model(int64_t midr) {
  // By implementer and part: Cortex-A53, A35, A55, A510, A520 and A520AE, and then the A53 and A55
  // under Qualcomm's name.
  constexpr std::array<int64_t, 9> models{0x4100D030, 0x4100D040, 0x4100D050,
                                          0x4100D460, 0x4100D800, 0x4100D880,
                                          0x51008010, 0x51008030, 0x51008050};
  return std::ranges::count(models, (midr != 0 ? midr : own_core_model()) & 0xFF00FFF0) > 0;
}

CpuCore identify_core(int64_t midr) {
  constexpr int64_t implementer_and_part = 0xFF00FFF0;
  constexpr int64_t cortex_a53 = 0x4100D030;
  constexpr int64_t cortex_a55 = 0x4100D050;
  constexpr int64_t cortex_a72 = 0x4100D080;
  const int64_t model = midr & implementer_and_part;
  const os::ArmCpu cpu = os::arm_cpu();
  return {.name = cpu.name,
          .l2_bytes = cpu.l2_bytes,
          .splits_vectors = model == cortex_a53 || model == cortex_a55 || model == cortex_a72,
          .is_in_order = is_in_order_model(model)};
}

#else

struct CpuidLeaf {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

/// All zeros, if the CPU has no such leaf.
CpuidLeaf cpuid(unsigned leaf, unsigned subleaf = 0) {
  CpuidLeaf result;
  __get_cpuid_count(leaf, subleaf, &result.eax, &result.ebx, &result.ecx, &result.edx);
  return result;
}

bool has_bits(unsigned word, unsigned bits) { return (word & bits) == bits; }

/// The registers that the system saves when it switches threads, as XCR0 lists them.
unsigned saved_registers() {
  if (!has_bits(cpuid(1).ecx, bit_OSXSAVE)) return 0;
  unsigned low = 0;  // NOLINT(misc-const-correctness): the instruction writes it
  __asm__ volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

/// Not by __builtin_cpu_supports: Clang 14's has no name for F16C, LZCNT or MOVBE, and GCC 12's
/// finds no features on CPUs of other makers than Intel and AMD.
CpuFeatures detect_features() {
  constexpr unsigned ymm_registers = 0x06;
  constexpr unsigned zmm_and_mask_registers = 0xE0;
  const unsigned saved = saved_registers();
  const unsigned basic = cpuid(1).ecx;
  const CpuidLeaf structured = cpuid(7);
  const bool v2 = has_bits(basic, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT);
  const bool v3 = v2 && has_bits(saved, ymm_registers) &&
                  has_bits(basic, bit_AVX | bit_FMA | bit_F16C | bit_MOVBE) &&
                  has_bits(structured.ebx, bit_AVX2 | bit_BMI | bit_BMI2) &&
                  has_bits(cpuid(0x80000001).ecx, bit_LZCNT);
  const bool v4 = v3 && has_bits(saved, zmm_and_mask_registers) &&
                  has_bits(structured.ebx,
                           bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL);
  constexpr unsigned amx_bf16 = 1U << 22;
  constexpr unsigned avx_vnni = 1U << 4;
  constexpr unsigned avx512_bf16 = 1U << 5;
  const unsigned extended = structured.eax >= 1 ? cpuid(7, 1).eax : 0;
  const bool has_bfloat_dot = v4 && has_bits(extended, avx512_bf16);
  return {.x86_64_v2 = v2,
          .x86_64_v3 = v3,
          .x86_64_v4 = v4,
          .avx_vnni = v3 && has_bits(extended, avx_vnni),
          .avx512_vnni = v4 && has_bits(structured.ecx, bit_AVX512VNNI),
          .avx512_bf16 = has_bfloat_dot,
          .amx_bf16 = has_bfloat_dot && has_bits(structured.edx, amx_bf16)};
}

std::string brand_name() {
  const std::array leaves{cpuid(0x80000002), cpuid(0x80000003), cpuid(0x80000004), CpuidLeaf{}};
  std::string name(reinterpret_cast<const char*>(leaves.data()));
  name.erase(name.find_last_not_of(' ') + 1);
  return name.erase(0, name.find_first_not_of(' '));
}

/// Zen and Zen+ are the models below 0x30 of family 0x17, and Hygon's are family 0x18.
bool is_first_zen() {
  const unsigned signature = cpuid(1).eax;
  const unsigned family = (signature >> 8 & 0xF) + (signature >> 20 & 0xFF);
  const unsigned model = (signature >> 4 & 0xF) | (signature >> 12 & 0xF0);
  return (family == 0x17 && model < 0x30) || family == 0x18;
}

CpuCore identify_core(int64_t /*midr*/) {
  CpuCore core{.name = brand_name(),
               .splits_vectors = is_first_zen(),
               .has_fast_bfloat_dot = cpuid(0).ebx == signature_AMD_ebx};
  // Intel and AMD list their caches in one form, each in a leaf that the other leaves empty.
  for (const unsigned leaf : {4U, 0x8000001DU}) {
    for (unsigned index = 0; index < most_caches; ++index) {
      const CpuidLeaf cache = cpuid(leaf, index);
      if ((cache.eax & 0x1F) == 0) break;
      const int64_t ways = (cache.ebx >> 22) + 1;
      const int64_t partitions = (cache.ebx >> 12 & 0x3FF) + 1;
      const int64_t line_bytes = (cache.ebx & 0xFFF) + 1;
      const int64_t sets = int64_t{cache.ecx} + 1;
      note_cache(core, cache.eax >> 5 & 7, ways * partitions * line_bytes * sets);
    }
  }
  return core;
}

#endif

}  // namespace

const CpuFeatures& cpu_features() { return made_once<detect_features>(); }

CpuCore fastest_core() { return os::is_linux ? fastest_core(cpu_sysfs) : identify_core(0); }

CpuCore fastest_core(const std::string& sysfs) {
  const std::string folder = formatted("{}/cpu{}", sysfs, Topology::read(sysfs).fastest_core());
  CpuCore core = identify_core(number_in(folder + "/regs/identification/midr_el1"));
  // sysfs has the last word, since CPUID describes whichever core the thread happens to be on.
  for (int index = 0; index < most_caches; ++index) {
    const std::string cache = formatted("{}/cache/index{}", folder, index);
    note_cache(core, number_in(cache + "/level"), number_in(cache + "/size") << 10);
  }
  return core;
}

}  // namespace tilewise
