// The operators that pick or place elements by their indices.
#include <algorithm>
#include <array>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/strides.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/operators.h"
#include "onnx/reader/scope.h"
#include "ops/indexing.h"
#include "ops/infer.h"

namespace tilewise::onnx {
namespace {

using B = Binary::Function;

/// Of the indices, and of the tensor whose shape they index.
Lowered gather_sizes(Tracer& t) {
  const Term indices = t.input(0);
  const Term x = t.input(1);
  if (indices.is_constant() && indices.elements() == 1 && indices.type() == DType::i64) {
    const Tensor size({DType::i64, indices.shape()});
    *size.data<int64_t>() = x.shape()[static_cast<int>(checked_index(indices.integer(), x.rank()))];
    return t.constant(size);
  }
  const Integers sizes(x.shape().begin(), x.shape().end());
  return t.emit(Gather{0}, {t.constant(Tensor::from({x.rank()}, sizes)), indices});
}

/// Exporters ask for a size by a Shape and a Gather, hundreds of times in a transformer. As one
/// node, those are quicker to trace again for each new size.
Lowering gather(NodeReader& node) {
  const int axis = node.axis(0);
  std::vector<Value>& inputs = node.node().inputs;
  const Value measured = node.scope().measured_by(inputs[0]);
  if (measured == Value{} || axis != 0 || inputs[1] == Value{}) return apply(Gather{axis});
  inputs = {inputs[1], measured};
  node.reads_only_shapes(1);
  return gather_sizes;
}

Lowering gather_elements(NodeReader& node) { return apply(GatherElements{node.axis(0)}); }

/// What GatherND and ScatterND address: the slices of x, as the rows of a matrix.
struct Slices {
  Term matrix;
  Term rows;   ///< one for each tuple of indices
  Dims shape;  ///< of all the addressed slices together
};

/// Each tuple's row among the axes [0, batch_axes + length) of x, taken as one.
Term rows_of(Term x, Term tuples, int batch_axes) {
  Tracer& t = x.tracer();
  const int64_t length = tuples.size(-1);
  if (batch_axes == 0 && length == 1) return tuples.select(-1, 0);
  Dims batches = sizes_between(0, batch_axes, x);
  const int64_t batch_count = product(batches, 0, batch_axes);
  while (batches.size() < tuples.rank() - 1) batches.push_back(1);
  Term row = t.indices(batch_count).reshape(batches);
  for (int64_t i = 0; i < length; ++i) {
    const int64_t size = x.size(batch_axes + i);
    // Looking an index up checks it against its own axis, and counts a negative one from the end.
    const Term index = t.emit(Gather{}, {t.indices(size), tuples.select(-1, i)});
    row = row * static_cast<double>(size) + index;
  }
  return row.expand(sizes_between(0, tuples.rank() - 1, tuples));
}

Slices slices_of(Term x, Term tuples, int64_t batch_dims) {
  require(batch_dims >= 0 && batch_dims < std::min(x.rank(), tuples.rank()),
          "the data {} and the indices {} need more axes than their {} batch axes", x.shape(),
          tuples.shape(), batch_dims);
  const auto batch_axes = static_cast<int>(batch_dims);
  require(sizes_between(0, batch_axes, x) == sizes_between(0, batch_axes, tuples),
          "the data {} and the indices {} differ in their batch axes", x.shape(), tuples.shape());
  require(tuples.size(-1) <= x.rank() - batch_axes, "tuples of {} indices are too long for {}",
          tuples.size(-1), x.shape());
  const int indexed = batch_axes + static_cast<int>(tuples.size(-1));
  Dims shape = sizes_between(0, tuples.rank() - 1, tuples);
  for (int axis = indexed; axis < x.rank(); ++axis) shape.push_back(x.size(axis));
  const Dims flat{product(x.shape(), 0, indexed), product(x.shape(), indexed, x.rank())};
  const Term rows = rows_of(x, tuples, batch_axes);
  return {x.reshape(flat), rows.reshape({rows.elements()}), shape};
}

Lowering gather_slices(NodeReader& node) {
  return [batch_dims = node.integer("batch_dims", 0)](Tracer& t) {
    const Slices slices = slices_of(t.input(0), t.input(1), batch_dims);
    return t.emit(Gather{}, {slices.matrix, slices.rows}).reshape(slices.shape);
  };
}

/// The attribute that says how updates join what is there, and its recipe.
class Scatter {
 public:
  explicit Scatter(NodeReader& node)
      : reduction_(static_cast<Reduction>(
            node.choice("reduction", {"none", "add", "mul", "min", "max", "mean"}))) {}

  Term operator()(Term x, Term indices, Term updates, int axis) const {
    require(updates.type() == x.type(), "the updates are {}, but the data are {}", updates.type(),
            x.type());
    const Targets targets{indices, axis};
    // Among truth values, a sum is the largest and a product the smallest.
    const bool is_bool = x.type() == DType::boolean;
    switch (reduction_) {
      case Reduction::add: return targets.join(is_bool ? B::max : B::add, x, updates);
      case Reduction::multiply: return targets.join(is_bool ? B::min : B::multiply, x, updates);
      case Reduction::min: return targets.join(B::min, x, updates);
      case Reduction::max: return targets.join(B::max, x, updates);
      case Reduction::mean: return targets.mean(x, updates);
      case Reduction::none: break;
    }
    return x.tracer().emit(ScatterElements{axis}, {x, indices, updates});
  }

