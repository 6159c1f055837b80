// The files of a model, from its folder or from memory. They are private copies, unless the caller
// has promised to leave the originals alone.
#pragma once

#include <tilewise/model.h>

#include <map>
#include <vector>

#include "os/mapped_file.h"

namespace tilewise::onnx {

/// Whether this is the few lines that Git leaves in place of a large file that it has not fetched.
bool is_lfs_pointer(std::string_view file);

class Files {
 public:
  Files() = default;
  /// `map` takes the files as they lie, with no copy.
  Files(const std::filesystem::path& path, bool map);
  explicit Files(const ModelFiles& files);

  const SharedBytes& onnx() const { return onnx_; }
  /// The file of external data with this name, which it reads on first use. Throws if there is
  /// none, or if it lies outside the model's folder.
  const SharedBytes& external(const std::string& name);
  /// Throws if one file has changed since it was read, so that another may belong to a later model.
  void expect_consistent() const;

  /// All that have been read.
  ModelFiles contents() const;

 private:
  struct Source {
    std::filesystem::path path;
    FileVersion version;
    SharedBytes bytes;
  };

  SharedBytes read(const std::filesystem::path& path);

  bool map_ = false;
  std::vector<Source> sources_;  // the ONNX file first; none for a model from memory
  SharedBytes onnx_;
  std::map<std::string, SharedBytes> external_data_;
};

}  // namespace tilewise::onnx
