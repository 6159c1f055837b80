#pragma once

#include <list>

#include "core/fork.h"
#include "core/recycler.h"
#include "runtime/run/fault_buffer.h"

namespace tilewise {

/// What a run needs besides its inputs and outputs. It grows to suit the plans that it serves.
struct RunContext {
  struct DeviceBlock {
    std::shared_ptr<const Buffer> buffer;
    int64_t bytes = 0;
  };

  std::shared_ptr<std::byte> memory;  ///< the host's arena, and then its scratch
  int64_t bytes = 0;
  Recycler outputs;                 ///< for those on the host
  std::vector<DeviceBlock> blocks;  ///< the accelerator's scratch, and then its arena
  FaultBuffer faults;  ///< known to hold zeros: a run that may have left it otherwise drops it
  /// The accelerator's pace as last measured, in the units of Plan::Action::work. The first guess
  /// suits a slow device.
  double work_per_second = 1e9;
  const void* last_plan = nullptr;
  int64_t repeats = 0;  ///< of that plan, with no other between
  // These are kept only for their capacity.
  std::vector<const std::byte*> addresses;
  std::vector<Place> places;
  std::string plan_key;
};

/// Lends out run contexts, so that there are as many as there have been runs at once.
class ContextPool {
 public:
  class Loan {
   public:
    explicit Loan(ContextPool& pool) : pool_(&pool) {
      const std::lock_guard lock(pool.mutex_);
      if (pool.idle_.empty()) pool.idle_.emplace_back();
      held_.splice(held_.begin(), pool.idle_, pool.idle_.begin());
    }
    ~Loan() {
      const std::lock_guard lock(pool_->mutex_);
      pool_->idle_.splice(pool_->idle_.begin(), held_);
    }
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

    RunContext& context() { return held_.front(); }

   private:
    ContextPool* pool_;
    std::list<RunContext> held_;
  };

 private:
  ForkSafeMutex mutex_;
  std::list<RunContext> idle_;
};

}  // namespace tilewise
