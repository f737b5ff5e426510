#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <thread>
#include <vector>

#include "core/time.hpp"

namespace outlive::detail {

// Threads that run the functions in a mailbox; with one thread, in order. Any thread may post.
// A function must not throw.
class Actor {
 public:
  using Message = std::function<void()>;

  // For a mailbox whose senders may never block, and that something else bounds.
  static constexpr std::size_t unbounded = std::numeric_limits<std::size_t>::max();

  Actor(const char* name, std::size_t capacity, std::size_t threads = 1);
  Actor(const Actor&) = delete;
  Actor& operator=(const Actor&) = delete;
  ~Actor() { stop(never); }

  // Waits for room. Once the actor has stopped, returns false and leaves `message` alone.
  bool post(Message&& message);

  // Refuses new mail and waits for the rest to be handled. Past `limit`, or if the actor stops
  // itself, its threads finish on their own. One caller at a time.
  void stop(Clock::time_point limit);

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  std::vector<std::thread> threads_;
};

// Shows in debuggers and in `top`. At most 15 characters.
void name_this_thread(const char* name);

}  // namespace outlive::detail
