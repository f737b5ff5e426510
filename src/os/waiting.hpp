#pragma once

// Ways for one thread or process to wait for another.

#include <poll.h>

#include <atomic>
#include <cstdint>
#include <span>

#include "core/interruption.hpp"
#include "core/time.hpp"
#include "os/file.hpp"

namespace outlive::detail {

// These work across processes, on a word in shared memory.
void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
                Clock::duration limit);
void futex_wake(const std::atomic<std::uint32_t>& word);

// May return early.
void poll_until(std::span<pollfd> files, Clock::time_point limit);

// Wakes a thread from `poll_until`. Any thread may ring.
class Doorbell {
 public:
  Doorbell();

  pollfd watched() const { return {file_.get(), POLLIN, 0}; }
  void ring() const;
  void clear() const;

 private:
  File file_;
};

// One turn of a spin that has lasted `so_far`. It soon lets other threads have the core, since the
// thread that is waited for may need it.
void spin_once(Clock::duration so_far);

// How long to sleep before looking again at something that has taken `so_far`. Looking late costs
// at most 50 us, or 0.4% of the wait.
Clock::duration nap_after(Clock::duration so_far);

// Naps until `done` or `limit`, and returns `done()`.
template <class Done>
bool nap_until(const Done& done, Clock::time_point limit) {
  const auto start = Clock::now();
  for (auto now = start; !done(); now = Clock::now()) {
    if (now >= limit) return false;
    poll_until({}, std::min(limit, now + nap_after(now - start)));
  }
  return true;
}

// The same, for a caller whose wait an `Interruption` may end.
template <class Done>
bool nap_interruptibly(const Done& done, Clock::time_point limit) {
  const auto is_over = [&] {
    if (done()) return true;
    Interruption::poll();
    return false;
  };
  return nap_until(is_over, limit);
}

}  // namespace outlive::detail
