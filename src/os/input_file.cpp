#include "os/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/fail.h"

namespace tilewise {
namespace {

FileVersion version_of(const struct stat& status) {
  return {status.st_dev, status.st_ino, status.st_size, status.st_mtim.tv_sec,
          status.st_mtim.tv_nsec};
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::optional<FileVersion> version_at(const std::filesystem::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return version_of(status);
}

InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)),
      // Without O_NONBLOCK, opening a named pipe would wait for a writer.
      descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status {};
  check(descriptor_.get() >= 0 && fstat(descriptor_.get(), &status) == 0);
  require(S_ISREG(status.st_mode), "cannot read \"{}\": it is {}", path_.string(),
          S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  version_ = version_of(status);
}

void InputFile::read(std::span<std::byte> target) const {
  for (off_t done = 0; done < std::ssize(target);) {
    const ssize_t count =
        pread(descriptor_.get(), target.data() + done, target.size() - done, done);
    if (count < 0 && errno == EINTR) continue;
    check(count >= 0);
    expect_stable(count > 0);
    done += count;
  }
}

void InputFile::expect_unchanged() const {
  struct stat status {};
  check(fstat(descriptor_.get(), &status) == 0);
  expect_stable(version_of(status) == version_);
}

void InputFile::check(bool succeeded) const {
  if (succeeded) return;
  const std::string reason = std::generic_category().message(errno);
  fail("cannot read \"{}\": {}", path_.string(), reason);
}

void InputFile::expect_stable(bool stable) const {
  require(stable, "cannot read \"{}\": it changed while it was being read", path_.string());
}

}  // namespace tilewise
