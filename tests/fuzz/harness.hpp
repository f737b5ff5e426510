#pragma once

#include <cstdio>
#include <cstdlib>

namespace outlive::fuzz {

inline void require(bool holds, const char* claim, const char* detail = "") {
  if (holds) return;
  std::fprintf(stderr, "It is not so that %s. %s\n", claim, detail);
  std::abort();
}

}  // namespace outlive::fuzz
