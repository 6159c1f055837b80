#include "runtime/kept_state.h"

#include <algorithm>

#include "core/fail.h"
#include "core/memory_limit.h"
#include "runtime/run/transfer.h"

namespace tilewise {
namespace {

/// Half as many slices again. A short tensor gains more, as long as they are few bytes.
int64_t growth_of(const TensorInfo& info, int axis) {
  constexpr int64_t least_slices = 32;
  constexpr int64_t few_bytes = 64 << 10;
  const int64_t length = info.shape[axis];
  const int64_t slice_bytes = info.elements() / std::max<int64_t>(length, 1) * size_of(info.type);
  const int64_t few_slices = few_bytes / std::max<int64_t>(slice_bytes, 1);
  return std::max(length / 2, std::clamp<int64_t>(few_slices, 1, least_slices));
}

/// Moves the next value into longer memory, if that is to be had.
void make_room(const Backend& backend, ResidentPool& pool, KeptValue& value) {
  const Tensor& tensor = value.next.value();
  const int axis = value.outcome.appended_axis;
  const int64_t length = tensor.shape()[axis];
  TensorInfo roomy = tensor.info();
  roomy.shape[axis] += growth_of(roomy, axis);
  make_dense(roomy);
  const Accelerator* where = backend.accelerator();
  const bool fits = where != nullptr ? bytes_of(roomy) <= where->largest_allocation()
                                     : MemoryLimit::has_room(bytes_of(roomy));
  if (!fits) return;
  const auto on_host = [&] {
    const std::shared_ptr<std::byte> memory = pool.allocate(bytes_of(roomy));
    const auto owner = std::make_shared<std::pair<MemoryCharge, std::shared_ptr<std::byte>>>(
        MemoryLimit::charge(bytes_of(roomy)), memory);
    return Tensor::borrow(roomy, memory.get(), owner);
  };
  const Tensor moved = view_of(where != nullptr ? allocate_on(roomy, where) : on_host(),
                               sliced(roomy, axis, 0, length));
  copy_tensor(backend, tensor, moved);
  value.next = moved;
  value.room = {axis, roomy.shape[axis]};
}

const Port* find_input(const Network& network, const std::string& name) {
  const auto required = std::ranges::find(network.input_ports, name, &Port::name);
  if (required != network.input_ports.end()) return &*required;
  const auto optional = network.defaults.find(name);
  return optional != network.defaults.end() ? &optional->second.port : nullptr;
}

}  // namespace

KeptState::KeptState(const Network& network, const std::map<std::string, std::string>& carried) {
  for (const auto& pair : carried) {
    const std::string& output_name = pair.first;
    const std::string& input_name = pair.second;
    const auto output = std::ranges::find(network.output_ports, output_name, &Port::name);
    require(output != network.output_ports.end(), "the model has no output \"{}\" to carry over",
            output_name);
    const Port* input = find_input(network, input_name);
    require(input != nullptr, R"(the model has no input "{}" to carry the output "{}" over to)",
            input_name, output_name);
    require(!output->type || output->type == input->type,
            R"(the output "{}" is {}, so it cannot be carried over to the input "{}", which is {})",
            output_name, to_string(*output), input_name, to_string(*input));
    require(std::ranges::count(values_, input_name, &KeptValue::input) == 0,
            "two outputs are carried over to the input \"{}\"", input_name);
    values_.push_back({input_name, static_cast<size_t>(output - network.output_ports.begin())});
  }
}

KeptState::Transaction::Transaction(KeptState& state, Inputs fed)
    : state_(&state), inputs_(std::move(fed)) {
  require(!state.is_in_use_.exchange(true),
          "this state is in another call: give each thread its own, from with_state()");
  try {
    values_ = state.values_;
    for (KeptValue& value : values_) {
      if (value.tensor && inputs_.try_emplace(value.input, *value.tensor).second) continue;
      value.tensor.reset();
      value.room = {};
    }
  } catch (...) {
    state.is_in_use_ = false;
    throw;
  }
}

void KeptState::Transaction::commit(const Backend& backend) {
  for (KeptValue& value : values_) {
    if (!value.outcome.is_in_place) {
      value.room = {};
      if (value.outcome.appended_axis != Carried::no_axis) make_room(backend, state_->pool_, value);
    }
    value.tensor = std::exchange(value.next, std::nullopt);
    value.outcome = {};
  }
  state_->values_.swap(values_);
}

}  // namespace tilewise
