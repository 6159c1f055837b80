// Formatting text. The rest of the library sees only fmt's light header, and format.cpp holds the
// one private copy of its code. So a program that links the library needs no fmt.
#pragma once

#include <fmt/core.h>

#include <string>

namespace tilewise {

std::string formatted_from(fmt::string_view format, fmt::format_args arguments);

/// As fmt::format.
template <typename... Arguments>
std::string formatted(fmt::format_string<const Arguments&...> format,
                      const Arguments&... arguments) {
  return formatted_from(format, fmt::make_format_args(arguments...));
}

}  // namespace tilewise
