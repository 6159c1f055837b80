// Copy, Fill, Pad, Concat and the views, each as an assembly of strided copies.
#include "cpu/movement/assembly.h"
#include "cpu/movement/streamed_rows.h"
#include "cpu/offers.h"

namespace tilewise::cpu {
namespace {

Routine configure_copy(const Machine& machine, const Request& request) {
  const auto [from, to] = copy_views(request.op, request.input(0), request.output());
  Assembly assembly(machine);
  assembly.copy_input(0, from, to);
  return assembly.routine();
}

Routine configure_fill(const Machine& machine, const Request& request) {
  Assembly assembly(machine);
  assembly.fill(fill_value(std::get<Fill>(request.op).value, request.output()), {request.output()});
  return assembly.routine();
}

Routine configure_pad(const Machine& machine, const Request& request) {
  const auto& op = std::get<Pad>(request.op);
  return assemble_padded(machine, padding_of(op, request.input(0)), op.mode,
                         fill_value(op.value, request.output()), request.output(),
                         request.is_in_place(0))
      .routine();
}

Routine configure_concat(const Machine& machine, const Request& request) {
  const int axis = normalize_axis(std::get<Concat>(request.op).axis, request.output().rank());
  Assembly assembly(machine);
  int64_t start = 0;
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const int64_t stop = start + request.input(i).shape[axis];
    if (!request.is_in_place(i)) {
      assembly.copy_input(i, {request.input(i)}, sliced(request.output(), axis, start, stop));
    }
    start = stop;
  }
  return assembly.routine();
}

/// A border that repeats its axis very many times would be as many copies.
bool has_few_repeats(const Pad& op, const TensorInfo& input) {
  if (op.mode == Pad::Mode::constant || op.mode == Pad::Mode::edge) return true;
  const Padding padding = padding_of(op, input);
  for (int axis = 0; axis < padding.before.size(); ++axis) {
    const int64_t size = padding.kept.info.shape[axis];
    if (size > 1 && (padding.before[axis] + padding.after[axis]) / size > 1024) return false;
  }
  return true;
}

using Configure = Routine (*)(const Machine&, const Request&);
using TryConfigure = std::optional<Routine> (*)(const Machine&, const Request&);

/// For Pad and Concat: strided copies, or a stream, which falls back on those if it must.
Offers copy_or_stream(const Machine& machine, const Request& request, Configure copy,
                      TryConfigure stream) {
  const std::vector<bool>& in_place = request.in_place;
  if (std::find(in_place.begin(), in_place.end(), true) != in_place.end()) {
    const bool is_pad = std::holds_alternative<Pad>(request.op);
    return sole_offer(machine, is_pad ? "border" : "copy", {}, {}, copy);
  }
  Offers offers = sole_offer(machine, "copy", {}, {}, copy);
  const auto configure = [=, &machine](const Request& placed, WeightCache& /*cache*/) {
    std::optional<Routine> routine = stream(machine, placed);
    return routine ? std::move(*routine) : copy(machine, placed);
  };
  // A core cannot count on much more than this of a cache that it shares with many.
  const bool is_cached =
      bytes_of(request.output()) < std::min<int64_t>(machine.processor.l3, 16 << 20);
  offers.push_back({.algorithm = "stream", .configure = configure, .cost = is_cached ? 1.0 : -1.0});
  return offers;
}

}  // namespace

Offers movement_offers(const Machine& machine, const Request& request) {
  const Operator& op = request.op;
  if (std::holds_alternative<Copy>(op) || is_view(op)) {
    const Layout output = std::holds_alternative<Reshape>(op) ? Layout::dense() : Layout{};
    return sole_offer(machine, "copy", {}, output, configure_copy);
  }
  if (std::holds_alternative<Fill>(op)) return sole_offer(machine, "fill", {}, {}, configure_fill);
  if (std::holds_alternative<Concat>(op)) {
    return copy_or_stream(machine, request, configure_concat, stream_concat);
  }
  const auto* pad = std::get_if<Pad>(&op);
  if (pad == nullptr || !has_few_repeats(*pad, request.input(0))) return {};
  return copy_or_stream(machine, request, configure_pad, stream_pad);
}

}  // namespace tilewise::cpu
