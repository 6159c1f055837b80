#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

namespace tilewise::onnx {

/// Bytes that stay valid while `owner`, or a copy of it, lives.
struct SharedBytes {
  std::string_view view;
  std::shared_ptr<const void> owner;
};

/// Throws if it is not a regular file that can be read.
SharedBytes map_file(const std::filesystem::path& path);

}  // namespace tilewise::onnx
