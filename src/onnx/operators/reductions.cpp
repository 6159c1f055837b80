// The operators that run along axes: reductions, softmax, running sums and rankings.
#include <algorithm>
#include <cfloat>

#include "core/element.h"
#include "core/fail.h"
#include "core/strides.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

using R = Reduce::Function;
using U = Unary::Function;

/// In a type that has roots and logarithms.
Term as_real(Term x) { return is_integer(x.type()) ? x.cast(DType::f64) : without_half(x); }

// The formulas of the reductions. Each may give another type than x has.
using Formula = Term (*)(Term x, const Reduce& op);

Term plain(Term x, const Reduce& op) {
  const bool compares = op.function == R::min || op.function == R::max;
  return (compares && x.type() == DType::boolean ? x.cast(DType::u8) : x).then(op);
}

Term of_magnitudes(Term x, const Reduce& op) { return x.then(U::abs).then(op); }

Term of_squares(Term x, const Reduce& op) {
  const Term wide = without_half(x);
  return (wide * wide).then(op);
}

Term root_of_squares(Term x, const Reduce& op) { return of_squares(as_real(x), op).then(U::sqrt); }
Term logarithm(Term x, const Reduce& op) { return as_real(x).then(op).then(U::log); }

Term logarithm_of_powers(Term x, const Reduce& op) {
  const Term real = as_real(x);
  // Taking the largest away keeps exp in range. It must be finite: infinity less itself is NaN.
  const double limit = real.type() == DType::f64 ? DBL_MAX : FLT_MAX;
  const Term shift = reduced(R::max, real, op.axes).then(Clip(-limit, limit));
  const Term shifted = logarithm((real - shift).then(U::exp), op);
  return shifted + shift.reshape(shifted.shape());
}

/// `axes_input_since` is the opset in which the axes became an input.
Lowering reduce(NodeReader& node, R function, Formula formula, int64_t axes_input_since) {
  const IntegersParameter axes = node.parameter("axes", 1, axes_input_since);
  const bool keep_dims = node.flag("keepdims", true);
  const bool none_means_all = !node.flag("noop_with_empty_axes");
  return [=](Tracer& t) {
    const Term x = t.input(0);
    Dims along;
    for (const int64_t axis : axes.find(t).value_or(Integers{})) {
      if (std::ranges::count(along, x.axis(axis)) == 0) along.push_back(x.axis(axis));
    }
    if (along.empty() && none_means_all) along = all_axes(x.rank());
    const Term y = formula(x, Reduce{function, along, keep_dims});
    // A sum of squares may pass float16's range before its root is taken.
    return narrowed_to(x.type(), y);
  };
}

template <R Function>
Lowering reduce_by(NodeReader& node) {
  return reduce(node, Function, plain, Function == R::sum ? 13 : 18);
}

template <Formula Recipe>
Lowering sum_by(NodeReader& node) {
  return reduce(node, R::sum, Recipe, 18);
}

template <R Function>
Lowering global_pool(NodeReader& /*node*/) {
  return [](Tracer& t) { return reduced(Function, t.input(0), axes_from(2, t.input(0))); };
}

Lowering global_lp_pool(NodeReader& node) {
  return [p = read_norm_order(node)](Tracer& t) {
    const DType type = t.input(0).type();
    require(is_float(type), "it takes floats, not {}", type);
    const Term x = without_half(t.input(0));
    const Reduce sum{R::sum, axes_from(2, x), true};
    if (p == 2) return narrowed_to(type, root_of_squares(x, sum));
    return narrowed_to(type, raised(raised(x.then(U::abs), p).then(sum), 1 / p));
  };
}

Term softmax(Term x, int axis) { return x.then(Softmax{axis}); }
Term log_softmax(Term x, int axis) { return x.then(Softmax{axis, /*logarithm=*/true}); }

/// 1 at the first maximum, and 0 elsewhere.
Term hardmax(Term x, int axis) {
  if (x.elements() == 0) return x;
  const Term places = lying_along(counted(x.tracer(), x.size(axis)), axis, x.rank());
  return is_equal(x.then(TopIndices{axis}).cast(DType::i32), places.cast(DType::i32))
      .cast(x.type());
}

template <Term (*Recipe)(Term, int)>
Lowering along_axis(int given_axis, bool flattens) {
  return [=](Tracer& t) {
    const Term x = t.input(0);
    const int axis = x.axis(given_axis);
    if (!flattens) return Recipe(x, axis);
    Dims flat = sizes_between(0, axis, x);
    flat.push_back(product(x.shape(), axis, x.rank()));
    return Recipe(x.reshape(flat), axis).reshape(x.shape());
  };
}

