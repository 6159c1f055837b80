#include "opencl/conv/weights.h"

namespace tilewise::opencl {
namespace {

/// How a convolution's weights become matrices.
struct Matrices {
  Loops batches;  ///< the source, the target and the scale
  Loops columns;
  int64_t depth_step = 1;
  int64_t padded_columns = 0;
  int64_t elements = 0;
  DType type = DType::f32;
  Engine engine = Engine::portable;
};

bool has_own_weights(const Loop& batch) {
  return batch.strides[abi::of_weights] != 0 || batch.strides[abi::of_bias] != 0;
}

int64_t column_step_of(Engine engine) {
  constexpr int64_t warpgroup_panel = 64;
  if (engine == Engine::warpgroup_split) return warpgroup_panel;
  return engine == Engine::portable ? gemm_column_step : tensor_core_column_step;
}

Matrices gemm_matrices(const Convolution& conv, Engine engine) {
  const int64_t column_step = column_step_of(engine);
  Matrices matrices{.batches = {},
                    .columns = {{conv.columns, {conv.weight_column_stride}}},
                    .depth_step = gemm_depth_step,
                    .padded_columns = round_up(conv.columns, column_step),
                    .type = conv.factor_type(),
                    .engine = takes_halves(engine) ? Engine::halves : engine};
  const int64_t factor_rows = splits_floats(engine) ? std::ssize(conv.parts) : 0;
  matrices.elements = (conv.packed_depth(gemm_depth_step) + factor_rows) * matrices.padded_columns;
  for (const Loop& batch : conv.batches) {
    if (!has_own_weights(batch)) continue;
    const Offsets strides{batch.strides[abi::of_weights], matrices.elements,
                          batch.strides[abi::of_bias]};
    matrices.batches.push_back({batch.size, strides});
    matrices.elements *= batch.size;
  }
  return matrices;
}

/// The numbers that tell it apart from other packings of the tensor, as bytes.
std::string format_of(const Convolution& conv, const Matrices& matrices) {
  SmallVector<int64_t, 32> numbers{matrices.depth_step, matrices.padded_columns,
                                   static_cast<int64_t>(matrices.engine)};
  const auto add = [&](const Loops& loops) {
    numbers.push_back(std::ssize(loops));
    for (const Loop& loop : loops) {
      numbers.push_back(loop.size);
      numbers.push_back(loop.strides[0]);
    }
  };
  add(matrices.batches);
  add(matrices.columns);
  for (const Part& part : conv.parts) {
    numbers.push_back(part.first_weight);
    add(part.weight_rows);
  }
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int64_t)};
}

Slot pack_matrices(Launches& launches, const Request& request, WeightCache& cache,
                   const Convolution& conv, const Matrices& matrices) {
  const auto pack = [&](Launches& packing, const Packing& slots) {
    Slot target = slots.target;
    int64_t factor_row = conv.packed_depth(matrices.depth_step);
    for (const Part& part : conv.parts) {
      const int64_t rows = round_up(conv.depth_of(part), matrices.depth_step);
      const abi::PackParameters p{.batches = argument(matrices.batches),
                                  .rows = argument(part.weight_rows),
                                  .columns = argument(matrices.columns),
                                  .padded_rows = divisor(rows),
                                  .padded_columns = divisor(matrices.padded_columns),
                                  .has_scale = static_cast<bool>(slots.scale),
                                  .interleaves = matrices.engine != Engine::portable,
                                  .factor_row = narrow(factor_row),
                                  .half_run = narrow(column_step_of(matrices.engine))};
      const Slot source = slots.source + size_of(request.input(1).type) * part.first_weight;
      const std::vector<Slot> tensors{source, target, slots.scale};
      const int64_t columns = p.batches.count * matrices.padded_columns;
      if (splits_floats(matrices.engine)) {
        const KernelSpec spec = packing.for_types({"pack_split"}, tensors);
        packing.add_groups(spec, p, tensors, columns / tensor_core_column_step,
                           packing.group_size(spec));
      } else {
        packing.add_for_types({"pack"}, p, tensors, columns * rows);
      }
      factor_row += 1 - rows;
      target = target + size_of(matrices.type) * rows * matrices.padded_columns;
    }
  };
  return packed_weights(launches, request, cache, format_of(conv, matrices), matrices.elements,
                        matrices.type, pack);
}

}  // namespace

bool can_pack(const Gpu& gpu, const Convolution& conv, int64_t floats) {
  const int64_t room = gpu.limits.allocation / (conv.has_constant_weights ? 1 : 2);
  return floats <= largest_index && floats * 4 <= room;
}

Slot packed_weights(Launches& launches, const Request& request, WeightCache& cache,
                    const std::string& format, int64_t elements, DType type,
                    FunctionRef<void(Launches&, const Packing&)> pack) {
  const std::vector<float>& scale = request.fusion.channel_scale;
  const std::optional<Tensor>& constant = request.inputs[1].constant;
  if (!constant) {
    Slot target = launches.scratch(elements, type);
    pack(launches, {Slot::input(1), target, launches.table(scale)});
    return target;
  }
  const int64_t bytes = elements * size_of(type);
  const auto make = [&] {
    Launches packing(launches.gpu());
    const Slot target = Slot::held(launches.gpu().accelerator->allocate(bytes), type);
    pack(packing, {packing.upload(*constant), target, packing.table(scale)});
    std::move(packing).run_now();
    return target.buffer;
  };
  const std::string typed_format = format + static_cast<char>(type);
  return Slot::held(cache.get_on_device(*constant, scale, typed_format, bytes, make), type);
}

int64_t gemm_weight_elements(const Convolution& conv, Engine engine) {
  return gemm_matrices(conv, engine).elements;
}

GemmWeights pack_for_gemm(Launches& launches, const Request& request, WeightCache& cache,
                          Convolution& conv, Engine engine) {
  const Matrices matrices = gemm_matrices(conv, engine);
  const Loop* packed = matrices.batches.data();
  for (Loop& batch : conv.batches) {
    if (has_own_weights(batch)) batch.strides[abi::of_weights] = packed++->strides[1];
  }
  return {pack_matrices(launches, request, cache, conv, matrices), matrices.padded_columns};
}

Slot pack_by_tap(Launches& launches, const Request& request, WeightCache& cache,
                 const Convolution& conv) {
  const Loop& groups = conv.batches[0];
  const int64_t columns = groups.size * conv.columns;
  const Matrices matrices{.batches = {},
                          .columns = {{groups.size, {groups.strides[abi::of_weights]}},
                                      {conv.columns, {conv.weight_column_stride}}},
                          .padded_columns = columns,
                          .elements = conv.packed_depth(1) * columns};
  return pack_matrices(launches, request, cache, conv, matrices);
}

}  // namespace tilewise::opencl
