#pragma once

#include <condition_variable>
#include <deque>

#include "device/runtime.hpp"
#include "service/world/launcher.hpp"

namespace outlive::detail {

// One rank, on the caller's side. It keeps its epochs in step with the others'. Any thread may
// call.
class Member : public Seat {
 public:
  Member(Device device, Line line, const WorldOptions& options);

  // After `close` no thread of its own runs, so any thread may destroy it.
  void start(const std::weak_ptr<Member>& self);
  void close();

  const Device& device() const { return *device_; }
  std::uint64_t epoch();
  std::optional<Error> failure();
  void abort(const std::string& reason);
  Future<void> rebuild();
  Future<std::vector<std::int64_t>> gather(std::int64_t number);

 private:
  // What a round is for. Ranks that disagree on it have made a mistake.
  enum class Topic : std::uint8_t { addresses, outcomes, numbers };

  template <class Action>
  auto later(Action action);

  void listen();
  void hear(const Frame& frame);
  void send(const Frame& frame);
  std::vector<std::string> round(Topic topic, const std::string& own);

  // Under the lock.
  void end(std::uint64_t epoch, const std::string& reason, bool tell);
  void break_up(const std::string& reason, bool at_once);

  void see_abort_through(std::uint64_t epoch);
  bool drains(Clock::time_point limit, const std::function<bool()>& moot);
  Future<void> submit(Connect::Phase phase, std::vector<Address> addresses = {});
  void reconnect();
  std::vector<std::string> try_connecting();

  Noticeboard& board() const { return *static_cast<Noticeboard*>(board_.data); }

  std::optional<Device> device_;
  Runtime& runtime_;  // The token keeps it alive.
  Line line_;
  WorldOptions options_;
  PinnedMemory board_;
  Subscription watching_;

  std::mutex mutex_;
  std::condition_variable heard_;
  std::uint64_t epoch_ = 0;
  std::uint64_t ended_ = 0;  // The last that has. A quicker rank may end one before it begins here.
  std::uint64_t generation_ = 0;  // Of this epoch's worker.
  std::string reason_;
  std::optional<Error> broken_;
  std::deque<Frame> offers_;
  std::atomic<bool> closing_{false};

  std::mutex sending_;
  std::thread listener_;
  Actor rounds_{"outlive-world", Actor::unbounded};
  Actor aborts_{"outlive-abort", Actor::unbounded};
};

}  // namespace outlive::detail
