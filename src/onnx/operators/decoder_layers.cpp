// Layers of language models: gated activations, experts, and the state of caches and convolutions.
#include "core/arithmetic.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/matrices.h"
#include "onnx/operators/operators.h"
#include "onnx/operators/windows.h"

namespace tilewise::onnx {
namespace {

using U = Unary::Function;

/// activation(gate) * x
Lowering gated_by(Lowering activation) {
  return [activation = std::move(activation)](Tracer& t) {
    const Term gate = t.input(0);
    const Term x = t.input(1);
    require(is_float(x.type()) && gate.type() == x.type() && gate.shape() == x.shape(),
            "it takes floats of one type and shape, not {} and {}", gate.info(), x.info());
    Tracer inner = t.with_inputs({without_half(gate)});
    return narrowed_to(x.type(), Term(t, activation(inner)[0].id()) * without_half(x));
  };
}

Lowering swiglu(NodeReader& node) { return gated_by(swish_with(node.real("alpha", 1))); }
Lowering geglu(NodeReader& node) { return gated_by(standard_row("Gelu")->read(node)); }

/// Few tokens gather the weights that they select. Many meet all the groups, and gather the
/// results.
Lowering grouped_matmul(NodeReader& node) {
  return [transposed = node.flag("transB")](Tracer& t) {
    const Term x = t.input(0);
    const Term weights = t.input(1);
    const Term selected = t.input(2);
    require(x.rank() == 2 && weights.rank() == 3 && selected.rank() == 2 &&
                selected.size(0) == x.size(0),
            "it takes tokens [M,K], weights of 3 axes and indices [M,S], not {}, {} and {}",
            x.shape(), weights.shape(), selected.shape());
    const int64_t groups = weights.size(0);
    const int64_t width = weights.size(transposed ? 1 : 2);
    const auto products = [&] {
      if (selected.elements() <= groups) {
        const Term own = transposed_if(transposed, t.emit(Gather{0}, {weights, selected}));
        return matmul(x.unsqueeze(1).unsqueeze(1), own).select(2, 0);
      }
      const Term all = matmul(x, transposed_if(transposed, weights)).transpose({1, 0, 2});
      const Term indices = selected.unsqueeze(2).expand({x.size(0), selected.size(1), width});
      return t.emit(GatherElements{1}, {all, indices});
    };
    if (!t.has_input(3)) return products();
    const Term bias = t.input(3);
    require(bias.shape() == Dims{groups, width}, "the bias must be [{},{}], not {}", groups, width,
            bias.shape());
    return products() + t.emit(Gather{0}, {bias, selected});
  };
}

Lowering tensor_scatter(NodeReader& node) {
  const bool circular = node.choice("mode", {"linear", "circular"}) == 1;
  return [circular, given_axis = node.axis(-2)](Tracer& t) {
    const Term cache = t.input(0);
    const Term update = t.input(1);
    const int axis = cache.axis(given_axis);
    require(axis != 0, "its axis cannot be that of the batch");
    Dims shape = cache.shape();
    shape[axis] = std::min(shape[axis], update.size(given_axis));
    require(update.shape() == shape, "the update {} does not fit in the cache {}", update.shape(),
            cache.shape());
    Term places = lying_along(counted(t, shape[axis]), axis, cache.rank());
    if (const std::optional<Term> starts = t.optional_input(2)) {
      require(is_integer(starts->type()) && starts->shape() == Dims{shape[0]},
              "\"write_indices\" must be {} integers, not {}", shape[0], starts->info());
      places = places + lying_along(starts->cast(DType::i64), 0, cache.rank());
      const Term length = places.number(static_cast<double>(cache.size(axis)));
      // A negative place would count from the end, so it becomes one that is out of range.
      places = circular ? combine(Binary::Function::modulo, places, length)
                        : where(is_less(places, places.number(0)), length, places);
    }
    return t.emit(ScatterElements{axis}, {cache, places.expand(shape), update});
  };
}

Lowering causal_convolution(NodeReader& node) {
  const int64_t dilation = node.integer("dilation", 1);
  require(dilation >= 1, "the dilation must be at least 1, not {}", dilation);
  const bool has_silu = node.choice("activation", {"none", "silu", "swish"}) != 0;
  return [=](Tracer& t) -> Lowered {
    const Term x = t.input(0);
    const Term weights = t.input(1);
    require(x.rank() == 3 && weights.rank() == 3 && weights.size(0) == x.size(1) &&
                weights.size(1) == 1 && weights.size(2) >= 1,
            "it takes an input [B,C,L] and weights [C,1,K], not {} and {}", x.shape(),
            weights.shape());
    const Dims state{x.size(0), x.size(1), checked_multiply(weights.size(2) - 1, dilation)};
    const Term past = t.has_input(3) ? t.input(3) : x.number(0).expand(state);
    require(past.shape() == state, "\"past_state\" must be {}, not {}", state, past.shape());
    const Term history = concat({past, x}, 2);
    const Term present = history.slice(2, x.size(2));
    if (x.elements() == 0) return {x, present};
    Terms operands{history, weights};
    if (t.has_input(2)) operands.push_back(t.input(2));
    const Conv2d op{.dilation = {1, weights.size(2) == 1 ? 1 : dilation},
                    .groups = x.size(1),
                    .activation = {has_silu ? U::silu : U::identity}};
    return {on_line_or_image(op, operands), present};
  };
}

}  // namespace

OperatorTable decoder_layer_operators() {
  static constexpr OperatorRow rows[] = {
      {"CausalConvWithState", 2, 4, causal_convolution, 2},
      {"GeGLU", 2, 2, geglu},
      {"GroupedMatMul", 3, 4, grouped_matmul},
      {"SwiGLU", 2, 2, swiglu},
      {"TensorScatter", 2, 3, tensor_scatter},
  };
  return rows;
}

}  // namespace tilewise::onnx
