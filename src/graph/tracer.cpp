#include "graph/tracer.h"

#include "core/fail.h"
#include "ops/infer.h"
#include "ops/movement.h"
#include "reference/numbers.h"
#include "reference/reference.h"

namespace tilewise {
namespace {

/// Nothing, where the result would be a great deal larger than what it is made from.
std::optional<Tensor> fold(const Operator& op, const std::vector<Tensor>& inputs,
                           const TensorInfo& output) {
  if (is_view(op) && output.elements() > 0) {
    if (const std::optional<View> view = view_of(op, inputs[0].info())) {
      const auto* first = static_cast<const std::byte*>(inputs[0].raw_data());
      return Tensor::borrow(view->info, first + view->offset * size_of(output.type),
                            std::make_shared<Tensor>(inputs[0]));
    }
  }
  int64_t stored = 0;
  for (const Tensor& input : inputs) stored += footprint_of(input.info()).size();
  if (output.elements() > std::max<int64_t>(4 * stored, 1 << 16)) return std::nullopt;
  const Tensor result(output);
  reference::evaluate(op, inputs, result);
  return result;
}

}  // namespace

Tracer::Tracer(Program& program, std::string name, std::vector<TensorId> inputs)
    : program_(&program), name_(std::move(name)), inputs_(std::move(inputs)) {
  while (!inputs_.empty() && inputs_.back() == absent) inputs_.pop_back();
}

TensorId Tracer::input(size_t index) const {
  require(has_input(index), "its input {} is missing", index);
  return inputs_[index];
}

template <typename T>
std::vector<T> Tracer::values(TensorId id) const {
  const std::optional<Tensor>& tensor = (*program_)[id].constant;
  if (!tensor || info(id).elements() > 1 << 16) fail("{} is too large to be a parameter", info(id));
  return reference::read<T>(*tensor);
}

template std::vector<double> Tracer::values(TensorId) const;
template std::vector<int64_t> Tracer::values(TensorId) const;
template std::vector<uint64_t> Tracer::values(TensorId) const;

TensorId Tracer::emit(const Operator& op, const std::vector<TensorId>& inputs) {
  std::vector<TensorInfo> infos;
  std::vector<Tensor> constants;
  for (const TensorId id : inputs) {
    require(id != absent, "an input that it needs is missing");
    infos.push_back(info(id));
    if (const std::optional<Tensor>& tensor = (*program_)[id].constant)
      constants.push_back(*tensor);
  }
  const TensorInfo output = infer(op, infos)[0];
  if (constants.size() == inputs.size()) {
    if (const std::optional<Tensor> folded = fold(op, constants, output)) return constant(*folded);
  }
  program_->steps.push_back({name_, op, inputs, program_->add_tensor(output)});
  return program_->steps.back().output;
}

}  // namespace tilewise
