// PyTorch's attention and ConvNeXt transpose the result of a MatMul, and only then scale it or add
// a residual. With the Transpose after that arithmetic, the MatMul can take it in.
#include "graph/passes/passes.h"
#include "graph/passes/rewriter.h"

namespace tilewise {
namespace {

bool scales_or_adds(const Operator& op) {
  return op == Operator(Binary{}) || op == Operator(Binary{Binary::Function::multiply});
}

Transpose inverse_of(const Transpose& transpose) {
  Dims order = transpose.order;
  for (int axis = 0; axis < order.size(); ++axis)
    order[static_cast<int>(transpose.order[axis])] = axis;
  return {order};
}

class TransposeSinker {
 public:
  TransposeSinker(Program& program, const Backend& backend)
      : program_(&program), steps_(program, backend) {}

  void run() {
    steps_.rebuild([&](const Step& step) {
      if (!scales_or_adds(step.op) || !(try_sinking(step, 0) || try_sinking(step, 1)))
        steps_.append(step);
    });
  }

 private:
  bool is_constant(TensorId id) const { return (*program_)[id].constant.has_value(); }

  /// Whether it is a constant with a value for each of that many columns, along that axis from the
  /// end.
  bool is_for_each_column(TensorId id, int64_t columns, int from_end = 1) const {
    const TensorInfo& info = steps_.info(id);
    return is_constant(id) && info.elements() == columns && info.rank() >= from_end &&
           info.shape[info.rank() - from_end] == columns;
  }

  /// A MatMul by constant weights, and then the steps that scale it or add a bias, if they lead to
  /// this tensor and nowhere else. The MatMul comes first.
  std::vector<Step> product_chain(TensorId id) const {
    constexpr size_t longest = 3;
    std::vector<Step> chain;
    while (chain.size() < longest && steps_.has_one_reader(id) && steps_.producer(id) != nullptr) {
      const Step& step = *chain.insert(chain.begin(), *steps_.producer(id));
      if (is_any<MatMul>(step.op) && is_constant(step.inputs[1])) return chain;
      if (!scales_or_adds(step.op) || steps_.info(id).rank() == 0) break;
      const int side = is_constant(step.inputs[0]) ? 1 : 0;
      if (!is_for_each_column(step.inputs[1 - side], steps_.info(id).shape.back())) break;
      id = step.inputs[side];
    }
    return {};
  }

  /// A tensor like this one at the end of a product_chain(), or `absent`. If a Reshape splits the
  /// rows of a product by a square matrix, it can split those of the product's input instead.
  TensorId as_product(TensorId id) {
    if (!product_chain(id).empty()) return id;
    const Step* producer = steps_.producer<Reshape>(id);
    if (producer == nullptr || !steps_.has_one_reader(id)) return absent;
    const Step reshape = *producer;
    const std::vector<Step> chain = product_chain(reshape.inputs[0]);
    const auto splits_rows = [](std::span<const TensorInfo> tensors) {
      const Dims& input = tensors[0].shape;
      return input.size() == 2 && tensors[1].rank() == 2 && tensors[2].shape == input &&
             tensors[3].rank() > 2 && tensors[3].shape.back() == input.back();
    };
    if (chain.empty() || !steps_.rely_on(splits_rows, {chain[0].inputs[0], chain[0].inputs[1],
                                                       reshape.inputs[0], id})) {
      return absent;
    }
    TensorId result = steps_.try_emit(reshape, reshape.op, {chain[0].inputs[0]});
    for (const Step& step : chain) {
      if (result == absent) break;
      TensorIds inputs = step.inputs;
      inputs[&step != chain.data() && is_constant(inputs[0]) ? 1 : 0] = result;
      result = steps_.try_emit(step, step.op, inputs);
    }
    return result;
  }

  bool try_sinking(const Step& step, int side) {
    const Step* producer = steps_.producer<Transpose>(step.inputs[side]);
    const Dims shape = steps_.info(step.output).shape;
    if (producer == nullptr || !steps_.has_one_reader(producer->output) || shape.empty() ||
        steps_.info(producer->output).shape != shape) {
      return false;
    }
    const Step transpose = *producer;
    const Transpose back = inverse_of(std::get<Transpose>(transpose.op));
    const auto column_axis = static_cast<int>(back.order.back());
    const TensorId other = step.inputs[1 - side];
    const bool is_affine =
        is_for_each_column(other, shape[column_axis], shape.size() - column_axis);
    const bool is_residual =
        step.op == Operator(Binary{}) && !is_constant(other) && steps_.info(other).shape == shape;
    if (!is_affine && !is_residual) return false;

    TensorIds inputs = step.inputs;
    inputs[side] = as_product(transpose.inputs[0]);
    if (inputs[side] == absent) return false;
    inputs[1 - side] = steps_.try_emit(step, is_affine ? Operator(Reshape{{-1}}) : back, {other});
    const TensorId result = steps_.try_emit(step, step.op, inputs);
    if (result != absent) steps_.append({transpose.name, transpose.op, {result}, step.output});
    return result != absent;
  }

  const Program* program_;
  Rewriter steps_;
};

}  // namespace

void sink_transposes(Program& program, const Backend& backend) {
  TransposeSinker(program, backend).run();
}

}  // namespace tilewise
