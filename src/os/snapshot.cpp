#include "os/snapshot.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "core/fail.h"
#include "core/function_ref.h"
#include "core/memory.h"
#include "core/memory_limit.h"
#include "os/host_limits.h"

namespace tilewise {
namespace {

/// Up to this size, a file of its own would save less memory than is worth the system calls.
constexpr int64_t small_file_bytes = 64 << 10;

/// Writing past `ulimit -f` would raise SIGXFSZ, which ends the process.
bool may_write(int64_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && static_cast<rlim_t>(bytes) <= limit.rlim_cur;
}

/// A copy takes at most half of the free space, so that it fills no disk.
bool is_disk_with_room(const std::filesystem::path& folder, int64_t bytes) {
  struct statfs volume {};
  if (statfs(folder.c_str(), &volume) != 0) return false;
  const bool in_memory = volume.f_type == TMPFS_MAGIC || volume.f_type == RAMFS_MAGIC;
  return !in_memory && static_cast<uint64_t>(bytes) <= volume.f_bavail * volume.f_bsize / 2;
}

bool copy_contents(const InputFile& file, const Descriptor& target) {
  const int source = file.descriptor().get();
  const int64_t size = file.version().size;
  // Btrfs and XFS share the blocks, until one of the two files is written to.
  if (ioctl(target.get(), FICLONE, source) == 0) return true;
  for (off_t done = 0; done < size;) {
    const ssize_t count = sendfile(target.get(), source, &done, size - done);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
  }
  return true;
}

std::optional<SharedBytes> copy_on_disk(const InputFile& file,
                                        const std::filesystem::path& folder) {
  const int64_t size = file.version().size;
  if (!may_write(size) || !is_disk_with_room(folder, size)) return std::nullopt;
  // Not O_TMPFILE, which the overlay file systems of many containers lack.
  std::string name = folder / "tilewise-XXXXXX";
  const Descriptor copy(mkostemp(name.data(), O_CLOEXEC));
  if (copy.get() < 0 || unlink(name.c_str()) != 0) return std::nullopt;
  if (!copy_contents(file, copy)) return std::nullopt;
  return try_to_map(copy, size);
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
          "TMPDIR to one with {} bytes free, or use the option to map files",
          file.path().string(), 2 * static_cast<uint64_t>(size));
  return filled_memory(size, [&](std::span<std::byte> target) { file.read(target); });
}

}  // namespace

std::vector<std::filesystem::path> temporary_folders() {
  std::vector<std::filesystem::path> folders{"/var/tmp", "/tmp"};
  if (const char* chosen = std::getenv("TMPDIR")) folders.emplace(folders.begin(), chosen);
  return folders;
}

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
