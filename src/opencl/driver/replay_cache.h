// The command buffers of one queue: an LRU cache, keyed by the launches and all their arguments.
#pragma once

#include <list>

#include "opencl/driver/command_buffer.h"

namespace tilewise::opencl {

class ReplayCache {
 public:
  /// Enqueues the launches as one command buffer, which it records when they come for the second
  /// time. False if it has enqueued nothing. Their buffers must be from the context's pool.
  bool replay(const CommandBufferApi& functions, cl_command_queue queue,
              std::span<const Dispatch> dispatches);

  // The queue must have finished before either of these.
  void trim();
  void clear() { entries_.clear(); }

 private:
  struct Entry {
    std::string key;
    std::unique_ptr<CommandBuffer> commands{};
    bool was_refused = false;
  };

  std::list<Entry> entries_;  // the most recent first
};

}  // namespace tilewise::opencl
