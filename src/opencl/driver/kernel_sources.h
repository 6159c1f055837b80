#pragma once

#include <string_view>

namespace tilewise::opencl {

/// The text of NAME.cl, which the build embeds.
std::string_view kernel_source(std::string_view name);

}  // namespace tilewise::opencl
