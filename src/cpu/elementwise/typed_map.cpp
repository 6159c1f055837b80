#include "cpu/elementwise/typed_map.h"

#include "cpu/blocks.h"
#include "cpu/offers.h"

namespace tilewise::cpu {
namespace {

constexpr int64_t staged_elements = 4096;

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

  int64_t tasks() const { return blocks_.tasks(); }

  void run(const Call& call, int64_t task, int worker) const {
    blocks_.for_each_in(task, [&](const Blocks::Block& block) { map(call, block, worker); });
  }

 private:
  struct Staged {
    int64_t element_size;
    Scratch<std::byte> scratch;
  };

  bool is_dense(const Blocks::Block& block, int tensor) const {
    return blocks_.column_stride(tensor) == 1 &&
           (block.rows == 1 || blocks_.row_stride(tensor) == block.columns);
  }

  void map(const Call& call, const Blocks::Block& block, int worker) const {
    MapInputs inputs{};
    std::copy(call.inputs.begin(), call.inputs.end(), inputs.begin());
    for (int tensor = 1; tensor < std::ssize(tensors_); ++tensor) {
      const auto& [size, scratch] = tensors_[tensor];
      const void*& input = inputs[tensor - 1];
      input = call.inputs[tensor - 1] + block.start[tensor] * size;
      if (is_dense(block, tensor)) continue;
      std::byte* staged = scratch.in(call.workspace, worker);
      kernels_->copy_matrix({size, block.rows, block.columns, input, blocks_.row_stride(tensor),
                             blocks_.column_stride(tensor), staged, block.columns, 1});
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

}  // namespace

Offers map_offers(const Machine& machine, MapLoop loop, size_t mapped_inputs) {
  Layouts layouts(mapped_inputs);
  layouts.resize(MapInputs{}.size(), Layout::dense());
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

Offers typed_offers(const Machine& machine, const Binary& op, const Request& request) {
  if (op.activation.function != Unary::Function::identity) return {};
  return offers_if_any(machine, binary_loop(op.function, request.input(0).type));
}

Offers typed_offers(const Machine& machine, const Where& /*op*/, const Request& request) {
  return offers_if_any(machine, where_loop(request.output().type));
}

Offers typed_offers(const Machine& machine, const Cast& op, const Request& request) {
  return offers_if_any(machine, cast_loop(request.input(0).type, op.type));
}

}  // namespace tilewise::cpu
