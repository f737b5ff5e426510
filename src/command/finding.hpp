#pragma once

#include <cstdint>
#include <string_view>

#include <outlive/error.hpp>

#include "core/finding.hpp"

namespace outlive::detail {

// What a status word other than 0 means. Both backends use one, so that they say the same.
struct Diagnosis {
  ErrorKind kind;

  // "{member}" stands for the word's index, "{status}" for its value, and "{index}" for that value
  // less one, since a word that names a position has to count from 1.
  std::string_view pattern;

  Finding finding(std::int64_t member = 0, std::int64_t status = 0) const;
  Error error(std::int64_t member, std::int64_t status) const;
};

// Makes sense of any bytes.
Error decode(Finding finding);

}  // namespace outlive::detail
