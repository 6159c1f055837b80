#include "opencl/pieces.h"

#include "core/fail.h"
#include "opencl/cut.h"

namespace tilewise::opencl {
namespace {

std::vector<int64_t> reaches_of(const Request& request) {
  std::vector<int64_t> reaches{reach_of(request.output())};
  for (const Operand& input : request.inputs) reaches.push_back(reach_of(input.info));
  return reaches;
}

/// Halves it, along an axis that shortens its widest tensor, until all can be indexed.
bool add_pieces(const Gpu& gpu, const Piece& whole, std::vector<Piece>& pieces) {
  if (gpu.can_index(whole.request)) {
    pieces.push_back(whole);
    return true;
  }
  const std::vector<int64_t> reaches = reaches_of(whole.request);
  const auto widest = std::max_element(reaches.begin(), reaches.end()) - reaches.begin();
  const auto is_shorter = [&](const std::optional<Piece>& half) {
    return half && 4 * reaches_of(half->request)[widest] <= 3 * reaches[widest];
  };
  const Dims& shape = whole.request.output().shape;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const int64_t middle = shape[axis] / 2;
    const std::optional<Piece> first = piece_of(whole, {axis, {0, middle}});
    const std::optional<Piece> second = piece_of(whole, {axis, {middle, shape[axis]}});
    if (is_shorter(first) && is_shorter(second)) {
      return add_pieces(gpu, first.value(), pieces) && add_pieces(gpu, second.value(), pieces);
    }
  }
  return false;
}

/// None, if it cannot be cut small enough.
std::vector<Piece> pieces_of(const Gpu& gpu, const Request& request) {
  std::vector<Piece> pieces;
  if (!add_pieces(gpu, Piece(request), pieces)) pieces.clear();
  return pieces;
}

/// The cuts depend on the strides, so this leaves the runtime no choice that could spoil them.
void fix_layouts(Offer& offer, const Operator& op) {
  if (offer.output == Layout{} && !works_by_position(op)) offer.output = Layout::dense();
  // An input that was placed with gaps would be out of the reach of the step that writes it.
  if (std::holds_alternative<Pad>(op)) offer.inputs = {Layout::dense()};
}

/// With the strides that it will have if the offer is taken.
Request arranged_for(const Offer& offer, Request request) {
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const Layout layout = offer.input(i);
    if (!layout.accepts(request.input(i))) request.inputs[i] = layout.arrange(request.input(i));
  }
  if (!offer.output.accepts(request.output())) {
    request.outputs[0] = offer.output.arrange(request.output());
  }
  return request;
}

/// The pieces share their scratch memory, and their packed weights.
Routine in_turn(std::vector<Piece> pieces, std::vector<Routine> routines) {
  Routine all;
  for (const Routine& routine : routines) {
    all.workspace_bytes = std::max(all.workspace_bytes, routine.workspace_bytes);
    if (routine.explain_fault) all.explain_fault = routine.explain_fault;
    all.kernels.insert(all.kernels.end(), routine.kernels.begin(), routine.kernels.end());
  }
  all.enqueue = [pieces = std::move(pieces),
                 routines = std::move(routines)](const DeviceCall& call) {
    std::vector<Place> inputs(call.inputs.size());
    for (size_t index = 0; index < pieces.size(); ++index) {
      const Piece& piece = pieces[index];
      std::transform(call.inputs.begin(), call.inputs.end(), piece.input_offsets.begin(),
                     inputs.begin(), std::plus());
      routines[index].enqueue({call.stream, inputs, call.output + piece.output_offset,
                               call.workspace, call.overflow_flag, call.fault});
    }
  };
  return all;
}

}  // namespace

Offers in_pieces(const Gpu& gpu, const Request& request, Offers offers) {
  if (!request.fusion.empty()) return {};
  for (Offer& offer : offers) {
    fix_layouts(offer, request.op);
    offer.configure = [&gpu, configure = std::move(offer.configure)](const Request& placed,
                                                                     WeightCache& cache) {
      std::vector<Piece> pieces = pieces_of(gpu, placed);
      require(!pieces.empty(), "its tensors reach too far for OpenCL: make the inputs dense");
      std::vector<Routine> routines;
      routines.reserve(pieces.size());
      for (const Piece& piece : pieces) routines.push_back(configure(piece.request, cache));
      return in_turn(std::move(pieces), std::move(routines));
    };
  }
  std::erase_if(offers, [&](const Offer& offer) {
    return pieces_of(gpu, arranged_for(offer, request)).empty();
  });
  return offers;
}

}  // namespace tilewise::opencl
