// A small pool that leaves its host alone: workers start on first use, sleep soon after the last,
// and start afresh in a forked child.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/function_ref.h"

namespace tilewise::cpu {

/// It must not throw, and its result must not depend on the worker, which is only for finding
/// scratch memory: within one parallel_for, no two tasks run at once with the same worker.
using Task = FunctionRef<void(int64_t task, int worker)>;

class ThreadPool {
 public:
  explicit ThreadPool(int threads) : threads_(threads) {}
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  /// The caller included.
  int threads() const { return threads_; }

  /// Runs the tasks [0, count), with denormals flushed. The caller is worker 0, and works alone if
  /// the pool is busy with another caller.
  void parallel_for(int64_t count, Task task) const;

 private:
  class Crew;
  Crew& crew() const;

  int threads_;
  mutable std::atomic<Crew*> crew_ = nullptr;
};

}  // namespace tilewise::cpu
