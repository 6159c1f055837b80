#include "runtime/plan/plan_cache.h"

#include <algorithm>

#include "core/strides.h"

namespace tilewise {

constexpr size_t most_plans = 16;

std::shared_ptr<const Plan> PlanCache::find(const std::vector<Tensor>& inputs,
                                            const Entry& wanted) {
  const auto same = [](const TensorInfo& info, const Tensor& input) {
    return info.type == input.type() && info.shape == input.shape() &&
           info.quantization == input.info().quantization && same_layout(info, input.info());
  };
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) {
    return entry.elements == wanted.elements && entry.storage == wanted.storage &&
           std::equal(entry.infos.begin(), entry.infos.end(), inputs.begin(), same);
  });
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->plan;
}

std::shared_ptr<const Plan> PlanCache::get(const std::vector<Tensor>& inputs, HalfStorage storage,
                                           FunctionRef<Plan()> make) {
  Entry entry;
  entry.storage = storage;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!segment_.inputs[i].by_value) continue;
    const Tensor packed = inputs[i].clone();
    entry.elements.append(static_cast<const char*>(packed.raw_data()), bytes_of(packed.info()));
  }
  if (auto plan = find(inputs, entry)) return plan;

  const SingleFlight::Turn one_at_a_time(planning_);
  if (auto plan = find(inputs, entry)) return plan;
  entry.plan = std::make_shared<const Plan>(make());
  for (const Tensor& input : inputs) entry.infos.push_back(input.info());
  std::list<Entry> dropped;  // destroyed with the lock let go of
  const std::lock_guard lock(mutex_);
  entries_.push_front(std::move(entry));
  if (entries_.size() > most_plans) dropped.splice(dropped.end(), entries_, --entries_.end());
  return entries_.front().plan;
}

void PlanCache::clear() {
  const SingleFlight::Turn one_at_a_time(planning_);
  std::list<Entry> dropped;
  const std::lock_guard lock(mutex_);
  dropped.swap(entries_);
}

}  // namespace tilewise
