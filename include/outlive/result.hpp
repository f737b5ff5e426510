#pragma once

/// \file
/// A Result holds a value or an error.

#include <optional>
#include <type_traits>
#include <utility>

#include <outlive/error.hpp>

namespace outlive {
namespace detail {

struct Nothing {};

template <class T>
using Stored = std::conditional_t<std::is_void_v<T>, Nothing, T>;

}  // namespace detail

/// A Result is a value, or the Error that took its place.
template <class T>
class Result {
 public:
  /// Holds a value.
  explicit Result(detail::Stored<T> value) : value_(std::move(value)) {}

  /// Holds an error.
  explicit Result(Error error) : error_(std::move(error)) {}

  /// Tells whether it holds a value.
  bool ok() const noexcept { return !error_; }

  /// Tells whether it holds a value, as `ok` does.
  explicit operator bool() const noexcept { return ok(); }

  /// Returns the value, or throws the error.
  decltype(auto) value() const& {
    check();
    if constexpr (!std::is_void_v<T>) return *value_;
  }

  /// Moves the value out, or throws the error.
  T value() && {
    check();
    if constexpr (!std::is_void_v<T>) return std::move(*value_);
  }

  /// Returns the error, and throws `invalid_argument` if there is none.
  Error error() const {
    if (!error_) throw Error(ErrorKind::invalid_argument, "error: this result holds a value");
    return *error_;
  }

 private:
  void check() const {
    if (error_) error_->rethrow();
  }

  std::optional<detail::Stored<T>> value_;
  std::optional<Error> error_;
};

}  // namespace outlive
