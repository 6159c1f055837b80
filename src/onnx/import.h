// From ONNX to a Network. The importer refuses what it does not understand, and lists all of it.
#pragma once

#include <filesystem>
#include <span>

#include "graph/network.h"

namespace tilewise::onnx {

/// The constants borrow from the mapped files, and keep them mapped.
Network import_file(const std::filesystem::path& path);

Network import_bytes(std::span<const std::byte> bytes);

}  // namespace tilewise::onnx
