#pragma once

#include <memory>

#include "backend/backend.h"

namespace tilewise {

/// Throws if there is no such device, or an option is out of range.
std::shared_ptr<const Backend> open_backend(const Options& options);

/// The bytes that the option stands for.
int64_t memory_limit_of(const Options& options);

}  // namespace tilewise
