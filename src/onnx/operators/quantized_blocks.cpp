#include "onnx/operators/quantized_blocks.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/element.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/packed_codes.h"
#include "onnx/reader/scope.h"

namespace tilewise::onnx {
namespace {

/// A granularity of DequantizeLinear as blocks. A channel is one block along another axis.
class BlockLayout {
 public:
  BlockLayout(const Dims& shape, Granularity granularity, int bits)
      : shape_(shape), granularity_(granularity), bits_(bits) {}

  DequantizeBlocks operator_for(Term scales, Term zero_points) const {
    if (scales.rank() > 0 || zero_points.rank() > 0) return blocks();
    return {0, std::max<int64_t>(shape_[0], 1), bits_};
  }

  /// A view of a scale or a zero point with a number for each block, or with one for all.
  Term per_block(Term parameter) const {
    if (parameter.elements() == 1) return parameter.reshape({});
    const DequantizeBlocks op = blocks();
    Dims counts = shape_;
    counts[op.axis] = ceil_div(shape_[op.axis], op.block_size);
    const bool is_by_channel = granularity_.block_size == 0;
    const Dims expected = is_by_channel ? Dims{shape_[given_axis()]} : counts;
    require(parameter.shape() == expected,
            "a scale or zero point for axis {} of {} must be one value or {}, not {}", given_axis(),
            shape_, expected, parameter.shape());
    return is_by_channel ? lying_along(parameter, given_axis(), shape_.size()).expand(counts)
                         : parameter;
  }

 private:
  int given_axis() const { return normalize_axis(granularity_.axis, shape_.size()); }

  DequantizeBlocks blocks() const {
    if (granularity_.block_size > 0) return {given_axis(), granularity_.block_size, bits_};
    const int last = shape_.size() - 1;
    if (last == 0) return {0, 1, bits_};
    const int axis = given_axis() == last ? last - 1 : last;
    return {axis, std::max<int64_t>(shape_[axis], 1), bits_};
  }

  Dims shape_;
  Granularity granularity_;
  int bits_;
};

void expect_like_codes(Term zero_point, Term codes) {
  require(zero_point.type() == codes.type(), "the zero point is {}, but its tensor is {}",
          zero_point.type(), codes.type());
}

}  // namespace

Term packed_rows(Term bytes, Dims shape) {
  shape[shape.size() - 1] /= 2;
  return bytes.reshape(shape);
}

std::optional<Lowering> read_packed_weights(NodeReader& node, Granularity granularity,
                                            std::optional<DType> output_type) {
  std::vector<Value>& inputs = node.node().inputs;
  const auto packed = node.scope().four_bit_values().packed_rows_of(inputs[0]);
  if (!packed) return std::nullopt;
  inputs[0] = packed->bytes;
  const BlockLayout layout(packed->shape, granularity, 4);
  const auto prepare = [layout, shape = packed->shape](Tracer& t) -> Lowered {
    const Term zero_point = zero_point_of(t.input(0), 2);
    expect_like_codes(zero_point, t.input(0));
    return {packed_rows(t.input(0), shape), layout.per_block(t.input(1)),
            as_stored(layout.per_block(zero_point), 4)};
  };
  inputs = node.add_node_before(prepare, inputs, 3);
  return [=](Tracer& t) {
    const DType type = output_type.value_or(t.input(1).type());
    require(is_float(type), "it cannot dequantise to {}", type);
    return narrowed_to(type, t.emit(layout.operator_for(t.input(1), t.input(2)), t.inputs()));
  };
}

Term dequantized_blocks(Term codes, Term scale, Term zero_point, Granularity granularity) {
  expect_like_codes(zero_point, codes);
  const BlockLayout layout(codes.shape(), granularity, 8);
  const Term scales = layout.per_block(scale);
  const Term zero_points = as_stored(layout.per_block(zero_point), 8);
  return codes.tracer().emit(layout.operator_for(scales, zero_points),
                             {codes, scales, zero_points});
}

}  // namespace tilewise::onnx
