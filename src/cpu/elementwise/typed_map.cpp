#include "cpu/elementwise/typed_map.h"

#include "core/element.h"
#include "cpu/blocks.h"
#include "cpu/offers.h"

namespace tilewise::cpu {
namespace {

constexpr int64_t staged_elements = 2048;
constexpr int64_t blocks_per_task = 8;

/// Tensor 0 is the output, and the inputs follow.
class TypedMap {
 public:
  TypedMap(const Machine& machine, MapLoop loop, std::span<const TensorInfo> inputs,
           const TensorInfo& output, WorkspaceLayout& workspace)
      : kernels_(&machine.kernels),
        loop_(std::move(loop)),
        blocks_(Blocks::of_map(output, inputs, staged_elements)) {
    const auto add = [&](DType type) {
      const int64_t size = size_of(type);
      const int64_t elements = std::min(staged_elements, output.elements());
      tensors_.push_back({size, workspace.add<std::byte>(elements * size, machine.threads())});
    };
    add(output.type);
    for (const TensorInfo& input : inputs) add(input.type);
  }

  int64_t tasks() const { return ceil_div(blocks_.tasks(), blocks_per_task); }

  void run(const Call& call, int64_t task, int worker) const {
    StagedBlocks held{};
    const int64_t end = std::min((task + 1) * blocks_per_task, blocks_.tasks());
    for (int64_t part = task * blocks_per_task; part < end; ++part)
      blocks_.for_each_in(part,
                          [&](const Blocks::Block& block) { map(call, block, worker, held); });
  }

 private:
  struct Staged {
    int64_t element_size;
    Scratch<std::byte> scratch;
  };

  /// What the scratch of each input holds. That of a broadcast often serves the next block too.
  using StagedBlocks = std::array<std::tuple<const void*, int64_t, int64_t>, 3>;

  bool is_dense(const Blocks::Block& block, int tensor) const {
    return blocks_.column_stride(tensor) == 1 &&
           (block.rows == 1 || blocks_.row_stride(tensor) == block.columns);
  }

  void map(const Call& call, const Blocks::Block& block, int worker, StagedBlocks& held) const {
    MapInputs inputs{};
    std::ranges::copy(call.inputs, inputs.of);
    for (int tensor = 1; tensor < std::ssize(tensors_); ++tensor) {
      const auto& [size, scratch] = tensors_[tensor];
      const void*& input = inputs.of[tensor - 1];
      input = call.inputs[tensor - 1] + block.start[tensor] * size;
      if (is_dense(block, tensor)) continue;
      std::byte* staged = scratch.in(call.workspace, worker);
      const std::tuple wanted(input, block.rows, block.columns);
      if (std::exchange(held[tensor - 1], wanted) != wanted) {
        kernels_->copy_matrix({size, block.rows, block.columns, input, blocks_.row_stride(tensor),
                               blocks_.column_stride(tensor), staged, block.columns, 1});
      }
      input = staged;
    }

    const auto& [size, scratch] = tensors_[0];
    std::byte* target = call.outputs[0] + block.start[0] * size;
    std::byte* output = is_dense(block, 0) ? target : scratch.in(call.workspace, worker);
    loop_(inputs, output, block.rows * block.columns);
    if (output == target) return;
    kernels_->copy_matrix({size, block.rows, block.columns, output, block.columns, 1, target,
                           blocks_.row_stride(0), blocks_.column_stride(0)});
  }

  const Kernels* kernels_;
  MapLoop loop_;
  Blocks blocks_;
  std::vector<Staged> tensors_;
};

Offers offers_if_any(const Machine& machine, TypedLoop loop) {
  return loop != nullptr ? map_offers(machine, loop) : Offers{};
}

MapLoop cast_through_floats(const TypedKernels& kernels, DType from, DType to) {
  return [first = kernels.cast(from, DType::f32), second = kernels.cast(DType::f32, to),
          from_size = size_of(from),
          to_size = size_of(to)](const MapInputs& inputs, void* output, int64_t count) {
    std::array<float, 1024> floats;
    for (int64_t done = 0; done < count; done += std::ssize(floats)) {
      const int64_t part = std::min<int64_t>(std::ssize(floats), count - done);
      first({static_cast<const std::byte*>(inputs.of[0]) + done * from_size}, floats.data(), part);
      second({floats.data()}, static_cast<std::byte*>(output) + done * to_size, part);
    }
  };
}

}  // namespace

Offers map_offers(const Machine& machine, MapLoop loop, size_t mapped_inputs) {
  Layouts layouts(mapped_inputs);
  layouts.resize(std::size(MapInputs{}.of), Layout::dense());
  const auto configure = [&machine, loop = std::move(loop), mapped_inputs](const Request& request,
                                                                           WeightCache& /*cache*/) {
    std::vector<TensorInfo> inputs;
    for (size_t i = 0; i < std::min(mapped_inputs, request.inputs.size()); ++i) {
      inputs.push_back(request.input(i));
    }
    WorkspaceLayout workspace;
    const TypedMap map(machine, loop, inputs, request.output(), workspace);
    const auto run = [map, &machine](const Call& call) {
      machine.pool.parallel_for(map.tasks(),
                                [&](int64_t task, int worker) { map.run(call, task, worker); });
    };
    return Routine{run, workspace.bytes()};
  };
  return {{"elementwise", layouts, {}, configure}};
}

Offers typed_offers(const Machine& machine, const Unary& op, const Request& request) {
  const DType type = request.input(0).type;
  const TypedLoop loop = machine.typed_kernels.unary(op.function, type);
  if (loop == nullptr) return {};
  std::array<uint64_t, 2> parameters{};  // with the alignment of any type
  store_as(type, parameters.data(), op.alpha);
  store_as(type, reinterpret_cast<std::byte*>(parameters.data()) + size_of(type), op.beta);
  return map_offers(machine,
                    [loop, parameters](const MapInputs& inputs, void* output, int64_t count) {
                      loop({inputs.of[0], parameters.data()}, output, count);
                    });
}

Offers typed_offers(const Machine& machine, const Binary& op, const Request& request) {
  if (op.activation.function != Unary::Function::identity) return {};
  return offers_if_any(machine, machine.typed_kernels.binary(op.function, request.input(0).type));
}

Offers typed_offers(const Machine& machine, const Where& /*op*/, const Request& request) {
  return offers_if_any(machine, machine.typed_kernels.where(size_of(request.output().type)));
}

Offers typed_offers(const Machine& machine, const Cast& op, const Request& request) {
  const DType from = request.input(0).type;
  if (const TypedLoop loop = machine.typed_kernels.cast(from, op.type))
    return map_offers(machine, loop);
  // A 16-bit float goes by way of float32, unless that would round twice. An integer that float32
  // rounds is too large for a float16 in any case.
  if (from == DType::f64 || (op.type == DType::bf16 && size_of(from) > 2)) return {};
  return map_offers(machine, cast_through_floats(machine.typed_kernels, from, op.type));
}

}  // namespace tilewise::cpu
