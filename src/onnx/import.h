// From ONNX to a Network. The importer refuses what it does not understand, and lists all of it.
#pragma once

#include "graph/network.h"
#include "onnx/format/files.h"

namespace tilewise::onnx {

struct Imported {
  Network network;
  Files files{};  ///< the network's constants borrow from them, and keep them alive
  std::map<std::string, std::string> metadata{};
  ModelDescription description{};
};

Imported import_file(const std::filesystem::path& path, bool map);
Imported import_copies(const ModelFiles& files);

}  // namespace tilewise::onnx
