#include "os/input_file.h"

#include "core/fail.h"

namespace tilewise {

std::optional<FileVersion> version_at(const std::filesystem::path& path) {
  const std::optional<os::File> file = os::File::open(path);
  const std::optional<os::FileStatus> status = file ? file->status() : std::nullopt;
  return status ? std::optional(status->version) : std::nullopt;
}

InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), file_(os::File::open(path_)) {
  check(file_.has_value());
  using Kind = os::FileStatus::Kind;
  const auto [kind, version] = status();
  require(kind == Kind::regular, "cannot read \"{}\": it is {}", path_.string(),
          kind == Kind::folder ? "a folder" : "not a regular file");
  version_ = version;
}

void InputFile::read(std::span<std::byte> target) const {
  for (int64_t done = 0; done < std::ssize(target);) {
    const std::optional<int64_t> count = file_->read_at(done, target.subspan(done));
    check(count.has_value());
    expect_stable(*count > 0);
    done += *count;
  }
}

void InputFile::expect_unchanged() const { expect_stable(status().version == version_); }

void InputFile::check(bool succeeded) const {
  if (succeeded) return;
  const std::string reason = os::last_error();
  fail("cannot read \"{}\": {}", path_.string(), reason);
}

os::FileStatus InputFile::status() const {
  const std::optional<os::FileStatus> status = file_->status();
  check(status.has_value());
  return *status;
}

void InputFile::expect_stable(bool stable) const {
  require(stable, "cannot read \"{}\": it changed while it was being read", path_.string());
}

}  // namespace tilewise
