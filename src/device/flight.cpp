#include "device/flight.hpp"

#include <algorithm>
#include <cstring>

#include "os/peer_order.hpp"

namespace outlive::detail {

Flight::Flight(std::shared_ptr<const Channel> channel, Bases bases, Ordering& ordering,
               Ticket& latest)
    : channel_(std::move(channel)),
      bases_(bases),
      ordering_(ordering),
      latest_(latest),
      overlaps_(*channel_),
      lanes_(channel_->boot().lanes.count()) {
  for (std::size_t slot = channel_->boot().slots; slot-- > 0;) {
    free_slots_.push_back(static_cast<Slot>(slot));
  }
}

bool Flight::has_room(const Work& work) const {
  JobHeader largest{};
  largest.command_bytes = static_cast<std::uint32_t>(work.program.bytes().size());
  largest.wait_count = max_lanes;
  return !free_slots_.empty() &&
         ring_head_ - ring_tail_ + largest.record_size() <= Channel::ring_size;
}

void Flight::send(WorkPointer work) {
  const Program& program = work->program;
  work->route = ordering_.place(program, work->options.priority, ++latest_, free_slots_.back());
  free_slots_.pop_back();
  const Route& route = work->route;
  if (!program.trusted()) overlaps_.add(route, ordering_.follows(route));
  const JobHeader header{
      .ticket = route.use.ticket,
      .slab_to_fill = program.filling() != nullptr ? program.filling()->version : 0,
      .command_bytes = static_cast<std::uint32_t>(program.bytes().size()),
      .slot = route.use.slot,
      .lane = route.first_lane,
      .wait_count = static_cast<std::uint8_t>(route.waits.size()),
      .limited = work->options.run_limit.has_value(),
      .timed = work->timed(),
      .watched = work->watched(),
      .remote = program.has_remote_call()};
  std::byte* out = channel_->at(ring_head_);
  std::memcpy(out, &header, sizeof header);
  out = std::ranges::copy(std::as_bytes(std::span(route.waits)), out + sizeof header).out;
  program.emit(out, bases_);
  ring_head_ += header.record_size();
  before_telling_peer();
  channel_->publish(ring_head_);

  reserved_ = work->runs_alone();
  ++work->attempts;
  work->ring_end = ring_head_;
  work->started.reset();
  if (header.limited) limited_.push_back(work.get());
  lanes_[route.use.lane].push_back(std::move(work));
}

std::optional<Flight::Landed> Flight::next_finished() {
  if (auto landed = next_released()) return landed;
  overlaps_.update(latest_);
  return next_released();
}

std::optional<Flight::Landed> Flight::next_released() {
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    if (lanes_[lane].empty()) continue;
    const Route& route = lanes_[lane].front()->route;
    if (overlaps_.released(lane) < route.use.ticket ||
        !std::ranges::all_of(route.after, [&](const Use& use) { return ordering_.retired(use); })) {
      continue;
    }
    after_hearing_peer();
    const JobStatus& status = channel_->status(route.use.slot);
    if (Work& work = *lanes_[lane].front(); work.timed()) {
      work.stamps = {status.start_stamp, status.end_stamp};
      // A stray store may have hit either.
      const auto took = static_cast<std::int64_t>((*work.stamps)[1] - (*work.stamps)[0]);
      if (work.elapsed) *work.elapsed = std::chrono::nanoseconds(std::max<std::int64_t>(took, 0));
    }
    auto refusal = status.failure_of(route.use.ticket, latest_);
    return Landed{remove_first(lane), std::move(refusal)};
  }
  return std::nullopt;
}

WorkPointer Flight::remove_first(std::size_t lane) {
  WorkPointer work = std::move(lanes_[lane].front());
  lanes_[lane].pop_front();
  ordering_.retire(work->program, work->route);
  free_slots_.push_back(work->route.use.slot);
  ring_tail_ = std::max(ring_tail_, work->ring_end);
  if (work->options.run_limit) std::erase(limited_, work.get());
  return work;
}

const Work* Flight::oldest_running() const {
  const Work* oldest = nullptr;
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    const auto first =
        std::ranges::upper_bound(lanes_[lane], overlaps_.finished(lane), {},
                                 [](const WorkPointer& work) { return work->route.use.ticket; });
    if (first != lanes_[lane].end() &&
        (oldest == nullptr || (*first)->submitted < oldest->submitted))
      oldest = first->get();
  }
  return oldest;
}

bool Flight::draw_on_budget() {
  const auto has_drawn = [](const auto& jobs) {
    return std::ranges::any_of(jobs, &Work::drew_on_budget);
  };
  if (std::ranges::any_of(lanes_, has_drawn)) return false;
  for (const auto& jobs : lanes_) {
    for (const WorkPointer& work : jobs) work->drew_on_budget = true;
  }
  return true;
}

const Work* Flight::overdue(Clock::time_point now) {
  for (Work* work : limited_) {
    const Use& use = work->route.use;
    if (!work->started && channel_->status(use.slot).started.load(latest_) == use.ticket) {
      work->started = now;
    }
    if (work->started && now - *work->started >= work->options.run_limit &&
        channel_->progress().done(use.lane, latest_) < use.ticket) {
      return work;
    }
  }
  return nullptr;
}

Ticket Flight::issued() const {
  const Mark& mark = channel_->progress().issued;
  const Ticket ticket = mark.load(latest_);
  return ticket == 0 && mark.raw() != 0 ? latest_ : ticket;
}

std::vector<WorkPointer> Flight::abandon() {
  std::vector<WorkPointer> jobs;
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    while (!lanes_[lane].empty()) {
      Work& work = *jobs.emplace_back(remove_first(lane));
      work.had_finished = work.route.use.ticket <= overlaps_.finished(lane);
    }
  }
  std::ranges::sort(jobs, {}, [](const WorkPointer& work) { return work->route.use.ticket; });
  return jobs;
}

}  // namespace outlive::detail
