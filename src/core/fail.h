// Throwing Error with a formatted message. Shapes and types can be passed as they are, and are
// turned into text only on failure.
#pragma once

#include <fmt/core.h>
#include <tilewise/error.h>
#include <tilewise/tensor.h>

#include <new>
#include <string>

namespace tilewise {

template <typename... Arguments>
[[noreturn, gnu::noinline]] void fail(fmt::format_string<const Arguments&...> format,
                                      const Arguments&... arguments) {
  throw Error(fmt::format(format, arguments...));
}

template <typename... Arguments>
void require(bool condition, fmt::format_string<const Arguments&...> format,
             const Arguments&... arguments) {
  if (!condition) fail<Arguments...>(format, arguments...);
}

/// Calls `body`. If that fails or runs out of memory, throws Error with `context()` in front.
template <typename Context, typename Body>
decltype(auto) with_context(const Context& context, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail("{}: {}", context(), error.what());
  } catch (const std::bad_alloc&) {
    fail("{}: out of memory", context());
  }
}

/// As "a, b, c".
template <typename Strings>
std::string comma_separated(const Strings& items) {
  std::string text;
  for (const auto& item : items) text.append(text.empty() ? "" : ", ").append(item);
  return text;
}

template <typename T>
concept Printable =
    std::is_same_v<T, Dims> || std::is_same_v<T, DType> || std::is_same_v<T, TensorInfo>;

}  // namespace tilewise

template <tilewise::Printable T>
struct fmt::formatter<T> {
  constexpr auto parse(format_parse_context& context) { return context.begin(); }
  auto format(const T& value, format_context& context) const {
    return fmt::format_to(context.out(), "{}", tilewise::to_string(value));
  }
};
