// A file is:  "tilewise 1 " CHECKSUM "\n" KEY "\n" CONTENTS,  where the checksum is that of all
// after its line, in 16 hexadecimal digits. Its name is the checksum of the key.
#include "opencl/driver/cache_file.h"

#include <cstring>
#include <fstream>
#include <random>

#include "core/fail.h"
#include "os/system.h"

namespace tilewise::opencl {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t largest_file = 64 << 20;

/// FNV-1a, which unlike std::hash is the same in every build.
std::string checksum(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  return formatted("{:016x}", hash);
}

std::string first_line(std::string_view body) {
  return formatted("tilewise 1 {}\n", checksum(body));
}

fs::path cache_folder() {
  if (const auto chosen = os::environment_variable("TILEWISE_CACHE_DIR"))
    return os::path_from(*chosen).value_or("");
  const fs::path of_user = os::cache_folder();
  return of_user.empty() ? of_user : of_user / "tilewise";
}

}  // namespace

CacheFile::CacheFile(std::string_view kind, std::string key)
    : key_(std::move(key) + "\n"), path_(cache_folder()) {
  if (!path_.empty()) path_ /= formatted("{}.{}", checksum(key_), kind);
}

std::optional<std::string> CacheFile::read() const {
  std::error_code error;
  const uintmax_t size = fs::file_size(path_, error);
  if (error || size > largest_file) return std::nullopt;
  std::string bytes(size, '\0');
  std::ifstream(path_, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  const std::string_view body = std::string_view(bytes).substr(bytes.find('\n') + 1);
  if (!bytes.starts_with(first_line(body)) || !body.starts_with(key_)) return std::nullopt;
  return std::string(body.substr(key_.size()));
}

void CacheFile::write(std::string_view contents) const {
  require(!path_.empty(), "there is no cache folder: set TILEWISE_CACHE_DIR");
  const auto expect_none = [&](const std::error_code& error) {
    require(!error, "cannot write to the cache folder {}: {}", path_.parent_path().string(),
            error.message());
  };
  std::error_code error;
  fs::create_directories(path_.parent_path(), error);
  expect_none(error);

  const fs::path draft = fs::path(path_) += formatted(".{:x}", std::random_device()());
  const std::string body = key_ + std::string(contents);
  std::ofstream file(draft, std::ios::binary);
  file << first_line(body) << body;
  file.close();
  if (file) {
    fs::rename(draft, path_, error);
  } else {
    error.assign(errno, std::generic_category());
  }
  std::error_code ignored;
  if (error) fs::remove(draft, ignored);
  expect_none(error);
}

}  // namespace tilewise::opencl
