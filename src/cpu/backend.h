#pragma once

#include <memory>
#include <string_view>

#include "backend/backend.h"

namespace tilewise::cpu {

/// An empty variant is the fastest. Throws if this machine has no such variant.
std::shared_ptr<const Backend> open(std::string_view variant, const Options& options);

}  // namespace tilewise::cpu
