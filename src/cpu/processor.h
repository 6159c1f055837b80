// What this CPU has: instruction sets, caches and arithmetic units.
#pragma once

#include <string>
#include <vector>

#include "cpu/simd/float16/kernels.h"
#include "cpu/simd/integer/kernels.h"
#include "cpu/simd/kernels.h"
#include "cpu/simd/narrow/kernels.h"

namespace tilewise::cpu {

struct InstructionSet {
  std::string name;
  const Kernels* kernels = nullptr;  ///< null for "reference"
};

/// Those that the CPU can run and TILEWISE_ISA allows, fastest first. "reference" is the last.
/// Throws if TILEWISE_ISA names none.
std::vector<InstructionSet> usable_instruction_sets();

/// The tables for integers and for narrow weights that need no more than that one for floats does.
const IntegerKernels& plain_integer_kernels(const Kernels& kernels);
const NarrowKernels& plain_narrow_kernels(const Kernels& kernels);
/// The latter and those with faster products, as far as the CPU can run them, fastest first.
std::vector<const NarrowKernels*> narrow_products(const Kernels& kernels, bool may_use_tiles);
/// Null, if the CPU has no arithmetic in float16.
const Float16Kernels* float16_kernels();

struct Processor {
  std::string name = "CPU";
  // In bytes, as one core sees them. The defaults are for when the system does not tell.
  int64_t l2 = 512 << 10;
  int64_t l3 = 4 << 20;
  /// The vector multiply-adds that a core starts in a cycle.
  double issue_rate = 2;
  // As in CpuCore.
  bool has_fast_bfloat_dot = false;
  bool is_in_order = false;
};

const Processor& this_processor();

}  // namespace tilewise::cpu
