#include "actor/actor.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>

#include "actor/mailbox.hpp"
#include "os/waiting.hpp"

namespace outlive::detail {

struct Actor::Shared {
  explicit Shared(std::size_t capacity) : mailbox(capacity) {}

  Mailbox<Message> mailbox;
  std::atomic<std::size_t> finished{0};
};

Actor::Actor(const char* name, std::size_t capacity, std::size_t threads)
    : shared_(std::make_shared<Shared>(capacity)) {
  for (std::size_t i = 0; i < threads; ++i) {
    threads_.emplace_back([name, shared = shared_] {
      name_this_thread(name);
      while (const auto message = shared->mailbox.receive()) (*message)();
      ++shared->finished;
    });
  }
}

bool Actor::post(Message&& message) { return shared_->mailbox.send(std::move(message)); }

void Actor::stop(Clock::time_point limit) {
  shared_->mailbox.close();
  const bool own =
      std::ranges::count(threads_, std::this_thread::get_id(), &std::thread::get_id) > 0;
  const auto finished = [&] { return shared_->finished >= threads_.size(); };
  const bool join = !own && (limit == never || nap_until(finished, limit));
  for (std::thread& thread : threads_) join ? thread.join() : thread.detach();
  threads_.clear();
}

void name_this_thread(const char* name) { ::pthread_setname_np(::pthread_self(), name); }

}  // namespace outlive::detail
