#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "device/backlog.hpp"
#include "device/mps_neighbours.hpp"
#include "os/socket.hpp"
#include "os/waiting.hpp"

namespace outlive::detail {

// A device's one intake: it fixes the order of jobs, and remembers each until it has ended. Any
// thread may call. It runs no callback and frees nothing; after a call, see to `take_outcomes`.
class Scheduler {
 public:
  struct Tally {
    std::int64_t unfinished = 0;
    std::int64_t in_flight = 0;
    std::uint64_t bytes_uploaded = 0;
    std::uint64_t bytes_downloaded = 0;
    std::uint64_t graphs_captured = 0;
    std::uint64_t graphs_launched = 0;
    std::array<std::uint64_t, opcode_count> served{};
    Readiness worker;
  };

  // The job that the device has to finish next.
  struct Oldest {
    Clock::duration age{};     // Since its submit.
    Clock::duration waited{};  // Since it was first seen to be the oldest, in this worker.
    std::string title{};
    Ticket running = 0;  // The oldest of those that the worker holds, if it holds any.
  };

  // While a device cools down it refuses work with `error`, apart from jobs that fill sealed memory
  // and, if `serves_reads`, those that only download or copy.
  struct CoolDown {
    Error error;
    bool serves_reads = true;
  };

  Scheduler(Lanes lanes, std::size_t queue_limit, const Doorbell& supervisor,
            std::optional<MpsNeighbours> neighbours = {})
      : queue_limit_(queue_limit),
        supervisor_(supervisor),
        ordering_(lanes),
        neighbours_(std::move(neighbours)) {}

  // For callers.

  // Takes the job, unless the queue is full and the job's deadline has not passed.
  bool admit(WorkPointer& work);
  bool wait_for_room(Clock::time_point limit);  // False if `limit` came first.

  // Ends the jobs that have finished, and sends more.
  void collect();

  // Later jobs fail with `error`; `end` fails the unfinished ones too. The first error stands.
  void refuse_more(const Error& error);
  void end(const Error& error);
  void throw_if_refusing() const;
  void throw_if_cooling_down() const;

  // Moves what has been decided so far into `empty`.
  bool has_outcomes() const { return has_outcomes_.load(std::memory_order_acquire); }
  void take_outcomes(Outcomes& empty);

  std::size_t unfinished() const { return unfinished_; }
  Tally tally() const;

  // All zero and empty if there is no job. The title costs a walk through the job's commands.
  Oldest oldest(Clock::time_point now, bool with_title);

  // Of the serving worker. Throws if there is none.
  Bases bases() const;

  // For the supervisor.

  void attach(std::shared_ptr<const Channel> channel, Bases bases, const Readiness& worker,
              std::shared_ptr<const Socket> answers = {});
  void update(const Readiness& worker);
  void suspend();          // Sends no more to this worker.
  void detach(Loss loss);  // Also for a hardware error that comes while no worker serves.
  bool draw_on_budget();   // As `Flight` does, before `detach`.

  // Begins or ends a cool-down for later jobs; `refuse_queued` applies it to the queued ones.
  void set_cool_down(std::optional<CoolDown> cool_down);
  void refuse_queued();

  // Applies deadlines, and reports a job that has passed its run limit.
  std::optional<Loss> keep_time(Clock::time_point now);

  // If there is no work, returns true and rings the doorbell for the next.
  bool park();

  // Tells, without the lock, when `collect` may have something to do. For one thread.
  class Lookout {
   public:
    explicit Lookout(const Scheduler& scheduler) : scheduler_(scheduler) {}
    bool sees_news();

   private:
    const Scheduler& scheduler_;
    std::shared_ptr<const Channel> channel_;
    std::optional<std::uint64_t> changes_;
    std::uint64_t marks_ = 0;
  };

 private:
  std::optional<Error> refusal_in_cool_down(const Work& work) const;
  void retire_finished();
  void count_served(const Program& program);
  bool has_turn();
  void advance();

  const std::size_t queue_limit_;
  const Doorbell& supervisor_;
  mutable std::mutex mutex_;
  std::condition_variable room_;
  Ordering ordering_;
  std::optional<MpsNeighbours> neighbours_;
  Clock::time_point turn_limit_;       // Until when a second attempt waits for them to be idle.
  bool neighbours_were_idle_ = false;  // When the last worker was lost.
  Validity validity_;
  Backlog backlog_{validity_};
  Ticket latest_ = 0;
  std::optional<Flight> flight_;
  std::shared_ptr<const Socket> answers_;
  std::set<std::pair<Clock::time_point, Work*>> deadlines_;
  std::optional<Error> refusal_;
  std::optional<CoolDown> cool_down_;
  Clock::time_point oldest_submitted_ = never;  // It tells that job from any other.
  Clock::time_point oldest_since_;
  Tally tally_;
  Outcomes outcomes_;
  std::size_t ended_seen_ = 0;  // Of those, the ended jobs that `advance` has dealt with.
  bool suspended_ = false;
  bool parked_ = false;
  std::atomic<bool> refusing_{false};
  std::atomic<bool> cooling_down_{false};
  std::atomic<bool> has_outcomes_{false};
  std::atomic<std::size_t> unfinished_{0};
  alignas(64) std::atomic<std::uint64_t> worker_changes_{0};
};

}  // namespace outlive::detail
