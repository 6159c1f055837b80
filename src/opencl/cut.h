// The part of a request that computes a slice of its output.
#pragma once

#include "backend/backend.h"
#include "ops/window.h"

namespace tilewise::opencl {

struct Piece {
  explicit Piece(Request whole) : request(std::move(whole)), input_offsets(request.inputs.size()) {}

  Request request;
  // In bytes, from the tensors of the whole.
  std::vector<int64_t> input_offsets;
  int64_t output_offset = 0;
};

/// Those places along an axis of the output.
struct Cut {
  int axis;
  Range range;
};

/// Whether each output depends only on the inputs at its own place, so that any cut will do.
bool works_by_position(const Operator& op);

/// Nothing, if the operator cannot be cut there. The request must have no fusion.
std::optional<Piece> piece_of(Piece whole, const Cut& cut);

}  // namespace tilewise::opencl
