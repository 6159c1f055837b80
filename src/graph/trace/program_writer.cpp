#include "graph/trace/program_writer.h"

#include <cstring>

#include "ops/movement.h"

namespace tilewise {
namespace {

/// For tensors with one description.
bool have_same_bytes(const Tensor& a, const Tensor& b) {
  if (a.raw_data() == b.raw_data()) return true;
  const Bytes bytes = bytes_spanned(a.info());
  const auto start = [&](const Tensor& tensor) {
    return static_cast<const std::byte*>(tensor.raw_data()) + bytes.begin;
  };
  return bytes.size == 0 || std::memcmp(start(a), start(b), bytes.size) == 0;
}

/// A Pad's value can be fed, and the two zeros compare equal.
bool are_identical(const Operator& a, const Operator& b) {
  const auto* pad = std::get_if<Pad>(&a);
  const TensorInfo widest{.type = DType::f64};
  return a == b && (pad == nullptr ||
                    fill_value(pad->value, widest) == fill_value(std::get<Pad>(b).value, widest));
}

}  // namespace

TensorId ProgramWriter::add_tensor(const TensorInfo& info) { return put(info, nullptr, nullptr); }

TensorId ProgramWriter::add_constant(const Tensor& tensor, const Tensor* whole) {
  return put(tensor.info(), &tensor, whole);
}

TensorId ProgramWriter::put(const TensorInfo& info, const Tensor* constant, const Tensor* whole) {
  const TensorId id = next_.tensor++;
  if (!is_overwriting()) {
    constant != nullptr ? program_.add_constant(*constant) : program_.add_tensor(info);
    program_[id].whole = whole;
    has_changed_.push_back(0);
    return id;
  }
  if (id >= end_.tensor) throw Diverged{};
  ProgramTensor& old = program_[id];
  const bool has_same_elements = old.constant && constant != nullptr
                                     ? old.info == info && have_same_bytes(*old.constant, *constant)
                                     : !old.constant && constant == nullptr && old.info == info;
  if (has_same_elements) return id;
  if (!assumptions_->allow_change(id, old, info, constant)) throw Diverged{};
  mark_changed(id);
  old.info = info;
  if (constant != nullptr) {
    old.constant = *constant;
    old.whole = whole;
  }
  return id;
}

TensorId ProgramWriter::add_step(std::string_view name, const Operator& op, const TensorIds& inputs,
                                 const TensorInfo& output, bool is_incidental) {
  const int index = next_.step++;
  if (!is_overwriting()) {
    const TensorId id = add_tensor(output);
    program_.steps.push_back({name, op, inputs, id, {}, {}, is_incidental, index});
    return id;
  }
  if (index >= end_.step) throw Diverged{};
  Step& old = program_.steps[index];
  if (old.name.data() != name.data() || old.op.index() != op.index() || old.inputs != inputs ||
      old.output != next_.tensor || old.is_incidental != is_incidental) {
    throw Diverged{};
  }
  if (!are_identical(old.op, op)) {
    if (!assumptions_->allow_other_operator(index)) throw Diverged{};
    old.op = op;
    ++old.revision;
  }
  return add_tensor(output);
}

void ProgramWriter::overwrite(Position begin, Position end, const Assumptions& assumptions) {
  next_ = begin;
  end_ = end;
  assumptions_ = &assumptions;
}

void ProgramWriter::mark_changed(TensorId id) {
  if (has_changed_[id] != 0) return;
  changed_tensors_.push_back(id);
  has_changed_[id] = 1;
}

void ProgramWriter::forget_changes() {
  for (const TensorId id : changed_tensors_) has_changed_[id] = 0;
  changed_tensors_.clear();
}

}  // namespace tilewise
