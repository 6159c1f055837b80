// What Linux and macOS do alike.
#include "os/system/posix.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "os/system.h"

namespace tilewise::os {
namespace {

/// Writing past `ulimit -f` would raise SIGXFSZ, which ends the process.
bool may_write(int64_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && static_cast<rlim_t>(bytes) <= limit.rlim_cur;
}

}  // namespace

std::string last_error() { return std::generic_category().message(errno); }

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

int64_t page_bytes() { return sysconf(_SC_PAGESIZE); }

int64_t physical_memory_bytes() { return sysconf(_SC_PHYS_PAGES) * page_bytes(); }

void* map_pages(int64_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? nullptr : start;
}

void unmap_pages(void* start, int64_t bytes) { munmap(start, bytes); }

void evict_file_pages(void* start, int64_t bytes) { madvise(start, bytes, MADV_DONTNEED); }

std::optional<File> File::open(const std::filesystem::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return std::nullopt;
  return File(descriptor);
}

File::~File() {
  if (handle_ != no_handle) close(static_cast<int>(handle_));
}

std::optional<FileStatus> File::status() const {
  struct stat status {};
  if (fstat(static_cast<int>(handle_), &status) != 0) return std::nullopt;
  using Kind = FileStatus::Kind;
  const Kind irregular = S_ISDIR(status.st_mode) ? Kind::folder : Kind::other;
  const timespec modified = modification_time(status);
  return FileStatus{.kind = S_ISREG(status.st_mode) ? Kind::regular : irregular,
                    .version = {static_cast<uint64_t>(status.st_dev), status.st_ino, status.st_size,
                                modified.tv_sec, modified.tv_nsec}};
}

std::optional<int64_t> File::read_at(int64_t offset, std::span<std::byte> target) const {
  const size_t wanted = std::min<size_t>(target.size(), 1 << 30);  // macOS refuses 2 GiB
  while (true) {
    const ssize_t count = pread(static_cast<int>(handle_), target.data(), wanted, offset);
    if (count >= 0) return count;
    if (errno != EINTR) return std::nullopt;
  }
}

std::shared_ptr<const void> File::map(int64_t bytes) const {
  void* start = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, static_cast<int>(handle_), 0);
  if (start == MAP_FAILED) return nullptr;
  return {start, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

std::optional<File> File::temporary_copy(int64_t bytes, const std::filesystem::path& folder) const {
  if (!may_write(bytes) || is_in_memory(folder)) return std::nullopt;
  // Not O_TMPFILE, which the overlay file systems of many containers lack.
  std::string name = folder / "tilewise-XXXXXX";
  const int target = mkostemp(name.data(), O_CLOEXEC);
  File copy(target);
  if (target < 0 || unlink(name.c_str()) != 0) return std::nullopt;
  if (!copy_contents(static_cast<int>(handle_), target, bytes)) return std::nullopt;
  return copy;
}

std::optional<std::filesystem::path> path_from(const std::string& bytes) {
  if (bytes.find('\0') != std::string::npos) return std::nullopt;
  return bytes;
}

std::filesystem::path real_path(const std::filesystem::path& path) {
  std::error_code ignored;
  return canonical(path, ignored);
}

const char* const temporary_folder_variable = "TMPDIR";

std::vector<std::filesystem::path> temporary_folders() {
  std::vector<std::filesystem::path> folders{"/var/tmp", "/tmp"};
  if (const auto chosen = environment_variable(temporary_folder_variable))
    folders.emplace(folders.begin(), *chosen);
  return folders;
}

std::filesystem::path cache_folder() {
  if (const auto chosen = environment_variable("XDG_CACHE_HOME")) return *chosen;
  const auto home = environment_variable("HOME");
  if (!home) return {};
  return std::filesystem::path(*home) / (is_linux ? ".cache" : "Library/Caches");
}

void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

void wait_while_equal(const std::atomic<int>& word, int value) { word.wait(value); }

void wake_waiters(std::atomic<int>& word) { word.notify_all(); }

std::optional<Library> Library::open(const char* name, std::string& reason) {
  if (void* handle = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return Library(handle);
  reason = dlerror();
  return std::nullopt;
}

std::optional<Library> Library::loaded_with(const char* function) {
  const Library process(RTLD_DEFAULT);
  if (process.find(function) == nullptr) return std::nullopt;
  return process;
}

void* Library::find(const char* function) const { return dlsym(handle_, function); }

}  // namespace tilewise::os
