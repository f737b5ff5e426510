#pragma once

#include <deque>
#include <span>
#include <vector>

#include "device/ordering.hpp"

namespace outlive::detail {

// Keeps a finished job from succeeding while untrusted code that ran at the same time is still
// running. That code may have stored into the job's memory, and may yet fault.
//
// For each untrusted job this keeps the last job of each lane that is known to have ended before it
// starts. Three things tell that: it is ordered after that job; it was sent after that job was seen
// to end; or it is ordered after a job that a probe has since found unfinished. Under the
// scheduler's lock.
class Overlaps {
 public:
  explicit Overlaps(const Channel& channel);

  // Notes an untrusted job as it is sent. It is ordered after `follows`.
  void add(const Route& route, const LaneTickets& follows);

  // Reads the worker's progress, and probes it if that could release a job sooner.
  void update(Ticket latest);

  // As of the last update, the last job of a lane that has finished, and the last that may succeed.
  Ticket finished(std::size_t lane) const { return finished_[lane]; }
  Ticket released(std::size_t lane) const { return released_[lane]; }

 private:
  std::span<Ticket> ended_before(const Use& untrusted);
  void hear_answer(Ticket latest);

  const Channel& channel_;
  std::size_t lanes_;

  // The unfinished untrusted jobs, by the lane on which they start. More has ended before each than
  // before the one ahead of it, so the first of a lane decides.
  std::vector<std::deque<Use>> untrusted_;
  std::vector<Ticket> ended_before_;  // For each slot and lane.

  LaneTickets finished_{};
  LaneTickets released_{};
  LaneTickets finished_at_probe_{};
  std::uint64_t probes_ = 0;
  bool awaits_answer_ = false;
};

}  // namespace outlive::detail
