// A forked child has one thread, and copies of whatever locks its parent's other threads held.
// These keep it from waiting for ever on them.
#pragma once

#include <atomic>
#include <mutex>

namespace tilewise {

/// A number that is different in a forked child. It is never negative.
int process_epoch();

/// Guards data, which a child then finds whole: fork() waits until no other thread holds it.
/// So hold it briefly, and meanwhile neither make, destroy nor lock another.
class ForkSafeMutex {
 public:
  ForkSafeMutex();
  ~ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
};

/// Guards no data, and only keeps threads from doing the same long work at once. So it need not
/// always stop them: a child finds it free, and a thread that is within one passes any other. That
/// happens if a host's executor takes up another run while it waits for our jobs.
class SingleFlight {
 public:
  class Turn {
   public:
    explicit Turn(SingleFlight& flight);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    SingleFlight* held_ = nullptr;
  };

 private:
  static constexpr int no_process = -1;
  std::atomic<int> held_in_ = no_process;
};

/// What `Make` returns, made on first use and never destroyed, so that a static model may outlive
/// it. A plain static would do, but a child that was forked during its making would wait for ever.
template <auto Make>
auto& made_once() {
  using Made = decltype(Make());
  static std::once_flag once;
  static Made* made = nullptr;
  std::call_once(once, [] { made = new Made(Make()); });
  return *made;
}

}  // namespace tilewise
