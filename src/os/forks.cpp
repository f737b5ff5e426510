#include "os/forks.hpp"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "os/waiting.hpp"

namespace outlive::detail {
namespace {

// Written only in a new child, which has one thread.
unsigned forks_so_far = 0;

// A bit for each descriptor, up to the most that Linux allows by default.
std::array<std::atomic<std::uint64_t>, (1 << 20) / 64> listed;

std::atomic<int> guards{0};
std::atomic<int> forking{0};
thread_local int guards_of_thread = 0;

// The wait is bounded, since a guarded call may need a lock that another fork handler has taken.
void before_fork() {
  ++forking;
  nap_until([] { return guards == 0; }, after(std::chrono::seconds(1)));
}

void in_child() {
  ++forks_so_far;
  guards = 0;
  forking = 0;
  for (std::size_t word = 0; word < listed.size(); ++word) {
    if (listed[word] == 0) continue;  // A store would copy the page.
    for (std::uint64_t bits = listed[word].exchange(0); bits != 0; bits &= bits - 1)
      ::close(static_cast<int>(64 * word) + std::countr_zero(bits));
  }
}

[[maybe_unused]] const int handling = ::pthread_atfork(before_fork, [] { --forking; }, in_child);

}  // namespace

OwnerProcess::OwnerProcess() : forks_(forks_so_far) {}

bool OwnerProcess::has_forked() const { return forks_ != forks_so_far; }

void close_in_forks(int descriptor, bool close) {
  const auto word = static_cast<std::size_t>(descriptor / 64);
  if (descriptor < 0 || word >= listed.size()) return;
  const std::uint64_t bit = std::uint64_t{1} << descriptor % 64;
  close ? listed[word] |= bit : listed[word] &= ~bit;
}

ForkGuard::ForkGuard() {
  if (guards_of_thread++ > 0) return;
  for (++guards; forking > 0; ++guards) {
    --guards;
    nap_until([] { return forking == 0; }, never);
  }
}

ForkGuard::~ForkGuard() {
  if (--guards_of_thread == 0) --guards;
}

}  // namespace outlive::detail
