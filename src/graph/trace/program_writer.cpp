#include "graph/trace/program_writer.h"

#include "ops/traits.h"

namespace tilewise {

TensorId ProgramWriter::add_tensor(const TensorInfo& info) { return put(info, nullptr, nullptr); }

TensorId ProgramWriter::add_constant(const Tensor& tensor, const Tensor* whole) {
  return put(tensor.info(), &tensor, whole);
}

TensorId ProgramWriter::put(const TensorInfo& info, const Tensor* constant, const Tensor* whole) {
  const TensorId id = next_.tensor++;
  if (!is_overwriting()) {
    constant != nullptr ? program_.add_constant(*constant) : program_.add_tensor(info);
    program_[id].whole = whole;
    changes_.push_back(Change::never);
    return id;
  }
  if (id >= end_.tensor) throw Diverged{};
  ProgramTensor& old = program_[id];
  if (holds(old, info, constant)) return id;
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
    program_.steps.push_back({name, op, inputs, id, {}, {}, is_incidental, false, index});
    return id;
  }
  if (index >= end_.step) throw Diverged{};
  const Step& old = program_.steps[index];
  if (old.name.data() != name.data() || old.op.index() != op.index() || old.inputs != inputs ||
      old.output != next_.tensor || old.is_incidental != is_incidental) {
    throw Diverged{};
  }
  put_operator(index, op);
  return add_tensor(output);
}

void ProgramWriter::put_operator(int index, const Operator& op) {
  Step& old = program_.steps[index];
  if (are_identical(old.op, op)) return;
  if (!assumptions_->allow_other_operator(index)) throw Diverged{};
  old.op = op;
  ++old.revision;
}

void ProgramWriter::copy_from(Position source) {
  for (; next_.step < end_.step; ++next_.step) {
    const Step& step = program_.steps[source.step++];
    if (step.revision > 0) put_operator(next_.step, step.op);
  }
  while (next_.tensor < end_.tensor) {
    const ProgramTensor& tensor = program_[source.tensor++];
    put(tensor.info, tensor.constant ? &*tensor.constant : nullptr, tensor.whole);
  }
}

void ProgramWriter::overwrite(Position begin, Position end, const Assumptions& assumptions) {
  next_ = begin;
  end_ = end;
  assumptions_ = &assumptions;
}

void ProgramWriter::mark_changed(TensorId id) {
  if (has_changed(id)) return;
  changed_tensors_.push_back(id);
  changes_[id] = Change::recently;
}

void ProgramWriter::forget_changes() {
  for (const TensorId id : changed_tensors_) changes_[id] = Change::earlier;
  changed_tensors_.clear();
}

}  // namespace tilewise
