#pragma once

#include <tilewise/c_api.h>

#include <map>
#include <string>
#include <vector>

namespace tilewise::c_api {

/// It points into the map.
class MetadataList : public TilewiseMetadata {
 public:
  explicit MetadataList(const std::map<std::string, std::string>& metadata) : TilewiseMetadata{} {
    for (const auto& [key, value] : metadata) {
      keys_.push_back(key.c_str());
      values_.push_back(value.c_str());
    }
    count = metadata.size();
    keys = keys_.data();
    values = values_.data();
  }

 private:
  std::vector<const char*> keys_;
  std::vector<const char*> values_;
};

}  // namespace tilewise::c_api
