#include "opencl/driver/replay_cache.h"

#include <algorithm>

#include "opencl/driver/device_buffer.h"

namespace tilewise::opencl {
namespace {

std::string key_of(std::span<const Dispatch> dispatches) {
  std::string key;
  const auto add = [&](uint64_t number) {
    key.append(reinterpret_cast<const char*>(&number), sizeof number);
  };
  for (const auto& [program, parameters, tensors, groups, group_size] : dispatches) {
    add(reinterpret_cast<uintptr_t>(program));  // which decides the number of arguments
    add(groups);
    add(group_size);
    key.append(reinterpret_cast<const char*>(parameters.data()), parameters.size());
    for (const Place& tensor : tensors) {
      add(DeviceBuffer::serial_of(tensor.buffer));
      add(tensor.offset);
    }
  }
  return key;
}

}  // namespace

bool ReplayCache::replay(const CommandBufferApi& functions, cl_command_queue queue,
                         std::span<const Dispatch> dispatches) {
  constexpr size_t fewest_launches = 4;
  if (dispatches.size() < fewest_launches) return false;
  std::string key = key_of(dispatches);
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found == entries_.end()) {
    entries_.push_front({std::move(key)});
    return false;
  }
  entries_.splice(entries_.begin(), entries_, found);
  if (!found->commands && !found->was_refused) {
    try {
      found->commands = std::make_unique<CommandBuffer>(functions, queue, dispatches);
    } catch (const Error&) {
      found->was_refused = true;
    }
  }
  return found->commands && found->commands->enqueue();
}

void ReplayCache::trim() {
  constexpr size_t most_entries = 16;
  while (entries_.size() > most_entries) entries_.pop_back();
}

}  // namespace tilewise::opencl
