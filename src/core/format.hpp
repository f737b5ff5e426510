#pragma once

#include <fmt/core.h>

#include <string>
#include <type_traits>

#include <outlive/error.hpp>
#include <outlive/shape.hpp>

namespace outlive::detail {

// Out of line, so that only one file compiles fmt's formatting engine.
std::string format_packed(fmt::string_view pattern, fmt::format_args arguments);

// Shapes and the public enums print as their `to_string`.
template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (std::is_enum_v<T> || std::is_same_v<T, Shape>) {
    return to_string(value);
  } else {
    return value;
  }
}

template <class T>
using Printable = decltype(printable(std::declval<const T&>()));

template <class... Arguments>
std::string text(fmt::format_string<Printable<Arguments>...> pattern,
                 const Arguments&... arguments) {
  return [&](const auto&... values) {
    return format_packed(pattern, fmt::make_format_args(values...));
  }(printable(arguments)...);
}

template <class... Arguments>
[[noreturn, gnu::cold]] void raise(ErrorKind kind,
                                   fmt::format_string<Printable<Arguments>...> pattern,
                                   const Arguments&... arguments) {
  throw Error(kind, text(pattern, arguments...));
}

// Throws the caller's mistake.
template <class... Arguments>
[[noreturn, gnu::cold]] void refuse(fmt::format_string<Printable<Arguments>...> pattern,
                                    const Arguments&... arguments) {
  raise(ErrorKind::invalid_argument, pattern, arguments...);
}

// As in "1.5 GiB".
std::string byte_count(std::int64_t bytes);

}  // namespace outlive::detail
