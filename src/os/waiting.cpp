#include "os/waiting.hpp"

#include <linux/futex.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "os/resources.hpp"

namespace outlive::detail {
namespace {

using namespace std::chrono_literals;

timespec as_timespec(Clock::duration duration) {
  duration = std::max(duration, Clock::duration::zero());
  return {.tv_sec = duration / 1s, .tv_nsec = (duration % 1s) / 1ns};
}

// Long enough to cover a round trip to a GPU, if there are cores to spare.
Clock::duration spin_before_yielding() {
  static const bool crowded = resources().cores() < 4;
  return crowded ? 0us : 30us;
}

}  // namespace

void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
                Clock::duration limit) {
  const timespec timeout = as_timespec(limit);
  ::syscall(SYS_futex, &word, FUTEX_WAIT, expected, &timeout);
}

void futex_wake(const std::atomic<std::uint32_t>& word) {
  ::syscall(SYS_futex, &word, FUTEX_WAKE, 1);
}

void poll_until(std::span<pollfd> files, Clock::time_point limit) {
  const timespec timeout = as_timespec(limit - Clock::now());
  ::ppoll(files.data(), files.size(), limit == never ? nullptr : &timeout, nullptr);
}

Doorbell::Doorbell() : file_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!file_) raise_errno("create an eventfd");
}

void Doorbell::ring() const { ::eventfd_write(file_.get(), 1); }

void Doorbell::clear() const {
  eventfd_t rings = 0;
  ::eventfd_read(file_.get(), &rings);
}

void spin_once(Clock::duration so_far) {
  if (so_far >= spin_before_yielding()) {
    ::sched_yield();
    return;
  }
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

Clock::duration nap_after(Clock::duration so_far) {
  return std::clamp<Clock::duration>(so_far / 256, 50us, 1ms);
}

}  // namespace outlive::detail
