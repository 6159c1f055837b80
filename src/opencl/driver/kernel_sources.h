#pragma once

#include <string>
#include <string_view>

namespace tilewise::opencl {

/// The text of NAME.cl, with each header in the place where it is first included.
std::string kernel_source(std::string_view name);

/// The text of a file that the build has embedded: NAME.cl by its name, or a header by its path.
std::string_view embedded_text(std::string_view name);

}  // namespace tilewise::opencl
