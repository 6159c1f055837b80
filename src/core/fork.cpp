#include "core/fork.h"

#include <set>
#include <utility>

#include "os/system.h"

namespace tilewise {
namespace {

thread_local bool has_a_turn = false;

/// What the handlers of fork() work on.
class Forks {
 public:
  static Forks& get() { return made_once<make>(); }

  std::atomic<int> epoch = 0;
  std::mutex mutex;
  std::set<std::mutex*> guarded;

 private:
  Forks() { os::on_fork(lock_all, unlock_all, start_child); }
  static Forks make() { return {}; }

  static void lock_all() {
    get().mutex.lock();
    for (std::mutex* each : get().guarded) each->lock();
  }
  static void unlock_all() {
    for (std::mutex* each : get().guarded) each->unlock();
    get().mutex.unlock();
  }
  static void start_child() {
    ++get().epoch;
    unlock_all();
  }
};

}  // namespace

int process_epoch() { return Forks::get().epoch.load(std::memory_order_relaxed); }

ForkSafeMutex::ForkSafeMutex() {
  const std::lock_guard lock(Forks::get().mutex);
  Forks::get().guarded.insert(&mutex_);
}

ForkSafeMutex::~ForkSafeMutex() {
  const std::lock_guard lock(Forks::get().mutex);
  Forks::get().guarded.erase(&mutex_);
}

SingleFlight::Turn::Turn(SingleFlight& flight) {
  const int here = process_epoch();
  if (std::exchange(has_a_turn, true)) return;
  held_ = &flight;
  while (held_->held_in_.exchange(here) == here) os::wait_while_equal(held_->held_in_, here);
}

SingleFlight::Turn::~Turn() {
  if (held_ == nullptr) return;
  has_a_turn = false;
  held_->held_in_ = no_process;
  os::wake_waiters(held_->held_in_);
}

}  // namespace tilewise
