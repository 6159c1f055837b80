// Whole files in and out. Every failure is an Error that names the file.
#pragma once

#include <tilewise/error.h>

#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>

#include "formats/deferred_interrupts.h"

namespace tilewise::cli {

/// From an argument. Given a plain string, MinGW's paths would not take it as UTF-8.
inline std::filesystem::path path_of(std::string_view utf8) {
  return std::u8string(utf8.begin(), utf8.end());
}

std::string read_file(const std::filesystem::path& path);

/// Gives `parse(contents)`, with the file's name added to any Error that it throws.
template <typename Parse>
auto parse_file(const std::filesystem::path& path, Parse parse) {
  const std::string contents = read_file(path);
  try {
    return parse(contents);
  } catch (const Error& error) {
    throw Error(path.string() + ": " + error.what());
  }
}

/// A file that is written beside `path`, and takes its place only on commit(). So no reader sees
/// half of it, a failure or Ctrl-C leaves nothing behind, and a link at `path` is replaced, not
/// followed. A folder, a pipe or a device there is refused at once.
class StagedFile {
 public:
  StagedFile(std::filesystem::path path, std::initializer_list<std::string_view> parts);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  void commit();

 private:
  void discard() noexcept;

  DeferredInterrupts interrupts_;
  std::filesystem::path path_;
  std::filesystem::path temporary_;
};

}  // namespace tilewise::cli
