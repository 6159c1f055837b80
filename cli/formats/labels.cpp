#include "formats/labels.h"

#include <tilewise/error.h>

#include <algorithm>

namespace tilewise::cli {
namespace {

std::string_view trim(std::string_view line) {
  constexpr std::string_view spaces = " \t\r";
  line.remove_prefix(std::min(line.find_first_not_of(spaces), line.size()));
  return line.substr(0, line.find_last_not_of(spaces) + 1);
}

}  // namespace

std::vector<std::string> parse_labels(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  if (text.find('\0') != std::string_view::npos) throw Error("the labels must be UTF-8 text");

  std::vector<std::string> labels;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    labels.emplace_back(trim(line));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  return labels;
}

}  // namespace tilewise::cli
