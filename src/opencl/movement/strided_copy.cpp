#include "opencl/movement/strided_copy.h"

#include "core/arithmetic.h"
#include "core/element.h"
#include "ops/movement.h"
#include "ops/window.h"

namespace tilewise::opencl {
namespace {

// The tensors of the loops here.
constexpr int target = 0;
constexpr int source = 1;

void add_halves(Launches& launches, const Region& from, const Region& to) {
  const TensorInfo& larger =
      reach_of(from.view.info) > reach_of(to.view.info) ? from.view.info : to.view.info;
  Dims order = memory_order(larger);
  while (larger.shape[static_cast<int>(order[0])] == 1) order.erase(0);
  const int axis = static_cast<int>(order[0]);
  const int64_t middle = larger.shape[axis] / 2;
  for (const Range half : {Range{0, middle}, Range{middle, larger.shape[axis]}}) {
    const auto part_of = [&](const Region& whole) {
      return Region{whole.origin(), sliced(whole.view.info, axis, half.begin, half.end)};
    };
    add_copy(launches, part_of(from), part_of(to));
  }
}

void add_requantization(Launches& launches, const Loops& loops, const Requantization& change,
                        DType type, std::vector<Slot> tensors) {
  const IntegerRange range = range_of(type);
  const abi::RequantizeParameters p{argument(loops),
                                    change.from_zero,
                                    change.multiplier,
                                    change.to_zero,
                                    static_cast<float>(range.lowest),
                                    static_cast<float>(range.highest)};
  const std::string element = unit_of(size_of(type)).substr(range.lowest < 0 ? 1 : 0);
  launches.add({"requantize", {{"ELEMENT", element}}}, p, std::move(tensors),
               ceil_div(p.elements.count, abi::per_item));
}

/// If the two are contiguous along different loops, both long enough to pay for it.
bool try_transposing(Launches& launches, Loops loops, int64_t bytes,
                     const std::vector<Slot>& tensors) {
  constexpr int64_t side = abi::transpose_side;
  const auto is_contiguous = [](const Loop& loop, int tensor) {
    return loop.strides[tensor] == 1 && loop.size >= side / 2;
  };
  if (loops.size() < 2 || !is_contiguous(loops.back(), target)) return false;
  if (side * (side + 1) * bytes > launches.gpu().limits.local_memory) return false;
  const Loop x = loops.back();
  loops.pop_back();
  const auto found = std::find_if(loops.begin(), loops.end(),
                                  [&](const Loop& loop) { return is_contiguous(loop, source); });
  if (found == loops.end() || std::abs(x.strides[source]) <= 1) return false;
  const Loop y = *found;
  loops.erase(found);

  const abi::TransposeParameters p{.planes = argument(loops),
                                   .size = point(y.size, x.size),
                                   .tiles_across = divisor(ceil_div(x.size, side)),
                                   .tiles_down = divisor(ceil_div(y.size, side)),
                                   .target_row_stride = narrow(y.strides[target]),
                                   .source_column_stride = narrow(x.strides[source])};
  const KernelSpec spec{"transpose", {{"UNIT", unit_of(bytes)}}};
  launches.add_groups(spec, p, tensors, p.planes.count * p.tiles_across.value * p.tiles_down.value,
                      launches.group_size(spec));
  return true;
}

/// Makes the loops count pairs of units, if every pair is contiguous in both tensors.
bool try_pairing(Loops& loops) {
  if (loops.empty()) return false;
  Loops paired = loops;
  Loop& inner = paired.back();
  if (inner.strides[target] != 1 || inner.strides[source] != 1 || inner.size % 2 != 0) return false;
  inner.size /= 2;
  for (Loop& loop : std::span(paired).first(paired.size() - 1)) {
    if (loop.strides[target] % 2 != 0 || loop.strides[source] % 2 != 0) return false;
    loop.strides = {loop.strides[target] / 2, loop.strides[source] / 2};
  }
  loops = paired;
  return true;
}

}  // namespace

std::string unit_of(int64_t bytes) {
  return bytes == 1   ? "uchar"
         : bytes == 2 ? "ushort"
         : bytes == 4 ? "uint"
         : bytes == 8 ? "ulong"
                      : "uint4";
}

void add_copy(Launches& launches, const Region& from, const Region& to) {
  const TensorInfo& info = to.view.info;
  if (info.elements() == 0) return;
  if (!launches.gpu().can_index(from.view.info) || !launches.gpu().can_index(info)) {
    return add_halves(launches, from, to);
  }
  Loops loops = loops_over(info.shape, {info.strides, from.view.info.strides});
  const std::vector<Slot> tensors{to.origin(), from.origin()};
  if (const auto change = requantization(from.view.info, info)) {
    return add_requantization(launches, loops, *change, info.type, tensors);
  }
  int64_t unit = size_of(info.type);
  if (try_transposing(launches, loops, unit, tensors)) return;

  constexpr int64_t widest = 16;
  const int64_t offsets = tensors[target].offset | tensors[source].offset;
  while (unit < widest && offsets % (2 * unit) == 0 && try_pairing(loops)) unit *= 2;
  const abi::CopyParameters p{argument(loops)};
  launches.add({"copy", {{"UNIT", unit_of(unit)}}}, p, tensors,
               ceil_div(p.elements.count, abi::per_item));
}

double cost_by_copies(const Gpu& gpu, const TensorInfo& whole, const Dims& part, int64_t launches) {
  const Loops loops = loops_over(part, {whole.strides});
  const auto run =
      static_cast<double>((loops.empty() ? 1 : loops.back().size) * size_of(whole.type));
  constexpr double wasted_bytes = 256;
  const double floats = static_cast<double>(bytes_of(whole)) / 4 * (1 + wasted_bytes / (run + 1));
  return static_cast<double>(launches) * Gpu::launch_cycles + gpu.memory_cycles(2 * floats);
}

double cost_by_streaming(const Gpu& gpu, const TensorInfo& whole, int64_t launches) {
  // A small element takes as long as a float.
  const int64_t floats = whole.elements() * ceil_div(size_of(whole.type), 4);
  return static_cast<double>(launches) * Gpu::launch_cycles +
         gpu.memory_cycles(2.3 * static_cast<double>(floats));
}

}  // namespace tilewise::opencl
