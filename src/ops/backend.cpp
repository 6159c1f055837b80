#include "ops/backend.h"

#include "core/strides.h"

namespace tilewise {

bool Layout::accepts(const TensorInfo& info) const {
  if (kind == Kind::innermost) return info.strides[axis] == 1 || info.shape[axis] <= 1;
  return kind != Kind::dense || info.is_dense();
}

TensorInfo Layout::arrange(const TensorInfo& info) const {
  return kind == Kind::innermost ? with_innermost(info, axis) : tilewise::dense(info);
}

}  // namespace tilewise
