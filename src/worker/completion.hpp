#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "actor/actor.hpp"
#include "backend/engine.hpp"

namespace outlive::detail {

// What is in the ring behind a job: nothing yet, or a job that is or is not much the same work on
// the same lane.
enum class Sequel : std::uint8_t { none, different, alike };

// Tells the caller which jobs have finished, by the device's completion policy. Under every policy
// jobs also get events that are polled, since marks and host functions never come after a
// fault. For the dispatcher's thread alone.
class Completion {
 public:
  Completion(Engine& engine, const Channel& channel,
             std::span<const std::unique_ptr<Stream>> streams);

  // Holds later work on `lane` until the job in `slot` has run.
  void wait(std::size_t lane, Slot slot);

  // The job's commands are all on their streams, and its last is on `lane`. If it was launched
  // as one with later jobs, `launched_through` is the last of those.
  void issued(std::size_t lane, const JobHeader& job, Sequel sequel, Ticket launched_through = 0);

  // Puts on the streams all marks and events that were put off in the hope of a next job.
  void flush();

  // Returns whether any job is unfinished. `idle` is the time since the last batch. Throws as
  // `Engine::check_alive` does.
  bool poll(Clock::duration idle);

  // The first job of each lane that the device is known not to have finished by now. Throws as
  // `poll` does.
  LaneTickets unfinished();

 private:
  struct Pending {
    Ticket ticket;
    Ticket covers;  // The last job that is ahead of its event.
    Slot slot;
  };
  struct Lane {
    std::deque<Pending> pending;
    Ticket unmarked = 0;
    std::unique_ptr<Actor> waiter;
  };

  void pay(Slot slot);
  void end_batch();
  void drop_reported(std::size_t lane);
  void drop_finished(std::size_t lane);

  Engine& engine_;
  Progress& progress_;
  CompletionPolicy policy_;
  std::span<const std::unique_ptr<Stream>> streams_;
  std::vector<Lane> lanes_;
  std::vector<Stream*> owed_events_;  // For each slot, the stream on which its event was put off.
  Ticket latest_ = 0;
  int batch_size_ = 0;
  Clock::duration next_query_{};
};

}  // namespace outlive::detail
