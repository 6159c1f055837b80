#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tilewise::cli {

/// The labels in UTF-8 text that has one a line, without the spaces around them. Blank lines at
/// the end do not count. Throws Error if it is not such text.
std::vector<std::string> parse_labels(std::string_view text);

}  // namespace tilewise::cli
