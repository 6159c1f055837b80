#include "cpu/resample/resize_roles.h"

#include <algorithm>

#include "core/strides.h"
#include "ops/resize.h"

namespace tilewise::cpu {

ResizeRoles::ResizeRoles(const Request& request)
    : type(request.output().type),
      element_size(size_of(type)),
      outside_value(fill_value(std::get<Resize>(request.op).outside_value, request.output())) {
  const TensorInfo& input = request.input(0);
  const TensorInfo& output = request.output();
  std::vector<ResampledAxis> axes;
  for (int axis = 0; axis < output.rank(); ++axis) {
    axes.push_back({output.shape[axis], input.strides[axis], output.strides[axis]});
  }
  std::vector<ResampledAxis> resized;
  std::array<bool, max_rank> is_resized{};
  for (ResizeAxis& table : resize_axes(std::get<Resize>(request.op), input.shape)) {
    ResampledAxis& axis = resized.emplace_back(axes[table.axis]);
    axis.taps = table.taps;
    axis.firsts = std::move(table.first);
    axis.weights = std::move(table.weights);
    if (std::ranges::count(table.outside, 1) > 0) axis.outside = std::move(table.outside);
    is_resized[table.axis] = true;
  }
  bool is_innermost_kept = false;
  for (const int64_t axis : memory_order(output)) {
    if (axes[axis].size == 1) continue;
    is_innermost_kept = !is_resized[axis];
    if (is_innermost_kept) planes.push_back(axes[axis]);
  }
  const auto take_last = [](std::vector<ResampledAxis>& list) {
    if (list.empty()) return ResampledAxis{};
    ResampledAxis last = std::move(list.back());
    list.pop_back();
    return last;
  };
  if (is_innermost_kept) depth = take_last(planes);
  columns = take_last(resized.empty() ? planes : resized);
  std::ranges::reverse(resized);
  rows = take_last(resized.empty() ? planes : resized);
  std::ranges::move(resized, std::back_inserter(planes));
}

int64_t ResizeRoles::plane_count() const {
  int64_t count = 1;
  for (const ResampledAxis& axis : planes) count *= axis.size;
  return count;
}

ResizeRoles::Plane ResizeRoles::plane_at(int64_t number) const {
  Plane plane;
  for (auto axis = planes.rbegin(); axis != planes.rend(); ++axis) {
    const int64_t index = number % axis->size;
    number /= axis->size;
    plane.index.insert(0, index);
    plane.is_outside = plane.is_outside || axis->is_outside(index);
    plane.output_offset += index * axis->output_stride;
  }
  return plane;
}

bool ResizeRoles::has_dense_rows() const {
  return (depth.size == 1 || depth.output_stride == 1) &&
         (columns.size == 1 || columns.output_stride == depth.size);
}

void ResizeRoles::store_pixels(const Kernels& kernels, const void* pixels, int64_t count,
                               std::byte* target) const {
  kernels.copy_matrix({element_size, count, depth.size, pixels, depth.size, 1, target,
                       columns.output_stride, depth.output_stride});
}

void ResizeRoles::fill_outside(const Kernels& kernels, Range pixels, bool is_row_outside,
                               std::byte* row) const {
  if (!is_row_outside && columns.outside.empty()) return;
  for (int64_t x = pixels.begin; x < pixels.end; ++x) {
    if (!is_row_outside && !columns.is_outside(x)) continue;
    kernels.copy_matrix({element_size, 1, depth.size, outside_value.data(), 0, 0,
                         row + x * columns.output_stride * element_size, 0, depth.output_stride});
  }
}

}  // namespace tilewise::cpu
