#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "device/overlaps.hpp"
#include "device/work.hpp"

namespace outlive::detail {

// The jobs that one worker holds. Under the scheduler's lock.
class Flight {
 public:
  struct Landed {
    WorkPointer work;
    std::optional<Error> refusal;
  };

  // `latest` is the last ticket of the worker before.
  Flight(std::shared_ptr<const Channel> channel, Bases bases, Ordering& ordering, Ticket& latest);

  const std::shared_ptr<const Channel>& channel() const { return channel_; }
  const Bases& bases() const { return bases_; }
  std::size_t size() const { return channel_->boot().slots - free_slots_.size(); }

  // Whether a job that runs alone is in flight.
  bool reserved() const { return reserved_ && size() > 0; }

  bool has_room(const Work& work) const;
  void send(WorkPointer work);

  // A job that has finished, as have all that it ran after and all untrusted ones beside it.
  std::optional<Landed> next_finished();

  // Of the jobs that the device has not finished, the one that was submitted first; or null.
  const Work* oldest_running() const;

  // Whether the loss of this worker is to draw on the restart budget. It is not if one of these
  // jobs has drawn before. Otherwise they all have from now on.
  bool draw_on_budget();

  // A job that has been running for longer than its limit.
  const Work* overdue(Clock::time_point now);

  // The last job that the worker began, as far as can be told.
  Ticket issued() const;

  // All its jobs, in the order in which they were sent.
  std::vector<WorkPointer> abandon();

 private:
  std::optional<Landed> next_released();
  WorkPointer remove_first(std::size_t lane);

  std::shared_ptr<const Channel> channel_;
  Bases bases_;
  Ordering& ordering_;
  Ticket& latest_;
  Overlaps overlaps_;
  std::vector<std::deque<WorkPointer>> lanes_;
  std::vector<Slot> free_slots_;
  std::vector<Work*> limited_;
  std::uint64_t ring_head_ = 0;
  std::uint64_t ring_tail_ = 0;  // A finished job proves that all before it has been read.
  bool reserved_ = false;
};

}  // namespace outlive::detail
