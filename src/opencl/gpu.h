// What the implementations know of the device that they run on.
#pragma once

#include <algorithm>

#include "backend/backend.h"
#include "opencl/driver/context.h"

namespace tilewise::opencl {

struct Gpu {
  std::shared_ptr<Context> context;
  Limits limits;
  bool winograd = true;
  bool split_products = true;
  const Accelerator* accelerator = nullptr;
  CompileObserver on_compile{};
  ComputeUnits units{};
  bool may_sum_halves = false;  ///< whether the precision allows arithmetic in float16

  /// Where the driver's division is not exact, it is built with that of kernels/arithmetic.clh.
  const CompiledProgram& program(KernelSpec spec) const {
    if (limits.exact_division == 0) spec.constants.emplace_back("INEXACT_DIVISION", "1");
    if (limits.fma == 0) spec.constants.emplace_back("UNFUSED_MULTIPLY_ADD", "1");
    return context->program(spec, on_compile);
  }

  /// Whether a launch can reach all of it.
  bool can_index(const TensorInfo& info) const { return reach_of(info) <= limits.elements; }
  bool can_index(const Request& request) const {
    const auto of_operand = [&](const Operand& input) { return can_index(input.info); };
    return can_index(request.output()) &&
           std::all_of(request.inputs.begin(), request.inputs.end(), of_operand);
  }

  /// The floats of scratch memory that an algorithm may take. As much again is left for weights
  /// that are not constant.
  int64_t scratch_floats() const { return std::min<int64_t>(limits.allocation / 10, 1 << 27); }

  /// Estimates are in cycles of one compute unit, with its share of the memory's speed.
  static constexpr int64_t lanes = 128;
  static constexpr double launch_cycles = 5500;
  double memory_cycles(double floats) const {
    return floats / 3 / static_cast<double>(units.count);
  }
};

}  // namespace tilewise::opencl
