#include "os/snapshot.h"

#include <algorithm>

#include "core/fail.h"
#include "core/function_ref.h"
#include "core/memory.h"
#include "core/memory_limit.h"
#include "os/host_limits.h"

namespace tilewise {
namespace {

/// Up to this size, a file of its own would save less memory than is worth the system calls.
constexpr int64_t small_file_bytes = 64 << 10;

std::optional<SharedBytes> copy_on_disk(const InputFile& file,
                                        const std::filesystem::path& folder) {
  const int64_t size = file.version().size;
  // A copy takes at most half of the free space, so that it fills no disk.
  std::error_code error;
  const uintmax_t room = space(folder, error).available / 2;
  if (error || static_cast<uintmax_t>(size) > room) return std::nullopt;
  const std::optional<os::File> copy = file.file().temporary_copy(size, folder);
  return copy ? try_to_map(*copy, size) : std::nullopt;
}

SharedBytes filled_memory(size_t size, FunctionRef<void(std::span<std::byte>)> fill) {
  const auto memory = MemoryLimit::lifted([&] { return allocate(static_cast<int64_t>(size)); });
  fill({memory.get(), size});
  return {{reinterpret_cast<const char*>(memory.get()), size}, memory};
}

SharedBytes copy_in_memory(const InputFile& file) {
  const int64_t size = file.version().size;
  // Linux would grant the memory, and then kill the process.
  require(size <= small_file_bytes || size < usable_memory(cgroup_limits()),
          "out of memory: a copy of \"{}\" fits neither in memory nor in a temporary folder: set "
          "{} to one with {} bytes free, or use the option to map files",
          file.path().string(), os::temporary_folder_variable, 2 * static_cast<uint64_t>(size));
  return filled_memory(size, [&](std::span<std::byte> target) { file.read(target); });
}

}  // namespace

SharedBytes snapshot(const InputFile& file, const std::vector<std::filesystem::path>& folders) {
  if (file.version().size > small_file_bytes) {
    for (const std::filesystem::path& folder : folders) {
      std::optional<SharedBytes> copy = copy_on_disk(file, folder);
      file.expect_unchanged();
      if (copy) return std::move(*copy);
    }
  }
  SharedBytes copy = copy_in_memory(file);
  file.expect_unchanged();
  return copy;
}

SharedBytes snapshot(std::span<const std::byte> bytes) {
  return filled_memory(bytes.size(), [&](std::span<std::byte> target) {
    std::copy(bytes.begin(), bytes.end(), target.begin());
  });
}

}  // namespace tilewise
