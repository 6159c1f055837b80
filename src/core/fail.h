// Throwing Error with a formatted message. Shapes and types can be passed as they are, and are
// turned into text only on failure.
#pragma once

#include <tilewise/error.h>
#include <tilewise/tensor.h>

#include <algorithm>
#include <new>
#include <string>

#include "core/format.h"

namespace tilewise {

template <typename... Arguments>
[[noreturn, gnu::noinline]] void fail(ErrorKind kind,
                                      fmt::format_string<const Arguments&...> format,
                                      const Arguments&... arguments) {
  throw Error(formatted(format, arguments...), kind);
}

/// With ErrorKind::bad_input, which becomes bad_model while a model is being loaded.
template <typename... Arguments>
[[noreturn]] void fail(fmt::format_string<const Arguments&...> format,
                       const Arguments&... arguments) {
  fail<Arguments...>(ErrorKind::bad_input, format, arguments...);
}

template <typename... Arguments>
void require(bool condition, fmt::format_string<const Arguments&...> format,
             const Arguments&... arguments) {
  if (!condition) fail<Arguments...>(format, arguments...);
}

/// For what is valid, but is not implemented or is past a stated limit.
template <typename... Arguments>
void require_supported(bool condition, fmt::format_string<const Arguments&...> format,
                       const Arguments&... arguments) {
  if (!condition) fail<Arguments...>(ErrorKind::unsupported, format, arguments...);
}

/// Calls `body`. If that fails or runs out of memory, throws Error with `context()` in front.
template <typename Context, typename Body>
decltype(auto) with_context(const Context& context, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", context(), error.what());
  } catch (const std::bad_alloc&) {
    fail(ErrorKind::out_of_memory, "{}: out of memory", context());
  }
}

/// As "a, b, c".
template <typename Strings>
std::string comma_separated(const Strings& items) {
  std::string text;
  for (const auto& item : items) text.append(text.empty() ? "" : ", ").append(item);
  return text;
}

struct ToStringFormatter {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  template <typename T>
  static fmt::format_context::iterator format(const T& value, fmt::format_context& context) {
    const auto text = to_string(value);
    return std::copy(text.begin(), text.end(), context.out());
  }
};

}  // namespace tilewise

template <>
struct fmt::formatter<tilewise::Dims> : tilewise::ToStringFormatter {};
template <>
struct fmt::formatter<tilewise::DType> : tilewise::ToStringFormatter {};
template <>
struct fmt::formatter<tilewise::TensorInfo> : tilewise::ToStringFormatter {};
