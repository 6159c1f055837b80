#include "ops/resize.h"

#include "core/element.h"
#include "opencl/offers.h"
#include "opencl/resample/sampling_parameters.h"
#include "ops/movement.h"

namespace tilewise::opencl {
namespace {

/// Those of all the axes of one pass.
struct Tables {
  std::vector<int> firsts;
  std::vector<float> weights;

  abi::ResizeAxis add(const ResizeAxis& axis, int64_t input_stride) {
    const abi::ResizeAxis where{narrow(axis.taps), narrow(input_stride), narrow(std::ssize(firsts)),
                                narrow(std::ssize(weights))};
    for (size_t i = 0; i < axis.first.size(); ++i) {
      firsts.push_back(axis.outside[i] != 0 ? -1 : narrow(axis.first[i]));
    }
    weights.insert(weights.end(), axis.weights.begin(), axis.weights.end());
    return where;
  }
};

struct Side {
  Slot slot;
  TensorInfo info;
};

/// Along no more than two axes.
void add_pass(Launches& launches, const Resize& op, std::span<const ResizeAxis> axes,
              const Side& from, const Side& to) {
  const Dims none = Dims::filled(to.info.rank(), 0);
  StrideList strides{to.info.strides, from.info.strides, none, none};
  Tables tables;
  const abi::ResizeAxis unchanged = tables.add({0, 1, {0}, {1}, {0}}, 0);
  abi::ResizeParameters p{{}, unchanged, unchanged, 0};
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = axes[i].axis;
    (i == 0 ? p.outer : p.inner) = tables.add(axes[i], from.info.strides[axis]);
    strides[1][axis] = 0;
    strides[2 + i][axis] = 1;
  }
  p.elements = argument(loops_over(to.info.shape, strides));
  p.outside_value = static_cast<float>(
      load_as<double>(to.info.type, fill_value(op.outside_value, to.info).data()));
  launches.add_for_types(
      {"resize"}, p,
      {from.slot, to.slot, launches.table(tables.firsts), launches.table(tables.weights)},
      p.elements.count);
}

/// `info` after a pass that is not the last.
TensorInfo resized(TensorInfo info, std::span<const ResizeAxis> axes) {
  for (const ResizeAxis& axis : axes) info.shape[axis.axis] = std::ssize(axis.first);
  info.type = DType::f32;
  return dense(info);
}

void build_resize(Launches& launches, const Request& request) {
  const auto& op = std::get<Resize>(request.op);
  const std::vector<ResizeAxis> axes = resize_axes(op, request.input(0).shape);
  std::span<const ResizeAxis> left = axes;
  Side from{Slot::input(0), request.input(0)};
  for (; left.size() > 2; left = left.subspan(2)) {
    const TensorInfo info = resized(from.info, left.first(2));
    const Side to{launches.scratch(info.elements()), info};
    add_pass(launches, op, left.first(2), from, to);
    from = to;
  }
  add_pass(launches, op, left, from, {Slot::output(), request.output()});
}

}  // namespace

Offers offers(const Gpu& gpu, const Resize& op, const Request& request) {
  const std::vector<ResizeAxis> axes = resize_axes(op, request.input(0).shape);
  int64_t floats = 0;
  TensorInfo between = request.input(0);
  for (size_t i = 0; i < axes.size(); ++i) {
    floats += std::ssize(axes[i].weights);
    between = resized(between, {&axes[i], 1});
    if (i % 2 == 1 && i + 1 < axes.size()) floats += between.elements();
  }
  // Between passes, an outside value would be taken for an element.
  const bool crops_twice = axes.size() > 2 && op.coordinates == Resize::Coordinates::crop;
  if (floats > gpu.scratch_floats() || crops_twice) return {};
  return sole_offer(gpu, {"separable"}, build_resize);
}

}  // namespace tilewise::opencl
