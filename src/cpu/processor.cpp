#include "cpu/processor.h"

#include <algorithm>

#include "core/fail.h"
#include "core/fork.h"
#include "os/cpu.h"
#include "os/system.h"

namespace tilewise::cpu {
namespace {

struct Compiled {
  InstructionSet isa;
  bool runs_here;
};

std::vector<Compiled> compiled_variants() {
#ifdef __aarch64__
  return {{{"neon", &neon_kernels}, true}, {{"reference"}, true}};
#else
  const CpuFeatures& features = cpu_features();
  return {{{"avx512", &avx512_kernels}, features.x86_64_v4},
          {{"avx2", &avx2_kernels}, features.x86_64_v3},
          {{"baseline", &baseline_kernels}, features.x86_64_v2},
          {{"reference"}, true}};
#endif
}

Processor detect() {
  const CpuCore core = fastest_core();
  Processor processor;
  if (!core.name.empty()) processor.name = core.name;
  if (core.l2_bytes > 0) processor.l2 = std::clamp<int64_t>(core.l2_bytes, 128 << 10, 2 << 20);
  if (core.l3_bytes > 0) processor.l3 = std::max(core.l3_bytes, processor.l2);
  if (core.splits_vectors) processor.issue_rate = 1;
  processor.has_fast_bfloat_dot = core.has_fast_bfloat_dot;
  processor.is_in_order = core.is_in_order;
  return processor;
}

}  // namespace

std::vector<InstructionSet> usable_instruction_sets() {
  const std::string cap = os::environment_variable("TILEWISE_ISA").value_or("");
  std::vector<InstructionSet> usable;
  std::vector<std::string> names;
  bool allowed = cap.empty();
  for (const Compiled& compiled : compiled_variants()) {
    names.push_back(compiled.isa.name);
    allowed = allowed || compiled.isa.name == cap;
    if (allowed && compiled.runs_here) usable.push_back(compiled.isa);
  }
  require(allowed, "TILEWISE_ISA is \"{}\", but must be one of {}", cap, comma_separated(names));
  return usable;
}

const IntegerKernels& plain_integer_kernels([[maybe_unused]] const Kernels& kernels) {
#ifdef __aarch64__
  return neon_integer_kernels;
#else
  if (&kernels == &avx512_kernels) return avx512_integer_kernels;
  return &kernels == &avx2_kernels ? avx2_integer_kernels : baseline_integer_kernels;
#endif
}

const NarrowKernels& plain_narrow_kernels([[maybe_unused]] const Kernels& kernels) {
#ifdef __aarch64__
  return neon_narrow_kernels;
#else
  if (&kernels == &avx512_kernels) return avx512_narrow_kernels;
  return &kernels == &avx2_kernels ? avx2_narrow_kernels : baseline_narrow_kernels;
#endif
}

std::vector<const NarrowKernels*> narrow_products(const Kernels& kernels,
                                                  [[maybe_unused]] bool may_use_tiles) {
  std::vector<const NarrowKernels*> tables;
#ifdef __aarch64__
  if (cpu_features().arm_i8mm) tables.push_back(&i8mm_narrow_kernels);
  if (cpu_features().arm_dot_product) tables.push_back(&dot_narrow_kernels);
#else
  if (&kernels == &avx512_kernels && cpu_features().avx512_vnni) {
    if (may_use_tiles && made_once<os::request_amx>()) tables.push_back(&amx_narrow_kernels);
    tables.push_back(&vnni_narrow_kernels);
  }
#endif
  tables.push_back(&plain_narrow_kernels(kernels));
  return tables;
}

const Float16Kernels* float16_kernels() {
#ifdef __aarch64__
  if (cpu_features().arm_f16) return &neon_f16_kernels;
#endif
  return nullptr;
}

const Processor& this_processor() { return made_once<detect>(); }

}  // namespace tilewise::cpu
