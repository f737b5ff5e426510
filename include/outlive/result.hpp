#pragma once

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

/// A value, or the Error that took its place.
template <class T>
class Result {
 public:
  explicit Result(detail::Stored<T> value) : value_(std::move(value)) {}
  explicit Result(Error error) : error_(std::move(error)) {}

  bool ok() const noexcept { return !error_; }
  explicit operator bool() const noexcept { return ok(); }

  /// Throws the error if there is one.
  decltype(auto) value() const& {
    check();
    if constexpr (!std::is_void_v<T>) return *value_;
  }
  T value() && {
    check();
    if constexpr (!std::is_void_v<T>) return std::move(*value_);
  }

  /// Throws `invalid_argument` if there is none.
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
