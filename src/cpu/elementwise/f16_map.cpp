#include "cpu/elementwise/f16_map.h"

#include "cpu/blocks.h"
#include "cpu/elementwise/elementwise.h"
#include "cpu/gemm/gemm_shape.h"
#include "cpu/offers.h"
#include "ops/traits.h"

namespace tilewise::cpu {
namespace {

/// The same request, with float32 in place of each tensor that may be float16.
Request in_float32(Request request) {
  for (size_t i = 0; i < (is_any<Binary>(request.op) ? 2 : 1); ++i) {
    TensorInfo wide = request.input(i);
    wide.type = DType::f32;
    request.inputs[i] = wide;
  }
  request.outputs[0].type = DType::f32;
  return request;
}

class Float16Map {
 public:
  Float16Map(const Machine& machine, const Request& request, WorkspaceLayout& workspace)
      : machine_(&machine),
        step_(elementwise_of(in_float32(request), workspace).value()),
        blocks_(Blocks::of_map(request.output(), step_.operands, most_elements)),
        types_{request.output().type, request.input(0).type,
               is_any<Binary>(request.op) ? request.input(1).type : DType::f32, DType::f32,
               DType::f32},
        halves_(workspace.add<Half>(most_elements, machine.threads())) {
    for (size_t tensor = 0; tensor <= step_.operands.size(); ++tensor)
      floats_[tensor] = workspace.add<float>(most_elements, machine.threads());
  }

  void operator()(const Call& call) const {
    const Elementwise::Addresses operands = step_.prepare(call);
    machine_->pool.parallel_for(blocks_.tasks(), [&](int64_t task, int worker) {
      blocks_.for_each_in(task, [&](const Blocks::Block& block) {
        map_block({block, call.workspace, worker}, operands, call.output());
      });
    });
  }

 private:
  static constexpr int64_t most_elements = 2048;

  struct Work : Blocks::Block {
    std::byte* workspace;
    int worker;
  };

  void map_block(const Work& work, const Elementwise::Addresses& operands, float* output) const {
    Map map{.function = step_.function,
            .rows = work.rows,
            .columns = work.columns,
            .output = floats_[0].in(work.workspace, work.worker),
            .output_stride = work.columns,
            .activation = activation_of(step_.activation)};
    for (int i = 0; i < std::ssize(step_.operands); ++i)
      map.operands[i] = read(work, i + 1, advanced(operands[i], work.start[i + 1], types_[i + 1]));
    machine_->kernels.map(map);
    write(work, map.output, advanced(output, work.start[0], types_[0]));
  }

  Map::Operand read(const Work& work, int tensor, const float* source) const {
    const DType type = types_[tensor];
    int64_t row_stride = blocks_.row_stride(tensor);
    const int64_t column_stride = blocks_.column_stride(tensor);
    const bool is_broadcast = column_stride == 0;
    const int64_t rows = row_stride == 0 ? 1 : work.rows;
    const int64_t columns = is_broadcast ? 1 : work.columns;
    float* floats = floats_[tensor].in(work.workspace, work.worker);
    if (!is_broadcast && column_stride != 1) {
      void* dense = floats;
      if (type == DType::f16) dense = halves_.in(work.workspace, work.worker);
      machine_->kernels.copy_matrix(
          {size_of(type), rows, columns, source, row_stride, column_stride, dense, columns, 1});
      source = static_cast<const float*>(dense);
      row_stride = row_stride == 0 ? 0 : columns;
    }
    if (type == DType::f32) return {source, row_stride, is_broadcast};
    machine_->kernels.widen(
        {type, rows, columns, reinterpret_cast<const std::byte*>(source), row_stride, floats});
    return {floats, row_stride == 0 ? 0 : columns, is_broadcast};
  }

  void write(const Work& work, const float* results, float* target) const {
    const int64_t row_stride = blocks_.row_stride(0);
    const int64_t column_stride = blocks_.column_stride(0);
    const void* dense = results;
    if (types_[0] == DType::f16) {
      const auto round_into = [&](void* rows, int64_t stride) {
        machine_->f16_kernels->round(
            {work.rows, work.columns, results, static_cast<std::byte*>(rows), stride});
      };
      if (column_stride == 1) return round_into(target, row_stride);
      Half* halves = halves_.in(work.workspace, work.worker);
      round_into(halves, work.columns);
      dense = halves;
    }
    machine_->kernels.copy_matrix({size_of(types_[0]), work.rows, work.columns, dense, work.columns,
                                   1, target, row_stride, column_stride});
  }

  const Machine* machine_;
  Elementwise step_;
  Blocks blocks_;
  // For the output, and then for each operand.
  std::array<DType, 5> types_;
  std::array<Scratch<float>, 5> floats_{};
  Scratch<Half> halves_;
};

Routine configure_f16_map(const Machine& machine, const Request& request) {
  WorkspaceLayout workspace;
  const Float16Map map(machine, request, workspace);
  return {map, workspace.bytes()};
}

}  // namespace

bool f16_elementwise_applies(const Request& request) {
  WorkspaceLayout unused;
  return is_any<Unary, Binary, BatchNorm>(request.op) &&
         elementwise_of(in_float32(request), unused).has_value();
}

Offers f16_elementwise_offers(const Machine& machine, const Request& request) {
  Layouts inputs(request.inputs.size(), is_any<BatchNorm>(request.op) ? Layout::dense() : Layout{});
  inputs[0] = {};
  return sole_offer(machine, "f16_elementwise", inputs, {}, configure_f16_map);
}

}  // namespace tilewise::cpu
