// One file of the cache folder. It holds its whole key and a checksum, so a damaged file, or one
// that was written for another key, reads as absent.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace tilewise::opencl {

class CacheFile {
 public:
  /// `kind` is the extension of its name. The folder is TILEWISE_CACHE_DIR, or else "tilewise" in
  /// the user's cache folder.
  CacheFile(std::string_view kind, std::string key);

  std::optional<std::string> read() const;
  /// Others see either the old contents or all of the new. Throws if it cannot be written.
  void write(std::string_view contents) const;

 private:
  std::string key_;
  std::filesystem::path path_;  // empty if there is no folder
};

}  // namespace tilewise::opencl
