#include "worker/dispatcher.hpp"

#include "os/peer_order.hpp"
#include "os/waiting.hpp"

namespace outlive::detail {
namespace {

using namespace std::chrono_literals;

// With nothing in flight: long enough for a caller to look at a result and submit again.
constexpr Clock::duration max_idle_spin = 250us;

// A stray store can cost a wake-up, so no sleep is endless.
constexpr Clock::duration max_sleep = 500ms;

std::vector<std::unique_ptr<Stream>> make_streams(Engine& engine, const Lanes& lanes) {
  std::vector<std::unique_ptr<Stream>> streams;
  streams.reserve(lanes.count());
  for (std::size_t lane = 0; lane < lanes.count(); ++lane) {
    streams.push_back(engine.make_stream(lanes.priority(lane)));
  }
  return streams;
}

}  // namespace

Dispatcher::Dispatcher(Engine& engine, const Channel& channel, Libraries& libraries, Slabs& slabs)
    : channel_(channel),
      streams_(make_streams(engine, channel.boot().lanes)),
      completion_(engine, channel, streams_),
      issuer_(engine, channel, libraries, slabs, streams_, completion_) {}

void Dispatcher::run() {
  while (!stopping_) {
    if (issuer_.can_resume()) issuer_.resume();
    has_work() ? issue_next() : await_work();
  }
}

// The caller keeps writing the head, so each look at it is a cache miss.
bool Dispatcher::has_work() {
  if (position_ == head_) {
    head_ = channel_.head();
    after_hearing_peer();
  }
  return position_ != head_;
}

Sequel Dispatcher::sequel_of(const JobHeader& job, std::span<const std::byte> commands) {
  if (!has_work()) return Sequel::none;
  Reader record({channel_.at(position_), Channel::ring_size});
  const auto next = record.read<JobHeader>();
  // The first command's header, and for a launch its kernel and its grid.
  const std::size_t opening = std::min<std::size_t>(commands.size(), 28);
  const bool alike = next.lane == job.lane && next.wait_count == 0 &&
                     next.command_bytes == job.command_bytes &&
                     channel_.boot().lanes.policy != StreamPolicy::per_actor &&
                     std::memcmp(record.take(opening).data(), commands.data(), opening) == 0;
  return alike ? Sequel::alike : Sequel::different;
}

void Dispatcher::stop() {
  stopping_ = true;
  channel_.wake();
}

void Dispatcher::issue_next() {
  Reader record({channel_.at(position_), Channel::ring_size});
  const auto job = record.read<JobHeader>();
  position_ += job.record_size();
  // Another core wrote the next job, and this one's calls take long enough to fetch it.
  if (position_ != head_) {
    for (const int line : {0, 64}) __builtin_prefetch(channel_.at(position_) + line);
  }
  channel_.progress().issued.store(job.ticket);

  const auto* waits =
      reinterpret_cast<const Slot*>(record.take(job.wait_count * sizeof(Slot)).data());
  const auto commands = record.take(job.command_bytes);
  Issue issue{job, {waits, job.wait_count}, commands};
  if (issuer_.issue(issue)) completion_.issued(issue.lane, job, sequel_of(job, commands));
}

void Dispatcher::await_work() {
  const Clock::duration spin = channel_.boot().spin;
  const auto start = Clock::now();
  auto last_busy = start;
  for (auto now = start; !has_work() && !issuer_.can_resume() && !stopping_; now = Clock::now()) {
    const bool busy = completion_.poll(now - start) || issuer_.holds_jobs();
    if (busy) last_busy = now;
    if (busy ? now - start < spin : now - last_busy < std::min(spin, max_idle_spin)) {
      spin_once(now - start);
    } else {
      channel_.sleep(position_, busy ? nap_after(now - start) : max_sleep);
    }
  }
}

}  // namespace outlive::detail
