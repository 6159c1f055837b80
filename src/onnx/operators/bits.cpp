// The operators that shift or reinterpret the bits of elements.
#include "onnx/operators/formulas.h"
#include "onnx/operators/host.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

/// 2 to the power of each amount, as its type wraps that. It is 0 for an amount out of range.
Term powers_of_two(Term amounts) {
  const int64_t width = int64_t{8} * size_of(amounts.type());
  const Tensor table = generated(amounts.type(), {width + 1},
                                 [&](int64_t i) { return i < width ? uint64_t{1} << i : 0; });
  Tracer& t = amounts.tracer();
  // Index -1 is the table's last, as `width` is.
  const Term index = amounts.cast(DType::i64).then(Clip(-1, static_cast<double>(width)));
  return t.emit(Gather{0}, {t.constant(table), index});
}

Lowering bit_shift(NodeReader& node) {
  require(!node.find<std::string_view>("direction").value_or("").empty(),
          "the attribute \"direction\" is missing");
  return [leftward = node.choice("direction", {"LEFT", "RIGHT"}) == 0](Tracer& t) {
    const Term x = t.input(0);
    require(is_integer(x.type()) && t.input(1).type() == x.type(),
            "it takes integers of one type, not {} and {}", x.type(), t.input(1).type());
    const Term factors = powers_of_two(t.input(1));
    if (leftward) return x * factors;
    if (range_of(x.type()).lowest == 0) return x / factors;
    // Division rounds towards zero, so a negative number is complemented before it and after it.
    const Term sign = where(is_less(x, x.number(0)), x.number(-1), x.number(0));
    constexpr Binary::Function flip = Binary::Function::bit_xor;
    return combine(flip, combine(flip, x, sign) / factors, sign);
  };
}

Lowering bit_cast(NodeReader& node) {
  return on_host(node, [type = dtype_from(node.required_integer("to"))](const Data& inputs) {
    const Tensor x = tensor_at(inputs, 0).to_host().clone();
    require(size_of(type) == size_of(x.type()), "{} and {} differ in width", x.type(), type);
    const auto* bytes = static_cast<const uint8_t*>(x.raw_data());
    if (type == DType::boolean)  // Kernels rely on a bool being 0 or 1.
      return Data{generated(type, x.shape(), [&](int64_t i) { return bytes[i] != 0 ? 1.0 : 0.0; })};
    return Data{Tensor::borrow({type, x.shape()}, bytes, std::make_shared<Tensor>(x))};
  });
}

}  // namespace

OperatorTable bit_operators() {
  static constexpr OperatorRow rows[] = {
      {"BitCast", 1, 1, bit_cast},
      {"BitShift", 2, 2, bit_shift},
  };
  return rows;
}

}  // namespace tilewise::onnx
