#pragma once

#include <list>

#include "core/fork.h"
#include "runtime/plan/plan.h"

namespace tilewise {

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