 private:
  enum class Reduction : uint8_t { none, add, multiply, min, max, mean };

  struct Targets {
    Term indices;
    int axis;

    Term join(B function, Term x, Term updates) const {
      const DType type = x.type() == DType::boolean ? DType::u8 : x.type();
      const Terms inputs{x.cast(type), indices, updates.cast(type)};
      return x.tracer().emit(ScatterElements{axis, function}, inputs).cast(x.type());
    }

    /// Of an element and its updates. Integers round down.
    Term mean(Term x, Term updates) const {
      require(x.type() != DType::boolean, "a mean is not defined for bool");
      const DType wide = is_float(x.type())       ? DType::f64
                         : x.type() == DType::u64 ? DType::u64
                                                  : DType::i64;
      const Term first = x.cast(wide);
      const Term others = updates.cast(wide);
      const Term one = first.number(1);
      const Term counts = join(B::add, one.expand(x.shape()), one.expand(updates.shape()));
      if (is_float(wide)) return (join(B::add, first, others) / counts).cast(x.type());
      // The sum itself might overflow, so quotients and remainders are summed apart.
      const Term divisors = x.tracer().emit(GatherElements{axis}, {counts, indices});
      const Term quotients = join(B::add, first / counts, others / divisors);
      const Term rests = join(B::add, combine(B::remainder, first, counts),
                              combine(B::remainder, others, divisors));
      return (quotients + (rests - combine(B::modulo, rests, counts)) / counts).cast(x.type());
    }
  };

  Reduction reduction_;
};

Lowering scatter_elements(NodeReader& node) {
  return [scatter = Scatter(node), axis = node.axis(0)](Tracer& t) {
    return scatter(t.input(0), t.input(1), t.input(2), axis);
  };
}

Lowering scatter_slices(NodeReader& node) {
  return [scatter = Scatter(node)](Tracer& t) {
    const Term x = t.input(0);
    const Term updates = t.input(2);
    const Slices slices = slices_of(x, t.input(1), 0);
    require(updates.shape() == slices.shape, "the updates must be {}, not {}", slices.shape,
            updates.shape());
    const Dims flat{slices.rows.elements(), slices.matrix.size(1)};
    const Term indices = slices.rows.unsqueeze(1).expand(flat);
    return scatter(slices.matrix, indices, updates.reshape(flat), 0).reshape(x.shape());
  };
}

Lowering one_hot(NodeReader& node) {
  node.needs_elements(1);
  const int given_axis = node.axis(-1);
  const bool counts_from_end = node.opset() >= 11;
  return [=](Tracer& t) {
    const Term depth_input = t.input(1).cast(DType::i64);
    const int64_t depth = std::get<int64_t>(only_value(depth_input, "depth"));
    require(depth >= 0 && depth <= longest_range, "the depth must be from 0 to {}, not {}",
            longest_range, depth);
    const Term values = t.input(2);
    require(values.shape() == Dims{2}, "the values must be [2], not {}", values.shape());
    Term index = t.input(0).cast(DType::i64).unsqueeze(given_axis);
    if (counts_from_end && t.input(0).type() != DType::u64)
      index = where(is_less(index, index.number(0)), index + static_cast<double>(depth), index);
    const Term classes = lying_along(t.indices(depth), index.axis(given_axis), index.rank());
    return where(is_equal(index, classes), values.select(0, 1), values.select(0, 0));
  };
}

Lowering triangle(NodeReader& node) {
  return [upper = node.flag("upper", true)](Tracer& t) {
    const Term x = t.input(0);
    require(x.rank() >= 2, "the input needs at least 2 axes, but is {}", x.shape());
    const Term k = t.has_input(1) ? t.input(1) : t.scalar(DType::i64, 0);
    require(k.type() == DType::i64 && k.elements() == 1, "k must be one int64, not {}", k.info());
    if (x.elements() == 0) return x;
    // All the diagonals beyond a corner act alike, and the nearest cannot overflow.
    const Clip to_corners(static_cast<double>(-x.size(-2)), static_cast<double>(x.size(-1)));
    const DType index = x.size(-2) + x.size(-1) < INT32_MAX / 2 ? DType::i32 : DType::i64;
    const Term diagonal =
        (t.indices(x.size(-2)).unsqueeze(1) + k.reshape({}).then(to_corners)).cast(index);
    const Term column = t.indices(x.size(-1)).cast(index);
    const Term kept = upper ? is_at_most(diagonal, column) : is_at_most(column, diagonal);
    return where(kept, x, x.number(0));
  };
}

}  // namespace

OperatorTable indexing_operators() {
  static constexpr OperatorRow rows[] = {
      {"Gather", 2, 2, gather},
      {"GatherElements", 2, 2, gather_elements},
      {"GatherND", 2, 2, gather_slices},
      {"OneHot", 3, 3, one_hot},
      {"Scatter", 3, 3, scatter_elements},
      {"ScatterElements", 3, 3, scatter_elements},
      {"ScatterND", 3, 3, scatter_slices},
      {"Trilu", 1, 2, triangle},
  };
  return rows;
}

}  // namespace tilewise::onnx
