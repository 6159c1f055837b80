// A quick hash for tables whose keys are compared in full anyway.
#pragma once

#include <tilewise/dims.h>

#include <bit>

namespace tilewise {

inline uint64_t mixed(uint64_t hash, int64_t value) {
  constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  return std::rotl((hash ^ static_cast<uint64_t>(value)) * golden_ratio, 32);
}

inline uint64_t mixed(uint64_t hash, const Dims& dims) {
  for (const int64_t value : dims) hash = mixed(hash, value);
  return mixed(hash, dims.size());
}

}  // namespace tilewise
