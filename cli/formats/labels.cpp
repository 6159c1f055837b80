#include "formats/labels.h"

#include <fmt/format.h>
#include <tilewise/error.h>

#include <algorithm>
#include <locale>

namespace tilewise::cli {
namespace {

std::string_view trim(std::string_view line) {
  constexpr std::string_view spaces = " \t\r";
  line.remove_prefix(std::min(line.find_first_not_of(spaces), line.size()));
  return line.substr(0, line.find_last_not_of(spaces) + 1);
}

/// The bytes before the first that is no part of UTF-8 text. NUL is none: it is a sign of UTF-16.
size_t utf8_length(std::string_view text) {
  text = text.substr(0, text.find('\0'));
  const auto* begin = reinterpret_cast<const char8_t*>(text.data());
  std::mbstate_t state{};
  return std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic())
      .length(state, begin, begin + text.size(), text.size());
}

}  // namespace

std::vector<std::string> parse_labels(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  if (const size_t valid = utf8_length(text); valid < text.size()) {
    throw Error(fmt::format("line {} is not UTF-8 text: save the labels as UTF-8",
                            1 + std::count(text.begin(), text.begin() + valid, '\n')));
  }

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
