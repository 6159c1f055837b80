// A model states narrow weights as a constant and a step that widens it. Where a MatMul or a Gather
// reads the result, that reads the narrow constant instead. fold_widening() widens the rest.
#include "core/element.h"
#include "graph/passes/passes.h"
#include "graph/passes/patterns.h"
#include "graph/trace/folding.h"
#include "ops/movement.h"
#include "ops/quantized.h"

namespace tilewise {
namespace {

/// A constant matrix, as the inputs of a DequantizeBlocks.
struct QuantizedMatrix {
  DequantizeBlocks op;
  Tensor codes;
  Tensor scales;
  Tensor zero_points;

  Dims shape() const { return {codes.shape()[0], codes.shape()[1] * 8 / op.bits}; }
  bool is_uniform() const { return scales.shape().empty() && zero_points.shape().empty(); }
};

/// The same for a Dequantize whose parameters differ along one axis at most.
std::optional<QuantizedMatrix> by_channel(const std::vector<Tensor>& inputs) {
  const Tensor& values = inputs[0];
  const Quantization own = values.info().quantization.value();
  if (!is_byte(values.type()) || (inputs.size() > 1 && own.scale != 1) ||
      (inputs.size() > 2 && own.zero_point != 0)) {
    return std::nullopt;
  }
  QuantizedMatrix matrix{{0, INT64_MAX, 8},
                         constant_view(Reinterpret{}, values),
                         scalar_tensor(DType::f32, own.scale),
                         scalar_tensor(values.type(), own.zero_point)};
  std::optional<Dims> varying;
  for (size_t i = 1; i < inputs.size(); ++i) {
    Tensor parameter = without_broadcast(constant_view(Expand{values.shape()}, inputs[i]));
    if (parameter.info().elements() == 1) {
      parameter = parameter.reshape({});
    } else {
      const Dims& shape = parameter.shape();
      if (varying.value_or(shape) != shape || (shape[0] > 1 && shape[1] > 1)) return std::nullopt;
      varying = shape;
      matrix.op.axis = shape[0] == 1 ? 0 : 1;
    }
    (i == 1 ? matrix.scales : matrix.zero_points) = constant_view(Reinterpret{}, parameter);
  }
  return matrix;
}

class NarrowingPass {
 public:
  NarrowingPass(Program& program, const Backend& backend)
      : program_(&program), rewriter_(program, backend), made_(program, rewriter_) {}

  void run() {
    rewriter_.rebuild([&](const Step& step) {
      const bool is_done = is_any<MatMul>(step.op)   ? narrow_product(step)
                           : is_any<Gather>(step.op) ? narrow_gather(step)
                                                     : false;
      if (!is_done) rewriter_.append(step);
    });
  }

 private:
  const TensorInfo& info(TensorId id) const { return rewriter_.info(id); }

  /// The 16-bit constant that the tensor is the float32 form of.
  const Tensor* halves_of(TensorId id) const {
    const TensorId source = made_.input_of<Cast>(id);
    const bool widens =
        source != absent && is_half(info(source).type) && info(id).type == DType::f32;
    return widens && info(id).rank() == 2 ? rewriter_.constant(source) : nullptr;
  }

  /// A 16-bit model's weights are rounded to its type, which the kernels do without.
  std::optional<QuantizedMatrix> quantized_matrix_of(TensorId id) const {
    if (const Step* cast = rewriter_.producer<Cast>(id); cast != nullptr && cast->is_incidental)
      id = cast->inputs[0];
    const Step* step = rewriter_.producer(id);
    if (step == nullptr || !is_any<Dequantize, DequantizeBlocks>(step->op) || info(id).rank() != 2)
      return std::nullopt;
    std::vector<Tensor> inputs;
    for (const TensorId input : step->inputs) {
      if (rewriter_.constant(input) == nullptr) return std::nullopt;
      inputs.push_back(*rewriter_.constant(input));
    }
    if (!is_large_matrix(info(id))) return std::nullopt;
    if (is_any<Dequantize>(step->op)) return by_channel(inputs);
    DequantizeBlocks op = std::get<DequantizeBlocks>(step->op);
    op.axis = normalize_axis(op.axis, 2);
    return QuantizedMatrix{op, inputs[0], inputs[1], inputs[2]};
  }

