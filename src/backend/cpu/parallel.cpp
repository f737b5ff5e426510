#include "backend/cpu/parallel.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "os/resources.hpp"
#include "os/waiting.hpp"

namespace outlive::detail::cpu {
namespace {

// Below this many steps, handing work over costs more than it saves.
constexpr std::int64_t worth_sharing = 1 << 16;

// The next kernel of a plan comes within this time, and waking a thread takes longer than most.
constexpr auto helper_spin = std::chrono::microseconds(100);

struct Loop {
  // Each thread claims a share of what is left, so one that comes late holds nobody up.
  void help() {
    for (std::int64_t first = next; first < count;) {
      const std::int64_t last = std::min(count, first + std::max(least, (count - first) / shares));
      if (!next.compare_exchange_weak(first, last)) continue;
      try {
        run(first, last);
      } catch (...) {
        if (!failed.exchange(true)) failure = std::current_exception();
      }
      done += last - first;
      first = next;
    }
  }

  const std::function<void(std::int64_t, std::int64_t)>& run;
  std::int64_t count;
  std::int64_t least;
  std::int64_t shares;
  std::atomic<std::int64_t> next{0};
  std::atomic<std::int64_t> done{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure{};
};

// Helpers work on the latest loop, and whoever starts one works on it to its end.
class Helpers {
 public:
  explicit Helpers(std::int64_t count) {
    for (; count > 0; --count) std::thread([this] { serve(); }).detach();
  }

  void offer(const std::shared_ptr<Loop>& loop) {
    {
      const std::scoped_lock lock(mutex_);
      latest_ = loop;
      ++offers_;
    }
    offered_.notify_all();
  }

 private:
  [[noreturn]] void serve() {
    ::pthread_setname_np(::pthread_self(), "outlive-helper");
    for (std::uint64_t seen = 0;;) {
      const auto start = Clock::now();
      for (auto now = start; offers_ == seen && now - start < helper_spin; now = Clock::now())
        spin_once(now - start);
      std::unique_lock lock(mutex_);
      offered_.wait(lock, [&] { return offers_ != seen; });
      seen = offers_;
      const std::shared_ptr<Loop> loop = latest_;
      lock.unlock();
      loop->help();
    }
  }

  std::mutex mutex_;
  std::condition_variable offered_;
  std::atomic<std::uint64_t> offers_{0};
  std::shared_ptr<Loop> latest_;
};

}  // namespace

void parallel_for(std::int64_t count, std::int64_t cost,
                  const std::function<void(std::int64_t, std::int64_t)>& run) {
  static const std::int64_t cores = resources().cores();
  const std::int64_t least = worth_sharing / std::clamp<std::int64_t>(cost, 1, worth_sharing);
  if (count < 2 * least || cores == 1) return count > 0 ? run(0, count) : void();

  static Helpers& helpers = *new Helpers(cores - 1);  // They last as long as the process.
  const auto loop = std::make_shared<Loop>(run, count, least, 2 * cores);
  helpers.offer(loop);
  loop->help();
  for (const auto start = Clock::now(); loop->done < count;) spin_once(Clock::now() - start);
  if (loop->failed) std::rethrow_exception(loop->failure);
}

}  // namespace outlive::detail::cpu
