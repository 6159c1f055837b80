// The heap gives large blocks back to the system when they are freed. So a model that allocated its
// outputs there would often pay for a fault on each page, which can take longer than the run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace tilewise {

/// Allocates as allocate() does, but keeps some large blocks that are freed, to give them out
/// again. Its blocks may be freed on any thread, and may outlive it.
class Recycler {
 public:
  /// The most that it keeps.
  static constexpr int64_t idle_limit = 64 << 20;

  Recycler();

  std::shared_ptr<std::byte> allocate(int64_t bytes);

 private:
  class IdleBlocks;
  std::shared_ptr<IdleBlocks> idle_;
};

}  // namespace tilewise
