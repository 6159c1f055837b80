#include "runtime/plan/schedule.h"

#include <algorithm>

#include "ops/movement.h"

namespace tilewise {

Schedule::Schedule(Program source) : program(std::move(source)), storage_(program.tensors.size()) {
  for (size_t id = 0; id < storage_.size(); ++id) {
    storage_[id].is_external = program.tensors[id].constant.has_value();
  }
  for (const TensorId input : program.inputs) storage_[input].is_external = true;
}

TensorId Schedule::add_tensor(const TensorInfo& info) {
  storage_.emplace_back();
  return program.add_tensor(info);
}

TensorId Schedule::add_constant(const Tensor& tensor) {
  storage_.push_back({.is_external = true, .on_accelerator = !tensor.is_on_host()});
  return program.add_constant(tensor);
}

Request Schedule::request_of(const ScheduledStep& scheduled) const {
  Request request = program.request_of(scheduled.step);
  request.in_place = scheduled.in_place;
  return request;
}

std::optional<View> Schedule::view_through(TensorId id, const Alias& alias,
                                           const TensorInfo& parent) const {
  if (const auto* op = std::get_if<Operator>(&alias.view_or_corner)) return view_of(*op, parent);
  View part{info(id), offset_of(std::get<Dims>(alias.view_or_corner), parent.strides)};
  part.info.strides = parent.strides;
  return part;
}

bool Schedule::try_alias(TensorId id, const Alias& alias) {
  std::vector<std::pair<TensorId, TensorInfo>> changes;
  const auto follow = [&](TensorId child, const Alias& link, const TensorInfo& parent) {
    const std::optional<View> view = view_through(child, link, parent);
    if (!view) return false;
    changes.emplace_back(child, view->info);
    const std::vector<Layout>& demands = storage_[child].demands;
    return std::all_of(demands.begin(), demands.end(),
                       [&](const Layout& demand) { return demand.accepts(view->info); });
  };
  if (!follow(id, alias, info(alias.parent))) return false;
  for (size_t i = 0; i < changes.size(); ++i) {
    const auto [parent, parent_info] = changes[i];
    for (const TensorId child : storage_[parent].children) {
      const std::optional<Alias>& link = storage_[child].alias;
      if (link && !follow(child, *link, parent_info)) return false;
    }
  }
  for (const auto& [changed, changed_info] : changes) program[changed].info = changed_info;
  storage_[id].alias = alias;
  roots_.clear();
  storage_[alias.parent].children.push_back(id);
  return true;
}

TensorId Schedule::container_of(TensorId id) const {
  while (const std::optional<Alias>& alias = storage_[id].alias) {
    if (std::holds_alternative<Dims>(alias->view_or_corner)) return alias->parent;
    id = alias->parent;
  }
  return absent;
}

Schedule::Root Schedule::root_of(TensorId id) const {
  std::vector<TensorId> aliases;
  for (; storage_[id].alias && !roots_.contains(id); id = storage_[id].alias->parent)
    aliases.push_back(id);
  Root root = storage_[id].alias ? roots_.at(id) : Root{id, 0};
  for (; !aliases.empty(); aliases.pop_back()) {
    const Alias& alias = *storage_[aliases.back()].alias;
    root.offset += view_through(aliases.back(), alias, info(alias.parent)).value().offset;
    roots_[aliases.back()] = root;
  }
  return root;
}

Schedule schedule_of(Program program, const Backend& backend, WeightCache& cache,
                     HalfStorage storage) {
  optimize(program, backend, cache, storage);
  Schedule schedule = lay_out(std::move(program), backend, cache);
  place_producers(schedule, backend);
  join_steps(schedule, backend);
  return schedule;
}

}  // namespace tilewise
