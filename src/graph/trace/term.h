// A tensor in the course of a recipe. Whatever is done with it emits an operator, so a recipe reads
// as the formula that it is.

#pragma once

#include <vector>

#include "graph/program.h"

namespace tilewise {

class Tracer;

class Term {
 public:
  Term(Tracer& tracer, TensorId id) : tracer_(&tracer), id_(id) {}

  TensorId id() const { return id_; }
  Tracer& tracer() const { return *tracer_; }

  const TensorInfo& info() const;
  DType type() const { return info().type; }
  const Dims& shape() const { return info().shape; }
  int rank() const { return info().rank(); }
  int64_t elements() const { return info().elements(); }
  // These count a negative axis from the end, and throw if there is no such axis.
  int axis(int64_t axis) const;
  int64_t size(int64_t axis) const;

  bool is_constant() const;
  /// The elements of a constant, in row-major order, as double, int64_t or uint64_t.
  /// An input that the node lists as a parameter is a constant by now.
  template <typename T>
  std::vector<T> values() const;
  /// The same for a constant of one element.
  int64_t integer() const;

  /// A constant of this type, with no axes.
  Term number(double value) const;

  /// An operator with this as its only input.
  Term then(const Operator& op) const;
  Term then(Unary::Function function) const { return then(Unary{function}); }
  /// The same, as a step that is marked Step::is_incidental.
  Term then_incidentally(const Operator& op) const;

  // These emit nothing if they would change nothing.
  Term cast(DType type) const;
  Term reshape(const Dims& shape) const;
  Term transpose(const Dims& order) const;
  Term expand(const Dims& shape) const;
  Term slice(int64_t axis, int64_t start, int64_t stop = INT64_MAX, int64_t step = 1) const;

  /// With a new axis of size 1, which is that axis of the result.
  Term unsqueeze(int64_t axis) const;
  /// One index along an axis, which the result lacks.
  Term select(int64_t axis, int64_t index) const;

 private:
  Tracer* tracer_;
  TensorId id_;
};

using Terms = SmallVector<Term, 4>;

inline std::vector<int64_t> integers_of(Term constant) { return constant.values<int64_t>(); }

Term combine(Binary::Function function, Term a, Term b);
Term where(Term condition, Term a, Term b);
Term matmul(Term a, Term b);
/// Of at least one part.
Term concat(const Terms& parts, int axis);

inline Term operator+(Term a, Term b) { return combine(Binary::Function::add, a, b); }
inline Term operator-(Term a, Term b) { return combine(Binary::Function::subtract, a, b); }
inline Term operator*(Term a, Term b) { return combine(Binary::Function::multiply, a, b); }
inline Term operator/(Term a, Term b) { return combine(Binary::Function::divide, a, b); }

inline Term operator+(Term a, double b) { return a + a.number(b); }
inline Term operator-(Term a, double b) { return a - a.number(b); }
inline Term operator*(Term a, double b) { return a * a.number(b); }
inline Term operator/(Term a, double b) { return a / a.number(b); }

}  // namespace tilewise
