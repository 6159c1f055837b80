// What the CPU and the system say of the CPU. Its features need neither /proc nor /sys.
#pragma once

#include <cstdint>
#include <string>

#include "os/topology.h"

namespace tilewise {

/// The instructions that this process may execute. Those of another architecture are false.
struct CpuFeatures {
  bool x86_64_v2 = false;
  bool x86_64_v3 = false;
  bool x86_64_v4 = false;
  bool avx_vnni = false;
  bool avx512_vnni = false;
  bool avx512_bf16 = false;
  bool amx_bf16 = false;  ///< once os::request_amx() has succeeded
  bool arm_dot_product = false;
  bool arm_f16 = false;  ///< arithmetic, as opposed to the conversions that every core has
  bool arm_i8mm = false;
  bool arm_bf16 = false;
  bool arm_sme2 = false;
  int64_t sme_vector_bytes = 0;  ///< of a vector in streaming mode
};

const CpuFeatures& cpu_features();

/// What is not known is empty or 0.
struct CpuCore {
  std::string name{};
  int64_t l2_bytes = 0;
  int64_t l3_bytes = 0;
  /// Whether it executes a vector instruction in two halves.
  bool splits_vectors = false;
  /// Whether it issues instructions in program order, and so stalls at the first that must wait.
  bool is_in_order = false;
  /// Whether it starts dot products of bfloat16 as often as multiply-adds. Intel's cores do not.
  bool has_fast_bfloat_dot = false;
};

/// The first of the machine's fastest cores, whichever core the caller runs on.
CpuCore fastest_core();
/// As this copy of Linux's sysfs describes it.
CpuCore fastest_core(const std::string& sysfs);

}  // namespace tilewise
