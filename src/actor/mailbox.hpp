#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

namespace outlive::detail {

// A bounded first-in, first-out queue. Any number of threads may send and receive. A message is
// moved from only if it is accepted.
template <class Message>
class Mailbox {
 public:
  explicit Mailbox(std::size_t capacity) : capacity_(capacity) {}

  // Waits for room. False once closed.
  bool send(Message&& message) {
    std::unique_lock lock(mutex_);
    has_room_.wait(lock, [&] { return closed_ || messages_.size() < capacity_; });
    if (closed_) return false;
    messages_.push_back(std::move(message));
    lock.unlock();
    has_mail_.notify_one();
    return true;
  }

  // Waits for a message. Empty once closed and drained.
  std::optional<Message> receive() {
    std::unique_lock lock(mutex_);
    has_mail_.wait(lock, [&] { return closed_ || !messages_.empty(); });
    if (messages_.empty()) return std::nullopt;
    std::optional<Message> message(std::move(messages_.front()));
    messages_.pop_front();
    lock.unlock();
    has_room_.notify_one();
    return message;
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    has_mail_.notify_all();
    has_room_.notify_all();
  }

 private:
  const std::size_t capacity_;
  std::mutex mutex_;
  std::condition_variable has_mail_;
  std::condition_variable has_room_;
  std::deque<Message> messages_;
  bool closed_ = false;
};

}  // namespace outlive::detail