template <Term (*Recipe)(Term, int)>
Lowering softmax_by(NodeReader& node) {
  // Until opset 13, it ran over the axis and all those after it together.
  const bool flattens = node.opset() < 13;
  return along_axis<Recipe>(node.axis(flattens ? 1 : -1), flattens);
}

Term reversed(Term x, int axis) { return x.slice(axis, -1, INT64_MIN, -1); }

/// With that value in front along an axis, and without the last element.
Term delayed(Term x, int axis, int64_t first) {
  Pad pad{.value = first};
  pad.amounts.resize(x.rank());
  pad.amounts[axis].before = 1;
  return x.then(pad).slice(axis, 0, x.size(axis));
}

template <bool Multiplies>
Lowering cumulative(NodeReader& node) {
  const IntegersParameter axis_input = node.parameter("axis", 1);
  const bool exclusive = node.flag("exclusive");
  const bool backwards = node.flag("reverse");
  return [=](Tracer& t) {
    Term x = t.input(0);
    const Integers given = axis_input.get(t);
    require(given.size() == 1, "it takes one axis, not {}", given.size());
    const int axis = x.axis(given[0]);
    if (backwards) x = reversed(x, axis);
    if (exclusive) x = delayed(x, axis, Multiplies ? 1 : 0);
    const Term sums = x.then(CumulativeSum{axis, Multiplies});
    return backwards ? reversed(sums, axis) : sums;
  };
}

template <bool Largest>
Lowering index_of_best(NodeReader& node) {
  const int given_axis = node.axis(0);
  const bool keep_dims = node.flag("keepdims", true);
  const bool last_of_equals = node.flag("select_last_index");
  return [=](Tracer& t) {
    const Term x = t.input(0);
    const int axis = x.axis(given_axis);
    require(x.size(axis) > 0, "axis {} of {} has no element to choose", axis, x.shape());
    const TopIndices best{.axis = axis, .largest = Largest, .nan_first = true};
    Term index = (last_of_equals ? reversed(x, axis) : x).then(best);
    if (last_of_equals) index = index.number(static_cast<double>(x.size(axis) - 1)) - index;
    return keep_dims ? index : index.select(axis, 0);
  };
}

Lowering top_k(NodeReader& node) {
  node.ignore("sorted");  // they always are
  const int axis = node.axis(-1);
  const bool largest = node.flag("largest", true);
  const IntegersParameter k =
      node.opset() < 10 ? IntegersParameter{.attribute = Integers{node.required_integer("k")}}
                        : node.parameter("k", 1);
  return [=](Tracer& t) -> Lowered {
    const Term x = t.input(0);
    const Integers count = k.get(t);
    require(count.size() == 1, "k must be one value, not {}", count.size());
    const Term indices = x.then(TopIndices{axis, count[0], largest});
    return {t.emit(GatherElements{axis}, {x, indices}), indices};
  };
}

}  // namespace

Lowering softmax_along(int axis, bool flattens) { return along_axis<softmax>(axis, flattens); }

OperatorTable reduction_operators() {
  static constexpr OperatorRow rows[] = {
      {"ArgMax", 1, 1, index_of_best<true>},
      {"ArgMin", 1, 1, index_of_best<false>},
      {"CumProd", 2, 2, cumulative<true>},
      {"CumSum", 2, 2, cumulative<false>},
      {"GlobalAveragePool", 1, 1, global_pool<R::mean>},
      {"GlobalLpPool", 1, 1, global_lp_pool},
      {"GlobalMaxPool", 1, 1, global_pool<R::max>},
      {"Hardmax", 1, 1, softmax_by<hardmax>},
      {"LogSoftmax", 1, 1, softmax_by<log_softmax>},
      {"ReduceL1", 1, 2, sum_by<of_magnitudes>},
      {"ReduceL2", 1, 2, sum_by<root_of_squares>},
      {"ReduceLogSum", 1, 2, sum_by<logarithm>},
      {"ReduceLogSumExp", 1, 2, sum_by<logarithm_of_powers>},
      {"ReduceMax", 1, 2, reduce_by<R::max>},
      {"ReduceMean", 1, 2, reduce_by<R::mean>},
      {"ReduceMin", 1, 2, reduce_by<R::min>},
      {"ReduceProd", 1, 2, reduce_by<R::product>},
      {"ReduceSum", 1, 2, reduce_by<R::sum>},
      {"ReduceSumSquare", 1, 2, sum_by<of_squares>},
      {"Softmax", 1, 1, softmax_by<softmax>},
      {"TopK", 1, 2, top_k, 2},
  };
  return rows;
}

}  // namespace tilewise::onnx
