#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string_view>

#include <outlive/future.hpp>

namespace outlive::test {

using Words = std::initializer_list<std::string_view>;

inline testing::AssertionResult is(const Error& error, ErrorKind kind, Words words = {}) {
  bool matches = error.kind() == kind;
  for (const std::string_view word : words) {
    matches = matches && std::string_view(error.what()).find(word) != std::string_view::npos;
  }
  return testing::AssertionResult(matches)
         << "got " << to_string(error.kind()) << ": " << error.what();
}

template <class Action>
testing::AssertionResult throws(const Action& action, ErrorKind kind, Words words = {}) {
  try {
    action();
  } catch (const Error& error) {
    return is(error, kind, words);
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

template <class T>
testing::AssertionResult fails(const Future<T>& future, ErrorKind kind, Words words = {}) {
  const Result<T> result = future.result();
  return result ? testing::AssertionFailure() << "it succeeded" : is(result.error(), kind, words);
}

// The call itself throws `invalid_argument`, with a message that holds each of the words.
#define EXPECT_REFUSED(call, ...)                                       \
  EXPECT_TRUE(::outlive::test::throws([&] { static_cast<void>(call); }, \
                                      ::outlive::ErrorKind::invalid_argument, {__VA_ARGS__}))

}  // namespace outlive::test
