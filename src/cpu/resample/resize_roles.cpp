#include "cpu/resample/resize_roles.h"

#include <algorithm>

#include "core/strides.h"
#include "ops/resize.h"

namespace tilewise::cpu {
namespace {

/// Those that matter, from the output's outermost to its innermost.
std::vector<ResampledAxis> axes_of(const Request& request) {
  const TensorInfo& input = request.input(0);
  const TensorInfo& output = request.output();
  std::vector<ResizeAxis> tables = resize_axes(std::get<Resize>(request.op), input.shape);
  std::vector<ResampledAxis> axes;
  for (const int64_t each : memory_order(output)) {
    const int index = static_cast<int>(each);
    ResampledAxis axis{output.shape[index], input.strides[index], output.strides[index]};
    for (ResizeAxis& table : tables) {
      if (table.axis != index) continue;
      axis.taps = table.taps;
      axis.firsts = std::move(table.first);
      axis.weights.assign(table.weights.begin(), table.weights.end());
      if (std::count(table.outside.begin(), table.outside.end(), 1) > 0) {
        axis.outside = std::move(table.outside);
      }
    }
    if (axis.size > 1 || axis.is_resized()) axes.push_back(std::move(axis));
  }
  return axes;
}

/// Takes out the innermost axis that is resized, or else the innermost, or else one of size 1.
ResampledAxis take_axis(std::vector<ResampledAxis>& axes) {
  if (axes.empty()) return {};
  auto found = std::find_if(axes.rbegin(), axes.rend(), std::mem_fn(&ResampledAxis::is_resized));
  if (found == axes.rend()) found = axes.rbegin();
  ResampledAxis taken = std::move(*found);
  axes.erase(std::prev(found.base()));
  return taken;
}

Range doubled_range(const ResampledAxis& axis) {
  const auto repeats = [&](int64_t i) {
    if (i < 0 || i + 2 >= axis.size || axis.first(i + 2) != axis.first(i) + 1) return false;
    const std::span<const float> weights = axis.weights_of(i);
    return std::equal(weights.begin(), weights.end(), axis.weights_of(i + 2).begin()) &&
           std::count(weights.begin(), weights.end(), 0.0F) == 0;
  };
  Range range{axis.size / 2, axis.size / 2};
  while (repeats(range.begin - 1)) --range.begin;
  while (repeats(range.end)) ++range.end;
  return range.size() < 2 ? Range{0, 0} : Range{range.begin, range.end + 2};
}

}  // namespace

ResizeRoles::ResizeRoles(const Request& request) : planes(axes_of(request)) {
  if (!planes.empty() && !planes.back().is_resized()) {
    depth = std::move(planes.back());
    planes.pop_back();
  }
  columns = take_axis(planes);
  rows = take_axis(planes);
  if (depth.size == 1 && columns.input_stride == 1 && columns.taps <= 2) {
    doubled = doubled_range(columns);
  }
}

}  // namespace tilewise::cpu
