// Private copies of a model's files, which no later write to the originals can reach.
//
// A model needs its files for as long as it lives, since another input size may pack the weights in
// another way. But it reads them rarely, so the copy is best kept on disk: in a temporary file
// without a name, whose pages the system can drop as it can those of any mapped file.
#pragma once

#include <span>
#include <vector>

#include "os/mapped_file.h"

namespace tilewise {

/// A copy of the file in the first of `folders` that is on a disk and has room, or else in memory.
/// Throws if the file cannot be read, or changes meanwhile.
SharedBytes snapshot(const InputFile& file,
                     const std::vector<std::filesystem::path>& folders = os::temporary_folders());

/// A copy in memory. Like any snapshot, it does not count against the memory limit.
SharedBytes snapshot(std::span<const std::byte> bytes);

}  // namespace tilewise
