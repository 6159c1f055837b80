#pragma once

#include <memory>
#include <string_view>

#include "backend/backend.h"

namespace tilewise::cpu {

struct GemmKernel;

/// An empty variant is the fastest. Throws if this machine has no such variant. `stand_in` is as in
/// Machine.
std::shared_ptr<const Backend> open(std::string_view variant, const Options& options,
                                    const GemmKernel* stand_in = nullptr);

}  // namespace tilewise::cpu
