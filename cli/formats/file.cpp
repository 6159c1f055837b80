#include "formats/file.h"

#include <fmt/format.h>

#include <cerrno>
#include <fstream>
#include <random>
#include <system_error>
#include <utility>

namespace tilewise::cli {
namespace {

std::error_code last_error() { return {errno, std::generic_category()}; }

[[noreturn]] void fail(std::string_view action, const std::filesystem::path& path,
                       std::error_code cause) {
  throw Error(fmt::format("cannot {} {}: {}", action, path.string(), cause.message()));
}

/// A pipe has no size to read, and staging would put a file in the place of one, or of a device.
void refuse_special(std::string_view action, const std::filesystem::path& path) {
  std::error_code ignored;
  const std::filesystem::file_status status = std::filesystem::status(path, ignored);
  if (is_directory(status)) fail(action, path, make_error_code(std::errc::is_a_directory));
  if (is_other(status)) {
    throw Error(fmt::format("cannot {} {}: it is not a regular file", action, path.string()));
  }
}

}  // namespace

std::string read_file(const std::filesystem::path& path) {
  refuse_special("read", path);
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) fail("read", path, error);

  std::string contents(size, '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(contents.data(), std::ssize(contents));
  if (file.eof()) {
    throw Error(fmt::format("cannot read {}: it changed while it was being read", path.string()));
  }
  if (!file) fail("read", path, last_error());
  return contents;
}

StagedFile::StagedFile(std::filesystem::path path, std::initializer_list<std::string_view> parts)
    : path_(std::move(path)),
      temporary_(path_of(fmt::format("{}.{}.partial", path_.string(), std::random_device()()))) {
  refuse_special("write", path_);
  std::ofstream file(temporary_, std::ios::binary);
  for (const std::string_view part : parts) file.write(part.data(), std::ssize(part));
  file.close();
  if (!file) {
    const std::error_code cause = last_error();
    discard();
    fail("write", path_, cause);
  }
}

StagedFile::~StagedFile() { discard(); }

void StagedFile::commit() {
  std::error_code error;
  std::filesystem::rename(temporary_, path_, error);
  if (error) fail("write", path_, error);
}

void StagedFile::discard() noexcept {
  std::error_code ignored;
  std::filesystem::remove(temporary_, ignored);
}

}  // namespace tilewise::cli
