// Reduce. For the sums and extremes of floats, kernels reduce short stretches in float, and those
// results are merged here in double, so that the error of a sum does not grow with its length.
#include <cmath>

#include "core/loop_nest.h"
#include "core/strides.h"
#include "cpu/offers.h"
#include "cpu/reduce/vector_axis.h"
#include "ops/reduction.h"

namespace tilewise::cpu {
namespace {

constexpr int64_t stretch = 256;
constexpr int64_t longest_run = 16 * stretch;

struct ReductionLoops {
  explicit ReductionLoops(const Request& request) {
    const auto& op = std::get<Reduce>(request.op);
    const TensorInfo& input = request.input(0);
    const Dims shape = kept_shape(op, input.shape);
    Dims terms = input.shape;
    for (int axis = 0; axis < input.rank(); ++axis) terms[axis] /= shape[axis];
    kept = {shape, {input.strides, spread_over_input(op, request.output(), input.shape).strides}};
    reduced = {terms, {input.strides}};
    divisor = op.function == Reduce::Function::mean ? reduced.count() : 1;
  }

  LoopNest kept;     ///< over the input and the output
  LoopNest reduced;  ///< over the input
  int64_t divisor = 1;
};

struct Reduction : ReductionLoops {
  const Machine* machine;
  ReduceFunction function;

  float quotient(double total) const {
    return static_cast<float>(divisor == 1 ? total : total / static_cast<double>(divisor));
  }

