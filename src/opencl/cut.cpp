#include "opencl/cut.h"

#include "ops/resize.h"

namespace tilewise::opencl {
namespace {

template <typename Op, typename... Ops>
concept OneOf = (std::same_as<Op, Ops> || ...);

template <typename Op>
concept Broadcasting = OneOf<Op, Unary, Binary, ScaledMultiply, Where, Cast, Quantize, Dequantize>;

void slice_input(Piece& piece, size_t index, const Cut& cut) {
  Operand& input = piece.request.inputs[index];
  const View view = sliced(input.info, cut.axis, cut.range.begin, cut.range.end);
  input.info = view.info;
  if (input.constant) input.constant = view_of(*input.constant, view);
  piece.input_offsets[index] += view.offset * size_of(view.info.type);
}

void slice_unless_broadcast(Piece& piece, size_t index, const Cut& cut) {
  const TensorInfo& input = piece.request.input(index);
  const int axis = cut.axis + input.rank() - piece.request.output().rank();
  if (axis >= 0 && input.shape[axis] > 1) slice_input(piece, index, {axis, cut.range});
}

/// It always succeeds.
bool slice_first(Piece& piece, const Cut& cut) {
  slice_input(piece, 0, cut);
  return true;
}

/// Takes whole images, or the rows that the windows of the cut reach.
bool slice_windows(const Window& y, Pads2d& pads, Piece& piece, const Cut& cut) {
  if (cut.axis != 2) return cut.axis == 0 && slice_first(piece, cut);
  const Range reached{y.position(cut.range.begin), y.position(cut.range.end - 1) + y.extent()};
  const Range inside{std::max<int64_t>(reached.begin, 0), std::min(reached.end, y.input)};
  pads.top = inside.begin - reached.begin;
  // What a partial window reaches beyond the pads does not count as more of them.
  pads.bottom = std::min(reached.end - inside.end, std::max<int64_t>(y.pad_after, 0));
  return inside.size() > 0 && slice_first(piece, {2, inside});
}

// Each of these narrows the inputs, and the operator if it must, or else returns false.

template <typename Op>
bool cut_inputs(Op& /*op*/, Piece& /*piece*/, const Cut& /*cut*/) {
  return false;
}

template <Broadcasting Op>
bool cut_inputs(Op& /*op*/, Piece& piece, const Cut& cut) {
  for (size_t i = 0; i < piece.request.inputs.size(); ++i) slice_unless_broadcast(piece, i, cut);
  return true;
}

bool cut_inputs(Lookup& /*op*/, Piece& piece, const Cut& cut) { return slice_first(piece, cut); }

bool cut_inputs(Conv2d& op, Piece& piece, const Cut& cut) {
  const Window2d window = window_of(op, piece.request.input(0).shape, piece.request.input(1).shape);
  return slice_windows(window.y, op.pads, piece, cut);
}

bool cut_inputs(Pool2d& op, Piece& piece, const Cut& cut) {
  return slice_windows(window_of(op, piece.request.input(0).shape).y, op.pads, piece, cut);
}

bool cut_inputs(Deconv2d& /*op*/, Piece& piece, const Cut& cut) {
  return cut.axis == 0 && slice_first(piece, cut);
}

bool cut_inputs(MatMul& /*op*/, Piece& piece, const Cut& cut) {
  const int rows = piece.request.output().rank() - 2;
  if (cut.axis > rows) return false;
  slice_unless_broadcast(piece, 0, cut);
  if (cut.axis < rows) slice_unless_broadcast(piece, 1, cut);
  return true;
}

bool cut_inputs(BlockMatMul& /*op*/, Piece& piece, const Cut& cut) {
  return cut.axis < piece.request.output().rank() - 1 && slice_first(piece, cut);
}

bool cut_inputs(Reduce& op, Piece& piece, const Cut& cut) {
  if (op.keep_dims) return slice_first(piece, cut);
  const int rank = piece.request.input(0).rank();
  Dims kept = all_axes(rank);
  for (const int64_t axis : op.axes) {
    const auto* place = std::find(kept.begin(), kept.end(), normalize_axis(axis, rank));
    if (place != kept.end()) kept.erase(static_cast<int>(place - kept.begin()));
  }
  return slice_first(piece, {static_cast<int>(kept[cut.axis]), cut.range});
}

template <OneOf<Softmax, TopIndices> Op>
bool cut_inputs(Op& op, Piece& piece, const Cut& cut) {
  const int axis = normalize_axis(op.axis, piece.request.output().rank());
  return cut.axis != axis && slice_first(piece, cut);
}

bool cut_inputs(LayerNorm& op, Piece& piece, const Cut& cut) {
  const int axis = normalize_axis(op.axis, piece.request.output().rank());
  return cut.axis < axis && slice_first(piece, cut);
}

template <OneOf<BatchNorm, InstanceNorm> Op>
bool cut_inputs(Op& /*op*/, Piece& piece, const Cut& cut) {
  if (std::same_as<Op, InstanceNorm> && cut.axis > 1) return false;
  for (size_t i = 1; cut.axis == 1 && i < piece.request.inputs.size(); ++i) {
    slice_input(piece, i, {0, cut.range});
  }
  return slice_first(piece, cut);
}

bool cut_inputs(Resize& op, Piece& piece, const Cut& cut) {
  const Dims& shape = piece.request.input(0).shape;
  for (const ResizeAxis& resized : resize_axes(op, shape)) {
    if (resized.axis == cut.axis) return false;
  }
  const int listed = cut.axis + op.size.size() - shape.size();
  if (listed >= 0) op.size[listed] = cut.range.size();
  return slice_first(piece, cut);
}

bool cut_inputs(Pad& op, Piece& piece, const Cut& cut) {
  const int rank = piece.request.output().rank();
  const int64_t listed = cut.axis + std::ssize(op.amounts) - rank;
  const auto [before, after] = listed >= 0 ? op.amounts[listed] : Pad::Amount{};
  return before == 0 && after == 0 && piece.request.input(0).rank() == rank &&
         slice_first(piece, cut);
}

template <typename Op>
bool cut_inputs(Quantized<Op>& quantized, Piece& piece, const Cut& cut) {
  return cut_inputs(quantized.op, piece, cut);
}

/// A last window that begins in the pads may be dropped, or be refused on its own.
bool gives_its_output(const Request& request) {
  const Validation valid = validate(request.op, request.input_infos());
  return valid && valid.outputs[0].shape == request.output().shape;
}

}  // namespace

bool works_by_position(const Operator& op) {
  const auto of_operator = []<typename Op>(const Op& /*op*/) {
    return Broadcasting<Op> || OneOf<Op, Quantized<Binary>, Lookup, BatchNorm>;
  };
  return std::visit(of_operator, op);
}

std::optional<Piece> piece_of(Piece whole, const Cut& cut) {
  const auto for_operator = [&](auto& op) { return cut_inputs(op, whole, cut); };
  if (!std::visit(for_operator, whole.request.op)) return std::nullopt;
  const View output = sliced(whole.request.output(), cut.axis, cut.range.begin, cut.range.end);
  whole.request.outputs[0] = output.info;
  whole.output_offset += output.offset * size_of(output.info.type);
  if (!gives_its_output(whole.request)) return std::nullopt;
  return whole;
}

}  // namespace tilewise::opencl
