#include "os/birthplace.hpp"

#include <pthread.h>

namespace outlive::detail {
namespace {

// Written only in a new child, which has one thread.
unsigned forks_so_far = 0;

}  // namespace

Birthplace::Birthplace() : forks_(forks_so_far) {
  [[maybe_unused]] static const int counting =
      ::pthread_atfork(nullptr, nullptr, [] { ++forks_so_far; });
}

bool Birthplace::left() const { return forks_ != forks_so_far; }

}  // namespace outlive::detail
