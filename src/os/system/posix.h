// What posix.cpp needs from linux.cpp or macos.cpp.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>

namespace tilewise::os {

timespec modification_time(const struct stat& status);

/// Whether the folder's files take memory, and not room on a disk.
bool is_in_memory(const std::filesystem::path& folder);

/// Copies the first bytes of one file into another, which is empty.
bool copy_contents(int source, int target, int64_t bytes);

}  // namespace tilewise::os
