#include "cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "core/float_mode.h"
#include "core/fork.h"

namespace tilewise::cpu {
namespace {

/// Long enough to bridge the gap between two layers.
constexpr std::chrono::microseconds spin_time{100};

/// Spins until `ready()` or for spin_time, and tells which.
template <typename Ready>
bool spin_until(const Ready& ready) {
  if (ready()) return true;
  const auto deadline = std::chrono::steady_clock::now() + spin_time;
  do {
    for (int i = 0; i < 16; ++i) {
#ifdef __aarch64__
      asm volatile("yield");
#else
      _mm_pause();
#endif
      if (ready()) return true;
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

/// The workers of one process.
///
/// Each thread starts on a contiguous share of the tasks, so that from layer to layer it tends to
/// meet the data that it wrote, and then helps with the others' shares. The caller waits only for
/// workers that have entered the job, never for one that is still waking up.
///
/// A thread on a slow core leaves the last tasks to the fast ones, which would otherwise finish and
/// wait for it. No thread is pinned, so each looks up its core when it enters a job.
class ThreadPool::WorkerGroup {
 public:
  WorkerGroup(int threads, Cores cores) : cores_(std::move(cores)), shares_(threads) {}
  WorkerGroup(const WorkerGroup&) = delete;
  WorkerGroup& operator=(const WorkerGroup&) = delete;

  ~WorkerGroup() {
    stopping_ = true;
    announce();
    for (std::thread& worker : workers_) worker.join();
  }

  bool is_of_this_process() const { return epoch_ == process_epoch(); }

  /// False, with nothing done, if another caller has the workers.
  bool try_run(int64_t count, const Task& task) {
    const std::unique_lock caller(caller_mutex_, std::try_to_lock);
    if (!caller) return false;
    start_workers();
    const int64_t threads = std::ssize(shares_);
    for (int64_t i = 0; i < threads; ++i) {
      shares_[i].next.store((count * i + threads - 1) / threads, std::memory_order_relaxed);
      shares_[i].end = (count * (i + 1) + threads - 1) / threads;
    }
    task_ = &task;
    announce();
    const int64_t to_leave = tasks_to_leave();
    work(task, 0, to_leave);
    if (to_leave > 0) {
      spin_until([this] { return unclaimed_tasks() == 0; });
      wait_for_workers();
      if (unclaimed_tasks() > 0) {
        has_no_fast_thread_ = true;
        announce();
        work(task, 0, 0);
      }
    }
    task_ = nullptr;
    wait_for_workers();
    return true;
  }

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void start_workers() {
    if (std::exchange(started_, true)) return;
    try {
      for (int worker = 1; worker < std::ssize(shares_); ++worker) {
        workers_.emplace_back([this, worker] { serve(worker); });
      }
    } catch (const std::system_error&) {
      return;  // The threads that did start take over the shares of those that could not.
    }
  }

  void announce() {
    ++generation_;
    if (sleepers_ == 0) return;
    const std::lock_guard lock(sleep_mutex_);
    wake_.notify_all();
  }

  void serve(int worker) {
    const FloatMode mode;
    for (uint64_t seen = 0; !stopping_;) {
      const auto has_news = [&] { return generation_ != seen || stopping_; };
      if (!spin_until(has_news)) {
        std::unique_lock lock(sleep_mutex_);
        ++sleepers_;
        wake_.wait(lock, has_news);
        --sleepers_;
      }
      seen = generation_;
      ++entered_;
      if (const Task* task = task_) work(*task, worker, tasks_to_leave());
      --entered_;
    }
  }

  void wait_for_workers() const {
    while (!spin_until([this] { return entered_ == 0; })) std::this_thread::yield();
  }

  int64_t tasks_to_leave() {
    if (!cores_.topology.is_mixed()) return 0;
    const int64_t count =
        cores_.topology.tasks_to_leave(cores_.current(), static_cast<int>(shares_.size()));
    if (count == 0 && has_no_fast_thread_) has_no_fast_thread_ = false;
    return has_no_fast_thread_ ? 0 : count;
  }

  int64_t unclaimed_tasks() const {
    int64_t count = 0;
    for (const Share& share : shares_)
      count += std::max<int64_t>(share.end - share.next.load(std::memory_order_relaxed), 0);
    return count;
  }

  void work(const Task& task, int worker, int64_t to_leave) {
    for (size_t i = 0; i < shares_.size(); ++i) {
      Share& share = shares_[(worker + i) % shares_.size()];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        if (to_leave > 0 && unclaimed_tasks() <= to_leave) return;
        const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
        if (index < share.end) task(index, worker);
      }
    }
  }

  const int epoch_ = process_epoch();
  const Cores cores_;
  std::mutex caller_mutex_;
  bool started_ = false;
  std::vector<Share> shares_;
  std::vector<std::thread> workers_;

  alignas(64) std::atomic<uint64_t> generation_ = 0;
  std::atomic<const Task*> task_ = nullptr;
  std::atomic<bool> stopping_ = false;
  /// From when none came for the last tasks of a job until one enters again. Slow threads then
  /// leave no tasks.
  std::atomic<bool> has_no_fast_thread_ = false;
  alignas(64) std::atomic<int> entered_ = 0;
  alignas(64) std::atomic<int> sleepers_ = 0;
  std::mutex sleep_mutex_;
  std::condition_variable wake_;
};

// A group that a child inherits is abandoned: its threads are gone, and its locks may be held.

ThreadPool::~ThreadPool() {
  const WorkerGroup* workers = group_;
  if (workers != nullptr && workers->is_of_this_process()) delete workers;
}

ThreadPool::WorkerGroup& ThreadPool::workers() const {
  WorkerGroup* current = group_;
  if (current != nullptr && current->is_of_this_process()) return *current;
  auto fresh = std::make_unique<WorkerGroup>(threads_, cores_);
  return group_.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

void ThreadPool::run_on_executor(int64_t count, Task task) const {
  std::atomic<int64_t> next = 0;
  const auto job = [&](int worker) {
    const FloatMode mode;
    for (int64_t index = next++; index < count; index = next++) task(index, worker);
  };
  executor_(static_cast<int>(std::min<int64_t>(threads_, count)), std::cref(job));
}

void ThreadPool::parallel_for(int64_t count, Task task) const {
  const bool is_shared = threads_ > 1 && count > 1;
  if (is_shared && executor_) return run_on_executor(count, task);
  const FloatMode mode;
  if (is_shared && workers().try_run(count, task)) return;
  for (int64_t index = 0; index < count; ++index) task(index, 0);
}

}  // namespace tilewise::cpu
