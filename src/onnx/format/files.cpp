#include "onnx/format/files.h"

#include <algorithm>

#include "core/fail.h"
#include "os/snapshot.h"

namespace tilewise::onnx {
namespace {

/// Hugging Face's cache keeps a file in a repository's `blobs/`, or in the shared `blobs/XX/`.
bool holds_blobs(const std::filesystem::path& folder) {
  return folder.filename() == "blobs" || folder.parent_path().filename() == "blobs";
}

/// Links may lead within the model's folder or, if the model is a link too, into the same cache.
bool stays_with_model(const std::filesystem::path& data, const std::filesystem::path& model) {
  const std::filesystem::path target = os::real_path(data).parent_path();
  if (target.empty()) return true;  // opening the file gives the reason
  const std::filesystem::path folder =
      os::real_path(model.has_parent_path() ? model.parent_path() : ".");
  if (folder.empty()) return false;
  const std::filesystem::path from_folder = target.lexically_relative(folder);
  if (!from_folder.empty() && *from_folder.begin() != "..") return true;
  const std::filesystem::path store = os::real_path(model).parent_path();
  return target == store || (store != folder && holds_blobs(store) && holds_blobs(target));
}

std::filesystem::path external_path(const std::string& name, const std::filesystem::path& model) {
  const std::filesystem::path path = os::path_from(name).value_or("");
  const bool escapes =
      path.has_root_path() || std::find(path.begin(), path.end(), "..") != path.end();
  require(!path.empty() && !escapes,
          "its external data \"{}\" is not a file within the model's folder", name);
  std::filesystem::path file = model.parent_path() / path;
  require(stays_with_model(file, model),
          "its external data \"{}\" leads out of the model's folder through a link", name);
  return file;
}

}  // namespace

bool is_lfs_pointer(std::string_view file) { return file.starts_with("version https://git-lfs"); }

Files::Files(const std::filesystem::path& path, bool map) : map_(map), onnx_(read(path)) {}

Files::Files(const ModelFiles& files) : onnx_(snapshot(files.onnx)) {
  for (const auto& [name, bytes] : files.external_data) external_data_[name] = snapshot(bytes);
}

const SharedBytes& Files::external(const std::string& name) {
  if (const auto found = external_data_.find(name); found != external_data_.end()) {
    return found->second;
  }
  require(!sources_.empty(), "its data is in the file \"{}\", so load the model by its path", name);
  const SharedBytes bytes = read(external_path(name, sources_.front().path));
  require(!is_lfs_pointer(bytes.view),
          "its external data \"{}\" is a Git LFS pointer: fetch the data with `git lfs pull`",
          name);
  return external_data_[name] = bytes;
}

void Files::expect_consistent() const {
  if (external_data_.empty()) return;
  for (const Source& source : sources_) {
    require(version_at(source.path) == source.version,
            "\"{}\" changed while the model was being read", source.path.string());
  }
}

ModelFiles Files::contents() const {
  const auto bytes = [](const SharedBytes& file) { return std::as_bytes(std::span(file.view)); };
  ModelFiles files{.onnx = bytes(onnx_)};
  for (const auto& [name, file] : external_data_) files.external_data[name] = bytes(file);
  return files;
}

SharedBytes Files::read(const std::filesystem::path& path) {
  const InputFile file(path);
  // A file is copied once, by however many names the model knows it.
  for (const Source& source : sources_) {
    if (source.version == file.version()) return source.bytes;
  }
  sources_.push_back({path, file.version(), map_ ? map_file(file) : snapshot(file)});
  return sources_.back().bytes;
}

}  // namespace tilewise::onnx
