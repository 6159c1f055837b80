// A regular file that is open for reading, and what tells whether it has changed since.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

#include "os/system.h"

namespace tilewise {

using os::FileVersion;

/// Nothing, if there is no such file.
std::optional<FileVersion> version_at(const std::filesystem::path& path);

/// Every failure throws an Error that names the file.
class InputFile {
 public:
  /// Throws if it is not a regular file that can be read.
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  const os::File& file() const { return *file_; }
  /// As it was when it was opened.
  const FileVersion& version() const { return version_; }

  /// Fills `target` from the start of the file.
  void read(std::span<std::byte> target) const;
  /// Throws if the file has been written to since it was opened.
  void expect_unchanged() const;
  /// Throws with os::last_error(), unless the system call `succeeded`.
  void check(bool succeeded) const;

 private:
  os::FileStatus status() const;
  void expect_stable(bool stable) const;

  std::filesystem::path path_;
  std::optional<os::File> file_;
  FileVersion version_;
};

}  // namespace tilewise
