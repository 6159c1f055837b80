#include "opencl/driver/kernel_sources.h"

#include <set>

namespace tilewise::opencl {
namespace {

void append_with_headers(std::string_view text, std::set<std::string_view>& included,
                         std::string& source) {
  constexpr std::string_view directive = "#include \"";
  for (size_t start = text.find(directive); start != text.npos; start = text.find(directive)) {
    source += text.substr(0, start);
    text.remove_prefix(start + directive.size());
    const std::string_view header = text.substr(0, text.find('"'));
    text.remove_prefix(header.size() + 1);
    if (included.insert(header).second)
      append_with_headers(embedded_text(header), included, source);
  }
  source += text;
}

}  // namespace

std::string kernel_source(std::string_view name) {
  std::set<std::string_view> included;
  std::string source;
  append_with_headers(embedded_text(name), included, source);
  return source;
}

}  // namespace tilewise::opencl
