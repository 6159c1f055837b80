// The plans of a model: a cache of the most recently used, and a few blueprints for each segment.
#pragma once

#include <list>
#include <map>
#include <unordered_map>

#include "runtime/plan/blueprint.h"

namespace tilewise {

/// It is thread-safe, and no thread waits for another's planning: only for weights that both pack.
class Planner final : public ResidentMemory {
 public:
  explicit Planner(const Backend& backend) : backend_(&backend), weights_(account_) {}

  /// A cached plan, or else a new one. `key` is scratch. Throws CannotUnroll as tracing does.
  std::shared_ptr<const Plan> plan(const PlanRequest& request, std::string& key);
  /// A new plan in any case, whose schedule it shows to `inspect`.
  std::shared_ptr<const Plan> plan_anew(const PlanRequest& request, std::string& key,
                                        FunctionRef<void(const Schedule&)> inspect);

  /// Drops all that it has for these segments, which must come before they are destroyed.
  void forget(const std::set<const Segment*>& segments);
  /// Plans that are in use stay valid.
  void clear();

  int64_t packed_bytes() const { return weights_.bytes(); }
  int64_t bytes() const override { return *account_; }
  bool release_some() override;

 private:
  struct CachedPlan {
    std::string key;
    const Segment* segment;
    std::shared_ptr<const Plan> plan;  ///< null if tracing threw CannotUnroll
    int64_t bytes;
  };
  using Plans = std::list<CachedPlan>;
  using Blueprints = std::list<Blueprint>;

  struct Shelf {
    Blueprints idle;  ///< the most recently used first
    int64_t latest_plan_bytes = 0;
  };
  using ShelfKey = std::pair<const Segment*, HalfStorage>;

  std::shared_ptr<const Plan> make(const PlanRequest& request, const std::string& key,
                                   FunctionRef<void(const Schedule&)> inspect);
  /// Leaves one for these inputs at the front of `taken`, before those that did not suit them.
  void take_blueprint(const PlanRequest& request, Blueprints& taken);
  void put_back(const PlanRequest& request, Blueprints& taken);
  void remember(const PlanRequest& request, CachedPlan cached);
  /// The caller holds the lock, and destroys `dropped` once it has let go of that.
  void evict(Plans::iterator plan, Plans& dropped);

  const Backend* backend_;
  MemoryAccount account_ = new_memory_account();
  WeightCache weights_;
  ForkSafeMutex mutex_;
  Plans plans_;  // the most recently used first
  std::unordered_map<std::string_view, Plans::iterator> plans_by_key_;
  std::map<ShelfKey, Shelf> shelves_;
  int64_t cached_bytes_ = 0;
  int64_t latest_bytes_ = 0;  // of the latest plan of each shelf
};

}  // namespace tilewise
