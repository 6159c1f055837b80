#define FMT_HEADER_ONLY
#include "core/format.h"

#include <fmt/format.h>

namespace tilewise {

std::string formatted_from(fmt::string_view format, fmt::format_args arguments) {
  return fmt::vformat(format, arguments);
}

}  // namespace tilewise
