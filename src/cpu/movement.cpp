// Copy, Fill, Pad, Concat and the views, each as an assembly of strided copies.
#include "cpu/assembly.h"
#include "cpu/offers.h"

namespace tilewise::cpu {
namespace {

Routine configure_copy(const Machine& machine, const Request& request) {
  View from{request.input(0)};
  View to{request.output()};
  if (std::holds_alternative<Reshape>(request.op)) {
    to = view_of(Reshape{from.info.shape}, to.info).value();  // it has one, being dense
  } else if (is_view(request.op)) {
    from = view_of(request.op, from.info).value();
  }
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

}  // namespace

Offers movement_offers(const Machine& machine, const Request& request) {
  const Operator& op = request.op;
  if (std::holds_alternative<Copy>(op) || is_view(op)) {
    const Layout output = std::holds_alternative<Reshape>(op) ? Layout::dense() : Layout{};
    return sole_offer(machine, "copy", {}, output, configure_copy);
  }
  if (std::holds_alternative<Fill>(op)) return sole_offer(machine, "fill", {}, {}, configure_fill);
  if (std::holds_alternative<Concat>(op))
    return sole_offer(machine, "copy", {}, {}, configure_concat);
  if (const auto* pad = std::get_if<Pad>(&op);
      pad != nullptr && has_few_repeats(*pad, request.input(0))) {
    return sole_offer(machine, request.is_in_place(0) ? "border" : "copy", {}, {}, configure_pad);
  }
  return {};
}

}  // namespace tilewise::cpu
