#include "core/memory_limit.h"

#include <utility>

#include "core/fail.h"

namespace tilewise {
namespace {

thread_local MemoryLimit* current_limit = nullptr;

std::string in_units(double bytes) {
  if (bytes < 1 << 20) return formatted("{} bytes", bytes);
  if (bytes < 1 << 30) return formatted("{:.1f} MiB", bytes / (1 << 20));
  return formatted("{:.1f} GiB", bytes / (1 << 30));
}

}  // namespace

MemoryLimit::MemoryLimit(int64_t bytes, ResidentMemory* resident)
    : bytes_(bytes), resident_(resident), outer_(std::exchange(current_limit, this)) {}

MemoryLimit::~MemoryLimit() { current_limit = outer_; }

MemoryLimit::Redirect::Redirect(const MemoryAccount& account) {
  if (current_limit != nullptr && account)
    outer_ = std::exchange(current_limit->charged_, &account);
}

MemoryLimit::Redirect::~Redirect() {
  if (outer_ != nullptr) current_limit->charged_ = outer_;
}

int64_t MemoryLimit::in_use() const {
  return (own_ ? own_->load() : 0) + (resident_ != nullptr ? resident_->bytes() : 0);
}

bool MemoryLimit::has_room(int64_t bytes) {
  return current_limit == nullptr || bytes <= current_limit->bytes_ - current_limit->in_use();
}

void MemoryLimit::expect_room(int64_t bytes) {
  while (!has_room(bytes)) {
    const MemoryLimit& limit = *current_limit;
    const bool could_fit = bytes <= limit.bytes_ && limit.resident_ != nullptr;
    if (could_fit && limit.resident_->release_some()) continue;
    fail(ErrorKind::out_of_memory,
         "out of memory: this needs at least {}, and the memory limit is {}",
         in_units(static_cast<double>(limit.in_use()) + static_cast<double>(bytes)),
         in_units(static_cast<double>(limit.bytes_)));
  }
}

MemoryCharge MemoryLimit::charge(int64_t bytes) {
  if (current_limit == nullptr) return {};
  expect_room(bytes);
  if (!current_limit->own_) current_limit->own_ = new_memory_account();
  return {*current_limit->charged_, bytes};
}

}  // namespace tilewise
