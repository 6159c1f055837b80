#include "cpu/movement/assembly.h"

namespace tilewise::cpu {
namespace {

/// `count` elements along an axis, from `start` on and `step` apart.
View run_of(View view, int axis, int64_t start, int64_t count, int64_t step = 1) {
  view.offset += start * view.info.strides[axis];
  view.info.shape[axis] = count;
  view.info.strides[axis] *= step;
  return view;
}

/// Fills `count` places of an axis from `start` on, out of the `size` elements from `before` on.
/// It is one copy for each stretch over which the source moves evenly.
void repeat_along(Assembly& assembly, const View& region, int axis, Pad::Mode mode, int64_t before,
                  int64_t size, int64_t start, int64_t count) {
  const auto source = [&](int64_t place) {
    return before + pad_source(mode, place - before, size);
  };
  for (const int64_t end = start + count; start < end;) {
    const int64_t first = source(start);
    const int64_t step = source(start + 1) - first;
    // A step of one goes on to an end of the axis. Any other is a turn or a jump, made just once.
    const int64_t even = step == 1 ? before + size - first : step == -1 ? first - before + 1 : 2;
    const bool stands_still = mode == Pad::Mode::edge || size == 1;
    const int64_t length = stands_still ? end - start : std::min(even, end - start);
    assembly.copy_within_output(run_of(region, axis, first, length, step),
                                run_of(region, axis, start, length));
    start += length;
  }
}

}  // namespace

void Assembly::copy_input(size_t input, const View& from, const View& to) {
  add(from, to, input, std::nullopt);
}

void Assembly::copy_within_output(const View& from, const View& to) {
  add(from, to, std::nullopt, std::nullopt);
}

void Assembly::fill(const ElementBytes& value, const View& to) {
  View everywhere{to.info};
  everywhere.info.strides = Dims::filled(to.info.rank(), 0);
  add(everywhere, to, std::nullopt, value);
}

void Assembly::add(const View& from, const View& to, std::optional<size_t> input,
                   std::optional<ElementBytes> value) {
  if (to.info.elements() == 0) return;
  const int64_t size = size_of(to.info.type);
  pieces_.push_back({StridedCopy(*machine_, from.info, to.info), input, value, from.offset * size,
                     to.offset * size});
}

Routine Assembly::routine() const {
  return {[pieces = pieces_](const Call& call) {
    for (const Piece& piece : pieces) {
      const std::byte* source = piece.input   ? call.inputs[*piece.input]
                                : piece.value ? piece.value->data()
                                              : call.outputs[0];
      piece.copy.run(source + piece.source_offset, call.outputs[0] + piece.target_offset);
    }
  }};
}

Assembly assemble_padded(const Machine& machine, const Padding& padding, Pad::Mode mode,
                         const ElementBytes& value, const TensorInfo& output, bool in_place) {
  Assembly assembly(machine);
  const Dims& kept = padding.kept.info.shape;
  View done{output, offset_of(padding.before, output.strides)};
  done.info.shape = kept;
  if (!in_place) assembly.copy_input(0, padding.kept, done);

  // What is done grows an axis at a time, from the innermost out, which makes the corners right and
  // the later copies long.
  const Dims order = memory_order(output);
  for (int i = order.size() - 1; i >= 0; --i) {
    const int axis = static_cast<int>(order[i]);
    const int64_t before = padding.before[axis];
    done = run_of(done, axis, -before, output.shape[axis]);
    const auto fill_border = [&](int64_t start, int64_t count) {
      if (mode == Pad::Mode::constant)
        return assembly.fill(value, run_of(done, axis, start, count));
      repeat_along(assembly, done, axis, mode, before, kept[axis], start, count);
    };
    fill_border(0, before);
    fill_border(before + kept[axis], padding.after[axis]);
  }
  return assembly;
}

}  // namespace tilewise::cpu
