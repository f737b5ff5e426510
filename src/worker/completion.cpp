#include "worker/completion.hpp"

#include <utility>

#include "os/peer_order.hpp"

namespace outlive::detail {
namespace {

using namespace std::chrono_literals;

// On an H100 a launch costs the host 3.3 us, an event 0.2 us more and a mark 1.0 us more. So a
// job gets an event, and a batch one mark.
constexpr int max_batch_size = 64;

// A query can hold up the next launch, and a short job's mark arrives sooner than this.
constexpr Clock::duration query_interval = 20us;

}  // namespace

Completion::Completion(Engine& engine, const Channel& channel,
                       std::span<const std::unique_ptr<Stream>> streams)
    : engine_(engine),
      progress_(channel.progress()),
      policy_(channel.boot().completion),
      streams_(streams),
      lanes_(streams.size()),
      owed_events_(channel.boot().slots) {
  if (policy_ != CompletionPolicy::blocking) return;
  for (Lane& lane : lanes_) {
    lane.waiter = std::make_unique<Actor>("outlive-waiter", channel.boot().slots);
  }
}

void Completion::wait(std::size_t lane, Slot slot) {
  pay(slot);
  streams_[lane]->wait(slot);
}

void Completion::issued(std::size_t lane, const JobHeader& job, Sequel sequel,
                        Ticket launched_through) {
  latest_ = std::max(latest_, job.ticket);
  Stream& stream = *streams_[lane];
  const bool by_marks = policy_ == CompletionPolicy::marks;
  if (by_marks) lanes_[lane].unmarked = job.ticket;
  // A late mark could pass for a passed run limit. The mark goes first, as a caller may be waiting.
  const bool ends_batch = sequel == Sequel::none || ++batch_size_ >= max_batch_size || job.limited;
  if (ends_batch) end_batch();

  // In a run of like jobs that nobody watches, the last event of a batch will do for all.
  const bool put_off = by_marks && sequel == Sequel::alike && !job.watched && !ends_batch;
  owed_events_[job.slot] = put_off ? &stream : nullptr;
  if (put_off) return;
  stream.record(job.slot);
  lanes_[lane].pending.push_back({job.ticket, std::max(job.ticket, launched_through), job.slot});

  Mark& observed = progress_.observed[lane];
  switch (policy_) {
    case CompletionPolicy::marks: break;
    case CompletionPolicy::events:
      if (ends_batch) poll({});  // A dispatcher that is never idle must still report progress.
      break;
    case CompletionPolicy::host_function: stream.mark_from_host(observed, job.ticket); break;
    case CompletionPolicy::blocking:
      lanes_[lane].waiter->post([&engine = engine_, &observed, job] {
        try {
          engine.enter_thread();
          engine.wait_for(job.slot);
          before_telling_peer();
          observed.store(job.ticket);
        } catch (const Error&) {
          return;  // The dispatcher's own poll reports it.
        }
      });
      break;
  }
}

void Completion::flush() {
  end_batch();
  for (std::size_t slot = 0; slot < owed_events_.size(); ++slot) pay(static_cast<Slot>(slot));
}

void Completion::pay(Slot slot) {
  if (Stream* owing = std::exchange(owed_events_[slot], nullptr)) owing->record(slot);
}

void Completion::end_batch() {
  batch_size_ = 0;
  next_query_ = query_interval;
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    if (const Ticket ticket = std::exchange(lanes_[lane].unmarked, 0); ticket != 0) {
      streams_[lane]->mark(progress_.marked[lane], ticket);
    }
    drop_reported(lane);
  }
}

// The caller reuses a slot once it has seen the job done, so such a slot must not be queried.
void Completion::drop_reported(std::size_t lane) {
  auto& pending = lanes_[lane].pending;
  if (pending.empty()) return;
  const Ticket done = progress_.done(lane, latest_);
  while (!pending.empty() && pending.front().ticket <= done) pending.pop_front();
}

void Completion::drop_finished(std::size_t lane) {
  // With marks too: a short job need not wait for a long one in its batch.
  const bool report = policy_ == CompletionPolicy::events || policy_ == CompletionPolicy::marks;
  auto& pending = lanes_[lane].pending;
  for (; !pending.empty() && engine_.finished(pending.front().slot); pending.pop_front()) {
    before_telling_peer();
    if (report) progress_.observed[lane].store(pending.front().ticket);
  }
}

bool Completion::poll(Clock::duration idle) {
  const bool query = policy_ == CompletionPolicy::events || idle >= next_query_;
  if (query) next_query_ = idle + query_interval;
  bool busy = false;
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    drop_reported(lane);
    if (query) drop_finished(lane);
    busy = busy || !lanes_[lane].pending.empty();
  }
  return busy;
}

LaneTickets Completion::unfinished() {
  LaneTickets first{};
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    drop_reported(lane);
    drop_finished(lane);
    if (!lanes_[lane].pending.empty()) first[lane] = lanes_[lane].pending.front().covers;
  }
  return first;
}

}  // namespace outlive::detail
