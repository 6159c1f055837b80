// All that the library asks of the operating system. It depends on nothing else in the project.
//
// `system/` implements it: `posix.cpp` with `linux.cpp` or `macos.cpp`, or else `windows.cpp`.
// Text is UTF-8 on every system.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace tilewise::os {

/// Whether /proc and /sys, if they exist, are the kernel's. Elsewhere any user may have made them.
#ifdef __linux__
inline constexpr bool is_linux = true;
#else
inline constexpr bool is_linux = false;
#endif

/// Why this thread's last call to a File failed.
std::string last_error();

/// Nothing, if it is not set or is empty.
std::optional<std::string> environment_variable(const char* name);

// Memory

int64_t page_bytes();
int64_t physical_memory_bytes();

/// Pages of zeros, or null.
void* map_pages(int64_t bytes);
void unmap_pages(void* start, int64_t bytes);
void prefer_huge_pages(void* start, int64_t bytes);
/// Frees the memory behind some pages from map_pages(), which must not be touched again.
void discard_pages(void* start, int64_t bytes);
/// Takes pages of a mapped file out of the process, until they are read again.
void evict_file_pages(void* start, int64_t bytes);

// Files

/// One file with one content. Writing to the file gives another version; renaming it does not.
struct FileVersion {
  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t size = 0;
  int64_t modified_seconds = 0;
  int64_t modified_nanoseconds = 0;

  bool operator==(const FileVersion&) const = default;
};

struct FileStatus {
  enum class Kind : uint8_t { regular, folder, other };
  Kind kind = Kind::other;
  FileVersion version{};
};

/// An open file. Others may still write, rename and delete it. After a failure, see last_error().
class File {
 public:
  /// For reading. It never waits, as for the writer of a named pipe.
  static std::optional<File> open(const std::filesystem::path& path);

  File(File&& other) noexcept : handle_(std::exchange(other.handle_, no_handle)) {}
  File& operator=(File&&) = delete;
  ~File();

  std::optional<FileStatus> status() const;
  /// How many bytes it read: 0 at the end of the file.
  std::optional<int64_t> read_at(int64_t offset, std::span<std::byte> target) const;
  /// Its first bytes, read-only, which follow later writes to the file. Null on failure.
  std::shared_ptr<const void> map(int64_t bytes) const;
  /// A copy of its first bytes in a new file, which the system deletes once it is neither open nor
  /// mapped. Nothing, if the folder is in memory or does not take that much.
  std::optional<File> temporary_copy(int64_t bytes, const std::filesystem::path& folder) const;

 private:
  static constexpr intptr_t no_handle = -1;
  explicit File(intptr_t handle) : handle_(handle) {}

  intptr_t handle_;
};

/// The way to make a path of text, since MinGW's constructor does not take a string as UTF-8.
/// Nothing, if the bytes cannot be a path, as when the system's paths are Unicode and they are not.
std::optional<std::filesystem::path> path_from(const std::string& bytes);
/// Where a file is once every link is followed, to compare with other such paths. It is empty if
/// there is no such file.
std::filesystem::path real_path(const std::filesystem::path& path);

/// The variable that names the user's temporary folder.
extern const char* const temporary_folder_variable;
/// The system's folders for temporary files, with the likeliest to be on a large disk first.
std::vector<std::filesystem::path> temporary_folders();
/// Where the user's programs keep their caches. It is empty if that is not known.
std::filesystem::path cache_folder();

// Threads and cores

/// Registers handlers of fork(), as pthread_atfork does. Any may be null.
void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

/// As std::atomic's wait and notify_all, which in GCC 12 lose wake-ups on Windows.
void wait_while_equal(const std::atomic<int>& word, int value);
void wake_waiters(std::atomic<int>& word);

/// The logical CPU that this thread is on, or -1.
int current_core();
/// Those that it may run on. It is empty if that is all of them, or is not known.
std::vector<int> cores_in_affinity();
/// Those of a less powerful kind than the best. Linux says that in sysfs instead.
std::vector<int> efficiency_cores();

/// Linux lets a process use AMX once it has asked, which makes the frames of signals larger. It
/// refuses if the CPU has none, or if a signal stack of the process is too small for those.
bool request_amx();

/// Arm has no instruction like CPUID for programs. What is not known is false, empty or 0.
struct ArmCpu {
  bool dot_product = false;
  bool f16 = false;
  bool i8mm = false;
  bool bf16 = false;
  int64_t sme2_vector_bytes = 0;
  bool emulates_id_registers = false;
  std::string name{};
  int64_t l2_bytes = 0;  ///< a fast core's share
};

ArmCpu arm_cpu();

// Shared libraries

/// A shared library, which is never closed.
class Library {
 public:
  /// Otherwise it says why in `reason`.
  static std::optional<Library> open(const char* name, std::string& reason);
  /// What the process has loaded for all to use, if that has this function.
  static std::optional<Library> loaded_with(const char* function);

  /// Null, if it has none of that name.
  void* find(const char* function) const;

 private:
  explicit Library(void* handle) : handle_(handle) {}

  void* handle_;
};

struct OpenclLoader {
  std::vector<const char*> names;  ///< in the order to try
  const char* how_to_install;
};

OpenclLoader opencl_loader();

}  // namespace tilewise::os
