// The shapes that the GEMM kernel is compiled for, and how long each is likely to take.
#pragma once

#include "core/function_ref.h"
#include "opencl/conv/convolution.h"

namespace tilewise::opencl {

/// The constants of gemm.cl.
struct GemmTile {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t item_rows;
  int64_t item_columns;
  int64_t slices;
  struct Speed {
    double efficiency;  ///< its share of the peak rate, on a product that keeps the device full
    double resident;    ///< the work-groups that a compute unit holds at once
    double idle_steps;  ///< what is lost at the ends of a work-group, if the others cannot hide it
  } speed;              ///< on NVIDIA's GPUs
  /// The cycles that it must save to be chosen, so that most models need only the same few tiles.
  double compile_cost;
  Engine engine = Engine::portable;
  int64_t stages = 0;  ///< of the ring of tiles, on tensor cores

  bool uses_tensor_cores() const { return engine != Engine::portable; }
  int64_t items() const { return rows / item_rows * (columns / item_columns) * slices; }
  int64_t local_bytes() const;
  bool reads_vectors(const Convolution& conv) const;
  /// But for the types of the tensors.
  KernelSpec spec(const Convolution& conv) const;
};

struct Tiling {
  const GemmTile* tile;
  int64_t splits = 1;  ///< the work-groups that share the depth of each tile
  double cost = 0;
  bool sums_halves = false;  ///< the portable loop then multiplies in float16

  /// As "64x128x16", or "64x128x16:4" with four splits.
  std::string name() const;
};

/// Those that the device's limits allow: one at least. Splits take scratch memory.
std::vector<Tiling> tilings_for(const Gpu& gpu, const Convolution& conv, bool may_split);

/// For a GEMM whose epilogue needs whole sums, on one of those engines.
std::optional<Tiling> best_unsplit_tiling(const Gpu& gpu, const Convolution& conv,
                                          FunctionRef<bool(Engine)> suits);

/// The tile itself, or a smaller one if the compiled kernel cannot have that many work-items.
const GemmTile& runnable(const Gpu& gpu, const GemmTile& tile,
                         FunctionRef<KernelSpec(const GemmTile&)> spec_of);

/// The depth that each split takes.
int64_t split_depth(const Convolution& conv, const GemmTile& tile, int64_t splits);

}  // namespace tilewise::opencl
