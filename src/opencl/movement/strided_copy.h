#pragma once

#include "opencl/movement/movement_parameters.h"
#include "opencl/offers.h"

namespace tilewise::opencl {

/// A view of a tensor that a run will bring.
struct Region {
  Slot slot;
  View view;

  /// Its element whose indices are all 0.
  Slot origin() const { return slot + view.offset * size_of(view.info.type); }
};

/// The OpenCL type that moves that many bytes at once.
std::string unit_of(int64_t bytes);

/// For regions of one shape, of any size. It requantises where their quantisations differ.
void add_copy(Launches& launches, const Region& from, const Region& to);

/// What it costs to write `whole` by `launches` copies, of which one writes a part of that shape.
/// Copies move whole vectors, but where their runs are short they leave lines half written.
double cost_by_copies(const Gpu& gpu, const TensorInfo& whole, const Dims& part, int64_t launches);
/// The same for launches that write it all in order, an element at a time.
double cost_by_streaming(const Gpu& gpu, const TensorInfo& whole, int64_t launches);

}  // namespace tilewise::opencl
