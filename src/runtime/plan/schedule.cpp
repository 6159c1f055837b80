#include "runtime/plan/schedule.h"

#include <algorithm>

#include "core/prefetch.h"
#include "ops/movement.h"

namespace tilewise {

const Offer ScheduledStep::transfer{.algorithm = "transfer"};

void Schedule::clear() {
  steps.clear();
  inputs.clear();
  outputs.clear();
  carried.clear();
  tensors_.clear();
  kept_.clear();
  offers_.clear();
  request_.inputs.clear();
  roots_.clear();
}

TensorId Schedule::add_tensor(const TensorInfo& info) {
  tensors_.emplace_back(info);
  return static_cast<TensorId>(tensors_.size()) - 1;
}

TensorId Schedule::add_constant(const Tensor& tensor) {
  const TensorId id = add_tensor(tensor.info());
  ScheduledTensor& added = tensors_[id];
  added.constant = &tensor;
  added.is_external = true;
  added.on_accelerator = !tensor.is_on_host();
  added.memory = {static_cast<std::byte*>(tensor.is_on_host() ? tensor.raw_data() : nullptr),
                  Buffer::place_of(tensor), Buffer::owner_of(tensor)};
  return id;
}

void Schedule::prefetch_after(size_t step) const {
  if (step + 12 < steps.size()) prefetch(steps[step + 12]);
  if (step + 6 >= steps.size()) return;
  const ScheduledStep& ahead = steps[step + 6];
  prefetch_line(ahead.routine.get());
  prefetch(tensors_[ahead.output]);
  for (const TensorId input : ahead.inputs) prefetch(tensors_[input]);
}

const Request& Schedule::request_of(const ScheduledStep& scheduled) const {
  request_.outputs.assign(1, info(scheduled.output));
  set_operator(request_, *scheduled.step);
  request_.in_place = scheduled.in_place;
  request_.reports_overflow = may_overflow;
  request_.inputs.clear();
  for (const TensorId id : scheduled.inputs) {
    const ScheduledTensor& input = tensors_[id];
    if (input.constant != nullptr) {
      request_.inputs.emplace_back(*input.constant);
    } else {
      request_.inputs.emplace_back(input.info);
    }
  }
  return request_;
}

std::optional<View> Schedule::view_through(TensorId id, const Alias& alias,
                                           const TensorInfo& parent) const {
  if (alias.view != nullptr) return view_of(*alias.view, parent);
  View part{info(id), offset_of(*alias.corner, parent.strides)};
  part.info.strides = parent.strides;
  return part;
}

bool Schedule::try_alias(TensorId id, const Alias& alias) {
  struct Change {
    TensorId id;
    View view;
  };
  SmallVector<Change, 4> changes;
  const auto follow = [&](TensorId child, const Alias& link, const TensorInfo& parent) {
    const std::optional<View> view = view_through(child, link, parent);
    if (!view) return false;
    changes.push_back({child, *view});
    return std::ranges::all_of(tensors_[child].demands,
                               [&](const Layout& demand) { return demand.accepts(view->info); });
  };
  if (!follow(id, alias, info(alias.parent))) return false;
  for (size_t i = 0; i < changes.size(); ++i) {
    for (const TensorId child : tensors_[changes[i].id].children) {
      if (!follow(child, tensors_[child].alias, changes[i].view.info)) return false;
    }
  }
  for (const auto& [changed, view] : changes) {
    tensors_[changed].info = view.info;
    tensors_[changed].offset = view.offset;
  }
  tensors_[id].alias = alias;
  tensors_[alias.parent].children.push_back(id);
  roots_.clear();
  return true;
}

TensorId Schedule::container_of(TensorId id) const {
  while (const Alias& alias = tensors_[id].alias) {
    if (alias.corner != nullptr) return alias.parent;
    id = alias.parent;
  }
  return absent;
}

Schedule::Root Schedule::root_of(TensorId id) const {
  roots_.resize(tensors_.size());
  TensorIds aliases;
  for (; roots_[id].owner == absent && tensors_[id].alias; id = tensors_[id].alias.parent)
    aliases.push_back(id);
  if (roots_[id].owner == absent) roots_[id] = {id, 0};
  Root root = roots_[id];
  for (; !aliases.empty(); aliases.pop_back()) {
    root.offset += tensors_[aliases.back()].offset;
    roots_[aliases.back()] = root;
  }
  return root;
}

}  // namespace tilewise
