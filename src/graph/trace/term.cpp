#include "graph/trace/term.h"

#include "core/fail.h"
#include "core/strides.h"
#include "graph/trace/tracer.h"
#include "reference/numbers.h"

namespace tilewise {

const TensorInfo& Term::info() const { return tracer_->program()[id_].info; }
int Term::axis(int64_t axis) const { return normalize_axis(axis, rank()); }
int64_t Term::size(int64_t axis) const { return shape()[this->axis(axis)]; }
bool Term::is_constant() const { return tracer_->program()[id_].constant.has_value(); }

template <typename T>
std::vector<T> Term::values() const {
  const std::optional<Tensor>& tensor = tracer_->program()[id_].constant;
  if (!tensor || elements() > 1 << 16)
    fail(ErrorKind::unsupported, "{} is too large to be a parameter", info());
  return reference::read<T>(*tensor);
}

template std::vector<double> Term::values() const;
template std::vector<int64_t> Term::values() const;
template std::vector<uint64_t> Term::values() const;

int64_t Term::integer() const {
  return load_as<int64_t>(
      type(), static_cast<const std::byte*>(tracer_->program()[id_].constant.value().raw_data()));
}

Term Term::number(double value) const { return tracer_->scalar(type(), value); }
Term Term::then(const Operator& op) const { return tracer_->emit(op, {*this}); }

Term Term::then_incidentally(const Operator& op) const {
  return tracer_->emit_incidental(op, {*this});
}

Term Term::cast(DType type) const { return type == this->type() ? *this : then(Cast{type}); }

Term Term::reshape(const Dims& shape) const {
  return shape == this->shape() ? *this : then(Reshape{shape});
}

Term Term::transpose(const Dims& order) const {
  return order == all_axes(rank()) ? *this : then(Transpose{order});
}

Term Term::expand(const Dims& shape) const {
  return shape == this->shape() ? *this : then(Expand{shape});
}

Term Term::slice(int64_t axis, int64_t start, int64_t stop, int64_t step) const {
  const bool whole = start == 0 && stop >= size(axis) && step == 1;
  return whole ? *this : then(Slice{this->axis(axis), start, stop, step});
}

Term Term::unsqueeze(int64_t axis) const {
  Dims longer = shape();
  longer.insert(normalize_axis(axis, rank() + 1), 1);
  return reshape(longer);
}

Term Term::select(int64_t axis, int64_t index) const {
  Dims shorter = shape();
  shorter.erase(this->axis(axis));
  return slice(axis, index, index == -1 ? INT64_MAX : index + 1).reshape(shorter);
}

Term combine(Binary::Function function, Term a, Term b) {
  return a.tracer().emit(Binary{function}, {a, b});
}

Term where(Term condition, Term a, Term b) { return a.tracer().emit(Where{}, {condition, a, b}); }
Term matmul(Term a, Term b) { return a.tracer().emit(MatMul{}, {a, b}); }

Term concat(const Terms& parts, int axis) {
  return parts.size() == 1 ? parts[0] : parts[0].tracer().emit(Concat{axis}, parts);
}

}  // namespace tilewise
