#include "runtime/plan/planner.h"

namespace tilewise {
namespace {

constexpr size_t most_blueprints = 6;

// The cache has room for a few plans of each segment, and beyond that for so many small ones.
constexpr int64_t plans_per_segment = 4;
constexpr int64_t spare_plans = 128;
constexpr int64_t spare_bytes = 4 << 20;

template <typename T>
void append_bytes(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void write_key(const PlanRequest& request, std::string& key) {
  key.clear();
  append_bytes(key, reinterpret_cast<intptr_t>(request.segment));
  append_bytes(key, request.storage);
  append_bytes(key, request.carries.size());
  for (const Carry& carry : request.carries) {
    append_bytes(key, std::array{carry.input, carry.output, size_t{carry.is_kept}});
    append_bytes(key, carry.room);
  }
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const TensorInfo& info = request.inputs[i].info();
    const bool by_value = request.segment->inputs[i].by_value;
    key.push_back(static_cast<char>(info.type));
    key.push_back(static_cast<char>(info.rank()));
    key.push_back(info.quantization ? 'q' : '-');
    if (info.quantization) append_bytes(key, *info.quantization);
    for (int axis = 0; axis < info.rank(); ++axis) {
      append_bytes(key, info.shape[axis]);
      if (info.shape[axis] > 1 && !by_value) append_bytes(key, info.strides[axis]);
    }
    if (!by_value || info.elements() == 0) continue;
    const Tensor packed = info.is_dense() ? request.inputs[i] : request.inputs[i].clone();
    key.append(static_cast<const char*>(packed.raw_data()), bytes_of(info));
  }
}

}  // namespace

std::shared_ptr<const Plan> Planner::plan(const PlanRequest& request, std::string& key) {
  write_key(request, key);
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = plans_by_key_.find(key); found != plans_by_key_.end()) {
      plans_.splice(plans_.begin(), plans_, found->second);
      if (!found->second->plan) throw CannotUnroll{};
      return found->second->plan;
    }
  }
  return make(request, key, [](const Schedule&) {});
}

std::shared_ptr<const Plan> Planner::plan_anew(const PlanRequest& request, std::string& key,
                                               FunctionRef<void(const Schedule&)> inspect) {
  write_key(request, key);
  return make(request, key, inspect);
}

std::shared_ptr<const Plan> Planner::make(const PlanRequest& request, const std::string& key,
                                          FunctionRef<void(const Schedule&)> inspect) {
  const MemoryLimit::Redirect redirect(account_);
  CachedPlan cached{key, request.segment, nullptr, 2 * std::ssize(key)};
  Blueprints taken;
  try {
    take_blueprint(request, taken);
  } catch (const CannotUnroll&) {
    remember(request, std::move(cached));
    throw;
  }
  // The other blueprints go back first, so that they can make way if memory is short.
  Blueprints chosen;
  chosen.splice(chosen.end(), taken, taken.begin());
  put_back(request, taken);

  std::shared_ptr<const Plan> plan = chosen.front().make_plan(request.carries);
  inspect(chosen.front().schedule());
  cached.plan = plan;
  cached.bytes += plan->bytes() + chosen.front().folded_bytes();
  if (!request.is_only_shape) put_back(request, chosen);
  remember(request, std::move(cached));
  return plan;
}

void Planner::take_blueprint(const PlanRequest& request, Blueprints& taken) {
  const auto take_next = [&] {
    const std::lock_guard lock(mutex_);
    Blueprints& idle = shelves_[{request.segment, request.storage}].idle;
    if (idle.empty()) return false;
    taken.splice(taken.end(), idle, idle.begin());
    return true;
  };
  while (take_next()) {
    if (taken.back().rebind(request.inputs))
      return taken.splice(taken.begin(), taken, --taken.end());
  }
  put_back(request, taken);
  taken.emplace_back(request, *backend_, weights_);
}

void Planner::put_back(const PlanRequest& request, Blueprints& taken) {
  if (taken.empty()) return;
  Blueprints dropped;
  const std::lock_guard lock(mutex_);
  Blueprints& idle = shelves_[{request.segment, request.storage}].idle;
  idle.splice(idle.begin(), taken);
  while (idle.size() > most_blueprints) dropped.splice(dropped.end(), idle, --idle.end());
}

void Planner::remember(const PlanRequest& request, CachedPlan cached) {
  Plans added;
  added.push_back(std::move(cached));
  const CachedPlan& fresh = added.front();
  Plans dropped;
  const std::lock_guard lock(mutex_);
  Shelf& shelf = shelves_[{request.segment, request.storage}];
  if (const auto old = plans_by_key_.find(fresh.key); old != plans_by_key_.end())
    evict(old->second, dropped);
  plans_by_key_.emplace(fresh.key, added.begin());
  plans_.splice(plans_.begin(), added);
  cached_bytes_ += fresh.bytes;
  latest_bytes_ += fresh.bytes - std::exchange(shelf.latest_plan_bytes, fresh.bytes);

  while (std::ssize(plans_) > spare_plans + plans_per_segment * std::ssize(shelves_) ||
         cached_bytes_ > spare_bytes + plans_per_segment * latest_bytes_) {
    evict(--plans_.end(), dropped);
  }
}

void Planner::evict(Plans::iterator plan, Plans& dropped) {
  cached_bytes_ -= plan->bytes;
  plans_by_key_.erase(plan->key);
  dropped.splice(dropped.end(), plans_, plan);
}

bool Planner::release_some() {
  Plans plans;
  Blueprints blueprints;
  const std::lock_guard lock(mutex_);
  if (!plans_.empty()) {
    evict(--plans_.end(), plans);
    return true;
  }
  for (auto& [key, shelf] : shelves_) blueprints.splice(blueprints.end(), shelf.idle);
  return !blueprints.empty();
}

void Planner::forget(const std::set<const Segment*>& segments) {
  Plans plans;
  Blueprints blueprints;
  const std::lock_guard lock(mutex_);
  for (auto next = plans_.begin(); next != plans_.end();) {
    const auto plan = next++;
    if (segments.contains(plan->segment)) evict(plan, plans);
  }
  for (auto shelf = shelves_.begin(); shelf != shelves_.end();) {
    if (!segments.contains(shelf->first.first)) {
      ++shelf;
      continue;
    }
    blueprints.splice(blueprints.end(), shelf->second.idle);
    latest_bytes_ -= shelf->second.latest_plan_bytes;
    shelf = shelves_.erase(shelf);
  }
}

void Planner::clear() {
  Plans plans;
  const std::lock_guard lock(mutex_);
  while (!plans_.empty()) evict(plans_.begin(), plans);
}

}  // namespace tilewise
