#include "c_api/options.h"

#include <charconv>

#include "core/fail.h"

namespace tilewise::c_api {
namespace {

template <typename Integer>
Integer parse_integer(std::string_view text) {
  Integer number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, fault] = std::from_chars(text.data(), end, number);
  require(stop == end && fault == std::errc{}, "its value must be a whole number, within reason");
  return number;
}

bool parse_flag(std::string_view text) {
  require(text == "0" || text == "1", "its value must be 0 or 1");
  return text == "1";
}

void apply_setting(std::string_view setting, Options& options) {
  const size_t equals = setting.find('=');
  require(equals != std::string_view::npos, "it must be written as name=value");
  const std::string_view name = setting.substr(0, equals);
  const std::string_view value = setting.substr(equals + 1);
  if (name == "device") {
    options.device = value;
  } else if (name == "threads") {
    options.threads = parse_integer<int>(value);
  } else if (name == "precision") {
    options.precision = precision_named(value);
  } else if (name == "winograd") {
    options.winograd = parse_flag(value);
  } else if (name == "memory_limit") {
    options.memory_limit = parse_integer<int64_t>(value);
  } else if (name == "map_files") {
    options.map_files = parse_flag(value);
  } else {
    fail("the options are device, threads, precision, winograd, memory_limit and map_files");
  }
}

}  // namespace

Options parse_options(const char* const* settings) {
  Options options;
  for (; settings != nullptr && *settings != nullptr; ++settings) {
    with_context([&] { return formatted("cannot use the option \"{}\"", *settings); },
                 [&] { apply_setting(*settings, options); });
  }
  return options;
}

}  // namespace tilewise::c_api
