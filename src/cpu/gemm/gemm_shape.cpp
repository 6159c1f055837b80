#include "cpu/gemm/gemm_shape.h"

#include <algorithm>

#include "cpu/gemm/packed_matrices.h"
#include "cpu/gemm/staged_product.h"

namespace tilewise::cpu {
namespace {

/// Each vector of a is loaded for only a few products, and each sum ends by adding up its lanes.
double dot_products_cost(const Machine& machine, const GemmShape& shape) {
  const int64_t vectors = shape.taps * ceil_div(shape.depth, machine.kernels.lanes);
  // Loads keep up with the multiply-adds, unless each is a whole cache line.
  const double load = 4 * machine.kernels.lanes < cache_line ? 0.5 : 1.5;
  const double per_row = static_cast<double>(vectors) *
                             (static_cast<double>(shape.columns) + load) /
                             machine.processor.issue_rate +
                         static_cast<double>(shape.taps + 6 * shape.columns);
  return static_cast<double>(shape.matrices * shape.rows) * per_row;
}

/// `kernels`, and after them the machine's staged kernels whose format is accepted.
template <typename Accepts>
GemmKernels with_staged_kernels(GemmKernels kernels, const Machine& machine, Accepts accepts) {
  for (const GemmKernel* staged : machine.staged_kernels()) {
    if (accepts(staged->format)) kernels.push_back(staged);
  }
  return kernels;
}

}  // namespace

GemmTypes gemm_types_of(const Request& request) {
  return {.a = request.input(0).type,
          .addend = request.fusion.residual ? request.inputs.back().info.type : DType::f32,
          .c = request.output().type,
          .factors_fit_f16 = request.fusion.factors_fit_f16};
}

GemmKernels float_gemm_kernels(const Machine& machine, const GemmTypes& types,
                               bool has_trained_weights) {
  if (has_halves(types)) return half_gemm_kernels(machine);
  if (!has_trained_weights) return {&machine.float_gemm};
  return with_staged_kernels({&machine.float_gemm}, machine, [&](GemmFormat format) {
    return format != GemmFormat::f16 || types.factors_fit_f16;
  });
}

GemmKernels half_gemm_kernels(const Machine& machine) {
  return with_staged_kernels({}, machine, is_half_format);
}

GemmKernels unsplit_gemm_kernels(const Machine& machine) {
  return with_staged_kernels({&machine.float_gemm}, machine,
                             [](GemmFormat format) { return format == GemmFormat::bf16; });
}

std::string algorithm_name(const GemmKernel& kernel, std::string_view algorithm) {
  return (is_staged(kernel) ? std::string(kernel.name) + "_" : "").append(algorithm);
}

double gemm_compute_cost(const Machine& machine, const GemmShape& shape) {
  const Kernels& kernels = machine.kernels;
  const auto tiles = static_cast<double>(ceil_div(shape.rows, kernels.tile_rows));
  const auto panels = static_cast<double>(ceil_div(shape.columns, kernels.panel_width));
  const auto sums =
      static_cast<double>(shape.rows) * static_cast<double>(ceil_div(shape.columns, kernels.lanes));
  // A tile with few sums waits for the latency of each. Starting a tile, starting a tap and storing
  // a sum each cost a little more.
  const auto panel_step = [&](int64_t columns) {
    const auto vectors = static_cast<double>(shape.rows * ceil_div(columns, kernels.lanes));
    return columns > 0 ? std::max(vectors / machine.processor.issue_rate, 4 * tiles) : 0;
  };
  const int64_t whole_panels = shape.columns / kernels.panel_width;
  const double per_step = static_cast<double>(whole_panels) * panel_step(kernels.panel_width) +
                          panel_step(shape.columns % kernels.panel_width);
  const auto taps = static_cast<double>(shape.taps);
  const double overhead = tiles * panels * (15 + 4 * taps) + 2 * sums;
  return static_cast<double>(shape.matrices) *
         (per_step * taps * static_cast<double>(shape.depth) + overhead);
}

double overlapped_cost(double compute, double bytes) {
  // A core draws about 5 bytes a cycle from memory, and prefetching hides most of the shorter time.
  const double memory = bytes / 5;
  return std::max(compute, memory) + 0.2 * std::min(compute, memory);
}

double gemm_cost(const Machine& machine, const GemmShape& shape) {
  const auto matrices = static_cast<double>(shape.matrices);
  const double pointers = 2 * matrices * static_cast<double>(shape.inputs_of(shape.rows));
  if (is_staged(*shape.kernel)) return staged_cost(machine, shape) + pointers;
  const double weight_bytes =
      4 * matrices * static_cast<double>(shape.taps * shape.depth * shape.columns);
  const double compute = shape.kernel->format == GemmFormat::f32_dot
                             ? dot_products_cost(machine, shape)
                             : gemm_compute_cost(machine, shape);
  return overlapped_cost(compute, weight_bytes) + pointers;
}

double cached_gemm_cost(const Machine& machine, const GemmShape& shape) {
  const GemmKernel& kernel = *shape.kernel;
  const int64_t bytes = 4 * packed_column_floats(kernel, 1, shape.depth) * shape.columns;
  // A tile unit waits for each load of b, wherever that lies.
  const bool streams = !kernel.uses_tile_unit && bytes <= machine.processor.l2;
  const double reading = static_cast<double>(bytes) / (streams ? 32 : 9);
  if (!is_staged(kernel)) return std::max(gemm_compute_cost(machine, shape), reading);
  const bool is_slow_dot = kernel.speed <= 2 && !machine.processor.has_fast_bfloat_dot;
  if (is_slow_dot || shape.depth < chunk_side / 2) return HUGE_VAL;
  const auto sums = static_cast<double>(round_up(shape.rows, kernel.uses_tile_unit ? 16 : 1) *
                                        ceil_div(shape.columns, kernel.lanes));
  const double products = sums * static_cast<double>(round_up(shape.depth, kernel.depth_step)) /
                          (kernel.speed * machine.processor.issue_rate);
  return std::max(products, reading) + 3 * sums + 500;
}

}  // namespace tilewise::cpu
