// Linux grants more memory than it has, and kills the process that then uses it. So each call of
// the API counts what it allocates, and fails before that.
#pragma once

#include <tilewise/error.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

namespace tilewise {

/// A count of the bytes in use. Whoever frees some takes them off, on any thread and at any time.
using MemoryAccount = std::shared_ptr<std::atomic<int64_t>>;

inline MemoryAccount new_memory_account() { return std::make_shared<std::atomic<int64_t>>(0); }

/// Bytes that stay on an account, if there is one, while this lives.
class MemoryCharge {
 public:
  MemoryCharge() = default;
  MemoryCharge(MemoryAccount account, int64_t bytes) : account_(std::move(account)), bytes_(bytes) {
    if (account_) *account_ += bytes_;
  }
  MemoryCharge(MemoryCharge&&) noexcept = default;
  MemoryCharge& operator=(MemoryCharge other) noexcept {
    account_.swap(other.account_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MemoryCharge() {
    if (account_) *account_ -= bytes_;
  }

 private:
  MemoryAccount account_;
  int64_t bytes_ = 0;
};

/// What a model keeps from one call to the next. It counts towards the limit of each call.
class ResidentMemory {
 public:
  virtual ~ResidentMemory() = default;

  virtual int64_t bytes() const = 0;
  /// Lets go of something that can be made again. False if there is nothing left to let go of.
  virtual bool release_some() = 0;
};

/// While it lives, what this thread has allocated since, and is not yet freed, may not pass
/// `bytes` together with the resident memory.
class MemoryLimit {
 public:
  explicit MemoryLimit(int64_t bytes, ResidentMemory* resident = nullptr);
  ~MemoryLimit();
  MemoryLimit(const MemoryLimit&) = delete;
  MemoryLimit& operator=(const MemoryLimit&) = delete;

  /// While it lives, this thread's allocations go on an account of the resident memory.
  class Redirect {
   public:
    /// A null account changes nothing.
    explicit Redirect(const MemoryAccount& account);
    ~Redirect();
    Redirect(const Redirect&) = delete;
    Redirect& operator=(const Redirect&) = delete;

   private:
    const MemoryAccount* outer_ = nullptr;
  };

  /// Whether this many bytes more are within the thread's limit, with nothing released.
  static bool has_room(int64_t bytes);
  /// Releases resident memory until they are. Throws Error if that is not enough.
  static void expect_room(int64_t bytes);
  /// The same, and counts them.
  static MemoryCharge charge(int64_t bytes);

  /// Calls `body` with no limit.
  template <typename Body>
  static auto lifted(const Body& body) {
    const MemoryLimit none(INT64_MAX);
    return body();
  }

 private:
  int64_t in_use() const;

  int64_t bytes_;
  ResidentMemory* resident_;
  MemoryLimit* outer_;
  MemoryAccount own_;
  const MemoryAccount* charged_ = &own_;
};

/// Calls `body`, and throws Error in place of std::bad_alloc.
template <typename Body>
decltype(auto) catching_bad_alloc(const Body& body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    throw Error("out of memory", ErrorKind::out_of_memory);
  }
}

}  // namespace tilewise
