// A regular file that is open for reading, and what tells whether it has changed since.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

namespace tilewise {

/// Owns a file descriptor. A negative one stands for a failure to open.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor();
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int get() const { return number_; }

 private:
  int number_;
};

/// One file with one content. Writing to the file gives another version; renaming it does not.
struct FileVersion {
  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t size = 0;
  int64_t modified_seconds = 0;
  int64_t modified_nanoseconds = 0;

  bool operator==(const FileVersion&) const = default;
};

/// Nothing, if there is no such file.
std::optional<FileVersion> version_at(const std::filesystem::path& path);

/// Every failure throws an Error that names the file.
class InputFile {
 public:
  /// Throws if it is not a regular file that can be read.
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  const Descriptor& descriptor() const { return descriptor_; }
  /// As it was when it was opened.
  const FileVersion& version() const { return version_; }

  /// Fills `target` from the start of the file.
  void read(std::span<std::byte> target) const;
  /// Throws if the file has been written to since it was opened.
  void expect_unchanged() const;
  /// Throws with the cause in errno, unless the system call `succeeded`.
  void check(bool succeeded) const;

 private:
  void expect_stable(bool stable) const;

  std::filesystem::path path_;
  Descriptor descriptor_;
  FileVersion version_;
};

}  // namespace tilewise
