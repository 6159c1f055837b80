#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <string>

#include "core/fail.h"
#include "os/system.h"

namespace tilewise::test {

/// A new folder, which goes with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder() { require(create_directory(path_), "{} exists already", path_.string()); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }

  /// Writes a file in place, as `cp` does, and gives its path.
  std::filesystem::path write(const std::string& name, std::string_view contents) const {
    std::filesystem::path file = path_ / os::path_from(name).value();
    create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << contents;
    return file;
  }

 private:
  std::filesystem::path path_ = std::filesystem::temp_directory_path() /
                                formatted("tilewise-test-{}", std::random_device()());
};

}  // namespace tilewise::test