  /// Appends `step`, whose result is float32, for an output that may be of 16 bits.
  bool append_in_float32(Step step) {
    const TensorId output = step.output;
    if (info(output).type == DType::f32) return rewriter_.try_append(step);
    step.output = program_->add_like(output, DType::f32);
    if (!rewriter_.try_append(step)) return false;
    append_cast(step, step.output, output);
    return true;
  }

  TensorId append_cast(const Step& source, TensorId from, TensorId to) {
    rewriter_.append({.name = source.name,
                      .op = Cast{info(to).type},
                      .inputs = {from},
                      .output = to,
                      .is_incidental = true});
    return to;
  }

  bool narrow_product(const Step& step) {
    if (step.inputs.size() != 2) return false;
    TensorId weights = step.inputs[1];
    const auto* transpose = made_.maker<Transpose>(weights);
    const bool is_transposed = transpose != nullptr && transpose->order == Dims{1, 0};
    if (is_transposed) weights = made_.inputs(weights)[0];
    const Unary activation = last_function(step.op);
    TensorId a = step.inputs[0];
    if (const Tensor* halves = halves_of(weights)) {
      const TensorId b =
          rewriter_.add_constant(is_transposed ? halves->transpose({1, 0}) : *halves);
      return rewriter_.try_append({step.name, step.op, {a, b}, step.output});
    }

    std::optional<QuantizedMatrix> matrix = quantized_matrix_of(weights);
    const int depth_axis = is_transposed ? 1 : 0;
    if (matrix && matrix->is_uniform()) matrix->op = {depth_axis, INT64_MAX, matrix->op.bits};
    if (!matrix || matrix->op.axis != depth_axis) return false;
    if (is_half(info(a).type)) a = append_cast(step, a, program_->add_like(a, DType::f32));
    return append_in_float32(
        {step.name,
         BlockMatMul{.weights = matrix->op, .activation = activation},
         {a, rewriter_.add_constant(matrix->codes), rewriter_.add_constant(matrix->scales),
          rewriter_.add_constant(matrix->zero_points)},
         step.output});
  }

  bool narrow_gather(const Step& step) {
    const auto gathered = [&](const Tensor& table) {
      const TensorId id = rewriter_.add_constant(table);
      return table.shape().empty() ? id : rewriter_.try_emit(step, step.op, {id, step.inputs[1]});
    };
    if (const Tensor* halves = halves_of(step.inputs[0])) {
      const TensorId rows = gathered(*halves);
      if (rows != absent) append_cast(step, rows, step.output);
      return rows != absent;
    }

    std::optional<QuantizedMatrix> matrix = quantized_matrix_of(step.inputs[0]);
    if (!matrix || normalize_axis(std::get<Gather>(step.op).axis, 2) != 0) return false;
    const int64_t rows = matrix->shape()[0];
    if (matrix->op.axis == 0) {
      // Each column has its own parameters, so each element of a row is a block.
      if (matrix->op.block_size < rows && !matrix->is_uniform()) return false;
      matrix->op.block_size = matrix->is_uniform() ? INT64_MAX : 1;
      for (Tensor* parameter : {&matrix->scales, &matrix->zero_points}) {
        if (!parameter->shape().empty())
          *parameter = constant_view(Expand{{rows, parameter->shape()[1]}}, *parameter);
      }
    }
    matrix->op.axis = -1;
    const TensorIds inputs{gathered(matrix->codes), gathered(matrix->scales),
                           gathered(matrix->zero_points)};
    return std::ranges::count(inputs, absent) == 0 &&
           append_in_float32({step.name, matrix->op, inputs, step.output});
  }

  Program* program_;
  Rewriter rewriter_;
  Patterns made_;
};

}  // namespace

void keep_weights_narrow(Program& program, const Backend& backend) {
  const auto widens_constant = [&](const Step& step) {
    return is_any<Cast, Dequantize, DequantizeBlocks>(step.op) && program[step.inputs[0]].constant;
  };
  if (std::ranges::any_of(program.steps, widens_constant)) NarrowingPass(program, backend).run();
}

}  // namespace tilewise
