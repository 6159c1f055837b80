#include "core/arithmetic.h"
#include "opencl/movement/strided_copy.h"
#include "ops/movement.h"

namespace tilewise::opencl {
namespace {

/// Innermost first.
using Axes = std::vector<abi::PadAxis>;

bool is_padded(const abi::PadAxis& axis) { return axis.count.value != axis.size; }

/// Joins an axis to the one inside it, if neither is padded and both tensors allow it.
bool try_merging(abi::PadAxis& inner, const abi::PadAxis& outer) {
  const auto continues = [&](int abi::PadAxis::*stride) {
    return outer.*stride == int64_t{inner.size} * inner.*stride;
  };
  if (is_padded(inner) || is_padded(outer) || !continues(&abi::PadAxis::target_stride) ||
      !continues(&abi::PadAxis::source_stride)) {
    return false;
  }
  inner.size *= outer.size;
  inner.count = divisor(inner.size);
  return true;
}

/// The launches of the pad kernel for one request.
class Padder {
 public:
  Padder(Launches& launches, const Request& request) : launches_(&launches) {
    const auto& op = std::get<Pad>(request.op);
    const TensorInfo& output = request.output();
    const Padding padding = padding_of(op, request.input(0));
    input_ = {Slot::input(0), padding.kept};
    interior_ = {Slot::output(), {output, offset_of(padding.before, output.strides)}};
    interior_.view.info.shape = padding.kept.info.shape;

    std::vector<int> sources;
    const Dims order = memory_order(output);
    for (int i = order.size() - 1; i >= 0; --i) {
      add_axis(op.mode, padding, static_cast<int>(order[i]), sources);
    }
    value_ = launches.table(fill_value(op.value, output));
    sources_ = launches.table(sources);
  }

  void add_whole() const { add(axes_); }
  void add_interior() const { add_copy(*launches_, input_, interior_); }

  /// One launch for the two borders of each axis, which later launches then leave out.
  void add_borders() const {
    Axes axes = axes_;
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      if (!is_padded(*axis)) continue;
      axis->count = divisor(axis->count.value - axis->size);
      axis->gap = axis->size;
      add(axes);
      if (axis->size == 0) return;
      axis->count = divisor(axis->size);
      axis->first = axis->gap = 0;
    }
  }

 private:
  void add_axis(Pad::Mode mode, const Padding& padding, int a, std::vector<int>& sources) {
    const int64_t size = input_.view.info.shape[a];
    const int64_t before = padding.before[a];
    const int64_t after = padding.after[a];
    abi::PadAxis axis{.count = divisor(before + size + after),
                      .first = narrow(-before),
                      .gap = 0,
                      .size = narrow(size),
                      .target_stride = narrow(interior_.view.info.strides[a]),
                      .source_stride = narrow(input_.view.info.strides[a]),
                      .sources = -1};
    if (is_padded(axis) && mode != Pad::Mode::constant) {
      for (int64_t i = -before; i < 0; ++i) sources.push_back(narrow(pad_source(mode, i, size)));
      axis.sources = narrow(std::ssize(sources));
      for (int64_t i = 0; i < after; ++i)
        sources.push_back(narrow(pad_source(mode, size + i, size)));
    }
    if (!is_padded(axis) && size == 1) return;
    if (axes_.empty() || !try_merging(axes_.back(), axis)) axes_.push_back(axis);
  }

  void add(const Axes& axes) const {
    abi::PadParameters p{1, narrow(std::ssize(axes)), {}};
    std::copy(axes.begin(), axes.end(), p.axes);
    for (const abi::PadAxis& axis : axes) p.count *= axis.count.value;
    launches_->add({"pad", {{"UNIT", unit_of(size_of(input_.view.info.type))}}}, p,
                   {interior_.origin(), input_.origin(), value_, sources_},
                   ceil_div(p.count, abi::per_streaming_item));
  }

  Launches* launches_;
  Region input_;
  Region interior_;
  Axes axes_;  // each covers the whole output
  Slot value_;
  Slot sources_;
};

void build_borders(Launches& launches, const Request& request) {
  Padder(launches, request).add_borders();
}

void build_stream(Launches& launches, const Request& request) {
  Padder(launches, request).add_whole();
}

void build_copy_and_border(Launches& launches, const Request& request) {
  const Padder padder(launches, request);
  padder.add_interior();
  padder.add_borders();
}

}  // namespace

Offers pad_offers(const Gpu& gpu, const Request& request) {
  const auto& op = std::get<Pad>(request.op);
  const Padding padding = padding_of(op, request.input(0));
  int64_t padded_axes = 0;
  int64_t places = 0;
  for (int axis = 0; axis < padding.before.size(); ++axis) {
    padded_axes += padding.before[axis] + padding.after[axis] > 0 ? 1 : 0;
    places += padding.before[axis] + padding.after[axis];
  }
  if (op.mode != Pad::Mode::constant && places > gpu.scratch_floats()) return {};
  if (request.is_in_place(0)) return sole_offer(gpu, {"border"}, build_borders);

  const TensorInfo& output = request.output();
  Offers offers;
  add_offers(gpu, {"copy"}, cost_by_copies(gpu, output, padding.kept.info.shape, 1 + padded_axes),
             build_copy_and_border, offers);
  add_offers(gpu, {"stream"}, cost_by_streaming(gpu, output, 1), build_stream, offers);
  return offers;
}

}  // namespace tilewise::opencl