  double merge(double total, double part) const {
    if (function == ReduceFunction::sum) return total + part;
    const bool better = function == ReduceFunction::min ? part < total : part > total;
    return better || std::isnan(part) ? part : total;
  }
};

/// For when the input is contiguous along a reduced axis.
Routine along_runs(const Reduction& r, int64_t run, const Loop& outputs) {
  const int64_t runs = r.reduced.count();
  const int64_t per_task = ceil_div(8192, run * runs);
  const int64_t groups = ceil_div(outputs.size, per_task);
  return {[=](const Call& call) {
    r.machine->pool.parallel_for(r.kept.count() * groups, [&](int64_t task, int /*worker*/) {
      const Offsets start = r.kept.offsets(task / groups);
      const int64_t begin = task % groups * per_task;
      const int64_t end = std::min(begin + per_task, outputs.size);
      if (runs == 1 && run <= longest_run) {
        return r.machine->kernels.reduce(
            {.function = r.function,
             .input = {call.input(0) + start[0] + begin * outputs.strides[0], 0, 1},
             .rows = 1,
             .columns = run,
             .channels = 1,
             .output = call.output() + start[1] + begin * outputs.strides[1],
             .divisor = static_cast<float>(r.divisor),
             .repeats = end - begin,
             .input_step = outputs.strides[0],
             .output_step = outputs.strides[1]});
      }
      for (int64_t i = begin; i < end; ++i) {
        double total = 0;
        for (int64_t j = 0; j < runs; ++j) {
          const float* values = call.input(0) + start[0] + i * outputs.strides[0] +
                                (j > 0 ? r.reduced.offsets(j)[0] : 0);
          for (int64_t first = 0; first < run; first += longest_run) {
            const int64_t count = std::min(longest_run, run - first);
            const float part = r.machine->kernels.reduce_run(r.function, values + first, count, 0);
            total = j == 0 && first == 0 ? part : r.merge(total, part);
          }
        }
        call.output()[start[1] + i * outputs.strides[1]] = r.quotient(total);
      }
    });
  }};
}

/// Otherwise the vectors lie across outputs: along `channels`, which is contiguous in the input.
Routine across_outputs(const Reduction& r, const Loop& channels, const Loop& pixels) {
  const int64_t groups = ceil_div(channels.size, stretch);
  const bool is_one_stretch =
      r.reduced.count() == 1 && pixels.size <= stretch && channels.strides[1] == 1;
  return {[=](const Call& call) {
    r.machine->pool.parallel_for(r.kept.count() * groups, [&](int64_t task, int /*worker*/) {
      const Offsets start = r.kept.offsets(task / groups);
      const int64_t first = task % groups * stretch;
      const int64_t count = std::min(stretch, channels.size - first);
      if (is_one_stretch) {
        return r.machine->kernels.reduce(
            {.function = r.function,
             .input = {call.input(0) + start[0] + first, 0, pixels.strides[0]},
             .rows = 1,
             .columns = pixels.size,
             .channels = count,
             .output = call.output() + start[1] + first,
             .divisor = static_cast<float>(r.divisor)});
      }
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
        call.output()[start[1] + (first + c) * channels.strides[1]] = r.quotient(totals[c]);
      }
    });
  }};
}

Routine configure_reduction(const Machine& machine, const Request& request) {
  const Reduce::Function function = std::get<Reduce>(request.op).function;
  Reduction reduction{ReductionLoops(request), &machine,
                      function == Reduce::Function::min   ? ReduceFunction::min
                      : function == Reduce::Function::max ? ReduceFunction::max
                                                          : ReduceFunction::sum};
  if (const std::optional<Loop> run = reduction.reduced.take_contiguous(0)) {
    const Loop outputs = reduction.kept.take_innermost();
    return along_runs(reduction, run->size, outputs);
  }
  const Loop channels = reduction.kept.take_contiguous(0).value_or(Loop{});
  const Loop pixels = reduction.reduced.take_innermost();
  return across_outputs(reduction, channels, pixels);
}

/// For the other types and for products, whose kernels hold their totals wide enough themselves.
Routine configure_typed_reduction(const Machine& machine, const Request& request) {
  const DType type = request.input(0).type;
  const auto fold = machine.typed_kernels.fold(std::get<Reduce>(request.op).function, type);
  ReductionLoops loops(request);
  const int64_t terms = loops.reduced.count();
  const Loop inner = loops.reduced.take_innermost();
  const Loop outputs = loops.kept.take_innermost();
  std::vector<Extent> outer;
  for (const Loop& loop : loops.reduced.loops()) outer.push_back({loop.size, loop.strides[0]});
  const int64_t width =
      outputs.strides[0] == 1 ? widest_fold : std::min(widest_fold, ceil_div(8192, terms));
  const int64_t groups = ceil_div(outputs.size, width);
  return {[=, &machine, size = size_of(type)](const Call& call) {
    machine.pool.parallel_for(loops.kept.count() * groups, [&](int64_t task, int /*worker*/) {
      const Offsets start = loops.kept.offsets(task / groups);
      const int64_t first = task % groups * width;
      fold({.input = call.inputs[0] + (start[0] + first * outputs.strides[0]) * size,
            .output = call.outputs[0] + (start[1] + first * outputs.strides[1]) * size,
            .count = std::min(width, outputs.size - first),
            .input_stride = outputs.strides[0],
            .output_stride = outputs.strides[1],
            .outer_terms = outer.data(),
            .outer_loops = static_cast<int>(outer.size()),
            .inner_terms = {inner.size, inner.strides[0]},
            .divisor = loops.divisor});
    });
  }};
}

/// A large input whose contiguous runs are very short is transposed first.
Layout layout_to_reduce(const Request& request) {
  const TensorInfo& input = request.input(0);
  if (input.elements() < 4096) return {};
  ReductionLoops loops(request);
  for (LoopNest* nest : {&loops.kept, &loops.reduced}) {
    if (nest->take_contiguous(0).value_or(Loop{}).size >= shortest_vector_run) return {};
  }
  // A broadcast would grow by being copied.
  if (footprint_of(input).size() < input.elements()) return {};
  return Layout::innermost(vector_axis_beside(input, -1).value());
}

}  // namespace

Offers offers(const Machine& machine, const Reduce& op, const Request& request) {
  if (op.function == Reduce::Function::product) return {};
  return sole_offer(machine, "fold", {layout_to_reduce(request)}, {}, configure_reduction);
}

Offers typed_offers(const Machine& machine, const Reduce& op, const Request& request) {
  const TensorInfo& input = request.input(0);
  if (input.elements() == 0 || machine.typed_kernels.fold(op.function, input.type) == nullptr)
    return {};
  return sole_offer(machine, "fold", {layout_to_reduce(request)}, {}, configure_typed_reduction);
}

}  // namespace tilewise::cpu
