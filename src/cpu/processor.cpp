#include "cpu/processor.h"

#include <cpuinfo.h>

#include <algorithm>
#include <cstdlib>

#include "core/fail.h"

namespace tilewise::cpu {
namespace {

struct Compiled {
  Variant variant;
  bool runs_here;
};

std::vector<Compiled> compiled_variants() {
#ifdef __aarch64__
  return {{{"neon", &neon_kernels}, true}, {{"reference"}, true}};
#else
  // The levels x86-64-v2, v3 and v4. cpuinfo checks that the system saves the wide registers.
  cpuinfo_initialize();
  const bool v2 = cpuinfo_has_x86_sse4_2() && cpuinfo_has_x86_popcnt();
  const bool v3 = v2 && cpuinfo_has_x86_avx2() && cpuinfo_has_x86_fma3() &&
                  cpuinfo_has_x86_f16c() && cpuinfo_has_x86_bmi2();
  const bool v4 = v3 && cpuinfo_has_x86_avx512f() && cpuinfo_has_x86_avx512vl() &&
                  cpuinfo_has_x86_avx512dq() && cpuinfo_has_x86_avx512bw();
  return {{{"avx512", &avx512_kernels}, v4},
          {{"avx2", &avx2_kernels}, v3},
          {{"baseline", &baseline_kernels}, v2},
          {{"reference"}, true}};
#endif
}

Processor detect() {
  Processor processor;
  if (!cpuinfo_initialize()) return processor;
  const cpuinfo_processor& first = *cpuinfo_get_processor(0);
  if (first.package->name[0] != '\0') processor.name = &first.package->name[0];
  if (first.cache.l1d != nullptr) processor.l1 = std::max(first.cache.l1d->size, 16U << 10);
  if (first.cache.l2 != nullptr)
    processor.l2 = std::clamp(first.cache.l2->size, 128U << 10, 2U << 20);
  if (first.cache.l3 != nullptr)
    processor.l3 = std::max<int64_t>(first.cache.l3->size, processor.l2);
  // These cores split a vector into two halves.
  const cpuinfo_uarch core = first.core->uarch;
  if (core == cpuinfo_uarch_zen || core == cpuinfo_uarch_cortex_a53 ||
      core == cpuinfo_uarch_cortex_a55 || core == cpuinfo_uarch_cortex_a72) {
    processor.issue_rate = 1;
  }
  return processor;
}

}  // namespace

std::vector<Variant> usable_variants() {
  const char* setting = std::getenv("TILEWISE_ISA");
  const std::string cap = setting != nullptr ? setting : "";
  std::vector<Variant> usable;
  std::vector<std::string> names;
  bool allowed = cap.empty();
  for (const Compiled& compiled : compiled_variants()) {
    names.push_back(compiled.variant.name);
    allowed = allowed || compiled.variant.name == cap;
    if (allowed && compiled.runs_here) usable.push_back(compiled.variant);
  }
  require(allowed, "TILEWISE_ISA is \"{}\", but must be one of {}", cap, comma_separated(names));
  return usable;
}

const Processor& this_processor() {
  static const Processor processor = detect();
  return processor;
}

}  // namespace tilewise::cpu
