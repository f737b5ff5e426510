#include "device/overlaps.hpp"

#include <algorithm>

namespace outlive::detail {

Overlaps::Overlaps(const Channel& channel)
    : channel_(channel),
      lanes_(channel.boot().lanes.count()),
      untrusted_(lanes_),
      ended_before_(channel.boot().slots * lanes_) {}

std::span<Ticket> Overlaps::ended_before(const Use& untrusted) {
  return std::span(ended_before_).subspan(untrusted.slot * lanes_, lanes_);
}

void Overlaps::add(const Route& route, const LaneTickets& follows) {
  untrusted_[route.first_lane].push_back(route.use);
  const std::span<Ticket> ended = ended_before(route.use);
  for (std::size_t lane = 0; lane < lanes_; ++lane)
    ended[lane] = std::max(follows[lane], finished_[lane]);
}

void Overlaps::update(Ticket latest) {
  const Progress& progress = channel_.progress();
  for (std::size_t lane = 0; lane < lanes_; ++lane)
    released_[lane] = finished_[lane] = std::max(finished_[lane], progress.done(lane, latest));
  if (awaits_answer_ && progress.answered.load(probes_) == probes_) hear_answer(latest);

  for (std::deque<Use>& jobs : untrusted_) {
    while (!jobs.empty() && jobs.front().ticket <= finished_[jobs.front().lane]) jobs.pop_front();
    if (jobs.empty()) continue;
    const std::span<Ticket> ended = ended_before(jobs.front());
    for (std::size_t lane = 0; lane < lanes_; ++lane)
      released_[lane] = std::min(released_[lane], ended[lane]);
  }

  for (std::size_t lane = 0; lane < lanes_ && !awaits_answer_; ++lane) {
    if (finished_[lane] <= std::max(released_[lane], finished_at_probe_[lane])) continue;
    finished_at_probe_ = finished_;
    awaits_answer_ = true;
    channel_.probe(++probes_);
  }
}

// A job that is ordered after one that was unfinished had not started, so all that had finished by
// then ended before it.
void Overlaps::hear_answer(Ticket latest) {
  awaits_answer_ = false;
  LaneTickets unfinished{};
  for (std::size_t lane = 0; lane < lanes_; ++lane)
    unfinished[lane] = channel_.progress().unfinished[lane].load(latest);
  for (const std::deque<Use>& jobs : untrusted_) {
    for (const Use& job : jobs) {
      const std::span<Ticket> ended = ended_before(job);
      bool waited = false;
      for (std::size_t lane = 0; lane < lanes_; ++lane)
        waited = waited || (unfinished[lane] != 0 && unfinished[lane] <= ended[lane]);
      for (std::size_t lane = 0; waited && lane < lanes_; ++lane)
        ended[lane] = std::max(ended[lane], finished_at_probe_[lane]);
    }
  }
}

}  // namespace outlive::detail
