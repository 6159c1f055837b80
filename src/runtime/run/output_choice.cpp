#include "runtime/run/output_choice.h"

#include <algorithm>

#include "core/fail.h"
#include "ops/infer.h"
#include "runtime/run/transfer.h"

namespace tilewise {

OutputChoice::OutputChoice(const std::vector<Port>& ports, const OutputIndices& indices,
                           const RunOptions& options, const Backend& backend,
                           std::span<const KeptValue> kept)
    : backend_(&backend) {
  const auto index_of = [&](const std::string& name) {
    if (const auto found = indices.find(name); found != indices.end()) return found->second;
    std::vector<std::string> known;
    known.reserve(ports.size());
    for (const Port& port : ports) known.push_back(formatted("\"{}\"", port.name));
    fail("the model has no output \"{}\": it has {}", name, comma_separated(known));
  };
  for (const std::string& name : options.outputs) positions_.push_back(index_of(name));
  computed_ = positions_;
  for (size_t i = 0; !positions_.empty() && i < kept.size(); ++i)
    computed_.push_back(kept[i].output);
  std::ranges::sort(computed_);
  computed_.erase(std::unique(computed_.begin(), computed_.end()), computed_.end());
  if (computed_.size() == ports.size()) computed_.clear();

  const auto position_of = [&](size_t index) -> size_t {
    if (computed_.empty()) return index;
    return std::ranges::lower_bound(computed_, index) - computed_.begin();
  };
  is_kept_.resize(computed_.empty() ? ports.size() : computed_.size());
  for (const KeptValue& value : kept) is_kept_[position_of(value.output)] = true;
  for (size_t& position : positions_) position = position_of(position);
  for (const auto& entry : options.into) {
    const std::string& name = entry.first;
    const size_t position = position_of(index_of(name));
    require(options.outputs.empty() || std::ranges::count(options.outputs, name) > 0,
            "there is a tensor to receive the output \"{}\", but that is not asked for", name);
    const Tensor& destination = entry.second;
    with_context([&] { return formatted("output \"{}\"", name); },
                 [&] {
                   expect_writable(destination.info());
                   require(destination.is_on_host() || is_on(destination, backend.accelerator()),
                           "its tensor is on another device than {}", backend.info().name);
                 });
    for (auto other = options.into.begin(); other->first != name; ++other) {
      require(!share_memory(other->second, destination),
              R"(the tensors that are to receive the outputs "{}" and "{}" overlap)", other->first,
              name);
    }
    destinations_.resize(std::max(destinations_.size(), position + 1));
    destinations_[position] = &destination;
  }
}

std::vector<Tensor> OutputChoice::deliver(std::vector<Tensor> results, bool downloads) const {
  for (size_t i = 0; i < results.size(); ++i) {
    const bool is_callers = i < destinations_.size() && destinations_[i] != nullptr;
    if (is_callers ||
        (is_kept_[i] && !positions_.empty() && std::ranges::count(positions_, i) == 0))
      continue;
    if (is_kept_[i]) {
      const Tensor kept =
          std::exchange(results[i], allocate_on(dense(results[i].info()), backend_->accelerator()));
      copy_tensor(*backend_, kept, results[i]);
    }
    if (downloads) results[i] = results[i].to_host();
  }
  if (positions_.empty()) return results;
  std::vector<Tensor> named;
  named.reserve(positions_.size());
  for (const size_t position : positions_) named.push_back(results[position]);
  return named;
}

}  // namespace tilewise
