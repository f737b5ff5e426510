#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <sstream>

#include <outlive/host_tensor.hpp>

namespace outlive::test {

// Like `==`, but a failure names the first element that differs, and counts those that do.
inline testing::AssertionResult same_bits(const Tensor& actual, const Tensor& expected) {
  if (actual == expected) return testing::AssertionSuccess();
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return testing::AssertionFailure() << to_string(actual) << " is not " << to_string(expected);
  }
  const std::size_t size = size_of(actual.dtype());
  const auto bits = [&](const Tensor& tensor, std::int64_t i) {
    std::uint64_t word = 0;
    std::memcpy(&word, &tensor.bytes()[i * size], size);
    return word;
  };
  std::int64_t first = 0;
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < actual.size(); ++i) {
    if (bits(actual, i) != bits(expected, i) && count++ == 0) first = i;
  }
  std::ostringstream text;
  text << count << " elements of " << to_string(actual.dtype()) << to_string(actual.shape())
       << " differ. The first, at " << first << ", is " << actual.to<double>()[first] << " (0x"
       << std::hex << bits(actual, first) << ") but must be " << expected.to<double>()[first]
       << " (0x" << bits(expected, first) << ")";
  return testing::AssertionFailure() << text.str();
}

}  // namespace outlive::test
