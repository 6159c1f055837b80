#include "backend/backend.h"

#include "core/strides.h"
#include "ops/traits.h"

namespace tilewise {

bool Link::operator==(const Link& other) const {
  return function == other.function && input_comes_first == other.input_comes_first &&
         are_identical(activation, other.activation);
}

std::vector<TensorInfo> Request::input_infos() const {
  std::vector<TensorInfo> infos;
  infos.reserve(inputs.size());
  for (const Operand& operand : inputs) infos.push_back(operand.info);
  return infos;
}

bool Request::has_inputs_of(std::initializer_list<DType> types) const {
  return std::all_of(inputs.begin(), inputs.end(), [&](const Operand& input) {
    return std::find(types.begin(), types.end(), input.info.type) != types.end() &&
           input.info.elements() > 0;
  });
}

bool Layout::accepts(const TensorInfo& info) const {
  if (kind == Kind::innermost) return info.strides[axis] == 1 || info.shape[axis] <= 1;
  if (kind != Kind::dense) return true;
  TensorInfo inner = info;
  std::fill_n(inner.shape.begin(), axis, 1);
  return inner.is_dense();
}

TensorInfo Layout::arrange(const TensorInfo& info) const {
  return kind == Kind::innermost ? with_innermost(info, axis) : tilewise::dense(info);
}

}  // namespace tilewise
