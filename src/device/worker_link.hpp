#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <set>

#include "device/backlog.hpp"
#include "device/inventory.hpp"
#include "device/worker_launcher.hpp"
#include "os/socket.hpp"

namespace outlive::detail {

// The caller's end of one worker. Nothing here blocks for long. For the supervisor's thread alone.
class WorkerLink {
 public:
  // Starts the worker, or throws.
  WorkerLink(const Boot& boot, const DeviceOptions& options, const WorkerLauncher& launcher);

  // To whatever plays the worker at the other end of `socket`.
  WorkerLink(const Boot& boot, Socket socket);

  bool greeted() const { return greeted_; }

  // By when it has to greet, or to finish the set-up that it was sent.
  Clock::time_point start_limit() const {
    return greeted_ && acknowledged_ >= set_up_sent_ ? never : start_limit_;
  }

  const std::shared_ptr<const Channel>& channel() const { return channel_; }
  const std::shared_ptr<const Socket>& answers() const { return answers_; }
  Bases bases() const { return bases_; }
  const Readiness& readiness() const { return readiness_; }
  std::int64_t free_memory() const { return free_memory_; }
  std::uint64_t fed() const { return fed_; }
  Clock::time_point next_duty() const { return std::min(feed_again_at_, next_check_); }
  int pid() const;

  // Its socket and its process. The socket alone would stay open in a child that the worker forked.
  std::array<pollfd, 2> watched() const;

  // Whether it has started, and has run each set-up that the inventory lists.
  bool can_serve(const Inventory& inventory) const {
    return greeted_ && readiness_.version >= inventory.latest_set_up();
  }

  // Whether it has all that the inventory lists.
  bool warm(const Inventory& inventory) const;

  // Reads what it has said, and reports its end, or a silence that has lasted too long.
  std::optional<Loss> listen(Clock::time_point now = Clock::now());

  // Sends what is new in the inventory, as far as the socket has room.
  void feed(const Inventory& inventory, bool spare);

  // The slabs that it has failed to map since the last call.
  std::set<std::uint64_t> take_refused_slabs() { return std::exchange(refused_slabs_, {}); }

  // Asks for a fresh `free_memory`.
  void measure() const;

  // The stack that a worker with a `Handler` has written down, or "". `ask_for_stack` has it do so
  // and end, and waits some milliseconds at most.
  std::string stack() const;
  void ask_for_stack() const;

  // A thread cannot be killed: it ends when its work does.
  void kill();
  bool gone();

 private:
  WorkerLink(const Boot& boot, Isolation isolation, const WorkerLauncher& launcher,
             std::pair<Socket, Socket> ends);

  std::optional<Loss> hear(const Reply& reply, File attached);
  Loss fault(const Error& error, bool on_host) const;
  std::optional<Loss> check_heartbeat(bool heard, Clock::time_point now);
  Loss death();

  std::shared_ptr<const Channel> channel_;
  Socket socket_;
  std::unique_ptr<Child> process_;
  std::shared_ptr<const Socket> answers_;
  File stack_file_;
  std::shared_ptr<std::atomic<bool>> thread_ended_;
  Clock::time_point start_limit_;
  Clock::time_point feed_again_at_ = never;
  std::chrono::milliseconds start_timeout_{};
  std::chrono::milliseconds heartbeat_timeout_{};
  Clock::time_point next_check_ = never;
  int silent_checks_ = 0;
  bool greeted_ = false;
  bool clogged_ = false;
  int rehearsing_ = 0;
  Bases bases_;
  Readiness readiness_;
  std::set<std::uint64_t> refused_slabs_;
  std::int64_t free_memory_ = 0;
  std::uint64_t fed_ = 0;   // The inventory up to here has been sent, or skipped.
  std::uint64_t sent_ = 0;  // The version of the last request.
  std::uint64_t set_up_sent_ = 0;
  std::uint64_t acknowledged_ = 0;
};

}  // namespace outlive::detail
