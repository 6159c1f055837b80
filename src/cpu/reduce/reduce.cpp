// Kernels reduce short stretches in float, and those results are merged here in double, so that the
// error of a sum does not grow with its length.
#include <cmath>

#include "core/loop_nest.h"
#include "cpu/offers.h"
#include "ops/reduction.h"

namespace tilewise::cpu {
namespace {

constexpr int64_t stretch = 256;
constexpr int64_t longest_run = 16 * stretch;

struct Reduction {
  const Machine* machine;
  ReduceFunction function;
  double divisor;
  LoopNest kept;     ///< over the input and the output
  LoopNest reduced;  ///< over the input

  double merge(double total, double part) const {
    if (function == ReduceFunction::sum) return total + part;
    const bool better = function == ReduceFunction::min ? part < total : part > total;
    return better || std::isnan(part) ? part : total;
  }
};

/// For when the input is contiguous along a reduced axis.
Routine along_runs(const Reduction& r, int64_t run) {
  const int64_t outputs = r.kept.count();
  const int64_t per_task = ceil_div(8192, run * r.reduced.count());
  return {[=](const Call& call) {
    r.machine->pool.parallel_for(ceil_div(outputs, per_task), [&](int64_t task, int /*worker*/) {
      for (int64_t i = task * per_task; i < std::min((task + 1) * per_task, outputs); ++i) {
        const Offsets start = r.kept.offsets(i);
        double total = 0;
        for (int64_t j = 0; j < r.reduced.count(); ++j) {
          const float* values = call.input(0) + start[0] + r.reduced.offsets(j)[0];
          for (int64_t first = 0; first < run; first += longest_run) {
            const int64_t count = std::min(longest_run, run - first);
            const float part = r.machine->kernels.reduce_run(r.function, values + first, count, 0);
            total = j == 0 && first == 0 ? part : r.merge(total, part);
          }
        }
        call.output()[start[1]] = static_cast<float>(total / r.divisor);
      }
    });
  }};
}

/// Otherwise the vectors lie across outputs: along `channels`, which is contiguous in the input.
Routine across_outputs(const Reduction& r, const Loop& channels, const Loop& pixels) {
  const int64_t groups = ceil_div(channels.size, stretch);
  return {[=](const Call& call) {
    r.machine->pool.parallel_for(r.kept.count() * groups, [&](int64_t task, int /*worker*/) {
      const Offsets start = r.kept.offsets(task / groups);
      const int64_t first = task % groups * stretch;
      const int64_t count = std::min(stretch, channels.size - first);
      std::array<float, stretch> parts;
      std::array<double, stretch> totals;
      for (int64_t j = 0; j < r.reduced.count(); ++j) {
        const float* row = call.input(0) + start[0] + first + r.reduced.offsets(j)[0];
        for (int64_t pixel = 0; pixel < pixels.size; pixel += stretch) {
          r.machine->kernels.reduce(
              {.function = r.function,
               .input = {row + pixel * pixels.strides[0], 0, pixels.strides[0]},
               .rows = 1,
               .columns = std::min(stretch, pixels.size - pixel),
               .channels = count,
               .output = parts.data()});
          for (int64_t c = 0; c < count; ++c) {
            totals[c] = j == 0 && pixel == 0 ? parts[c] : r.merge(totals[c], parts[c]);
          }
        }
      }
      for (int64_t c = 0; c < count; ++c) {
        call.output()[start[1] + (first + c) * channels.strides[1]] =
            static_cast<float>(totals[c] / r.divisor);
      }
    });
  }};
}

Routine configure_reduction(const Machine& machine, const Request& request) {
  const auto& op = std::get<Reduce>(request.op);
  const TensorInfo& input = request.input(0);
  const Dims kept = kept_shape(op, input.shape);
  Dims reduced = input.shape;
  for (int axis = 0; axis < input.rank(); ++axis) reduced[axis] /= kept[axis];

  const int64_t count = input.elements() / request.output().elements();
  Reduction reduction{
      .machine = &machine,
      .function = op.function == Reduce::Function::min   ? ReduceFunction::min
                  : op.function == Reduce::Function::max ? ReduceFunction::max
                                                         : ReduceFunction::sum,
      .divisor = op.function == Reduce::Function::mean ? static_cast<double>(count) : 1,
      .kept = {kept, {input.strides, spread_over_input(op, request.output(), input.shape).strides}},
      .reduced = {reduced, {input.strides}}};
  if (const std::optional<Loop> run = reduction.reduced.take_contiguous(0)) {
    return along_runs(reduction, run->size);
  }
  const Loop channels = reduction.kept.take_contiguous(0).value_or(Loop{});
  const Loop pixels = reduction.reduced.take_innermost();
  return across_outputs(reduction, channels, pixels);
}

}  // namespace

Offers offers(const Machine& machine, const Reduce& op, const Request& /*request*/) {
  if (op.function == Reduce::Function::product) return {};
  return sole_offer(machine, "fold", {}, {}, configure_reduction);
}

}  // namespace tilewise::cpu
