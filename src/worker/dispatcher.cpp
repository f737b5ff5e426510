#include "worker/dispatcher.hpp"

#include "os/peer_order.hpp"
#include "os/waiting.hpp"

namespace outlive::detail {
namespace {

using namespace std::chrono_literals;

// With nothing in flight: long enough for a caller to look at a result and submit again.
constexpr Clock::duration max_idle_spin = 250us;

// The same for a remote call, whose result and successor Python has to take apart and put together.
constexpr Clock::duration max_idle_spin_after_remote_call = 2ms;

// A stray store can cost a wake-up, so no sleep is endless.
constexpr Clock::duration max_sleep = 500ms;

// After any client's fault, MPS takes no new ones until all the old ones have gone. So an idle
// worker has to notice soon.
constexpr Clock::duration max_sleep_under_mps = 50ms;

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
    : engine_(engine),
      channel_(channel),
      streams_(make_streams(engine, channel.boot().lanes)),
      completion_(engine, channel, streams_),
      issuer_(engine, channel, libraries, slabs, streams_, completion_),
      forms_convoys_(engine.captures() && channel.boot().auto_graphs &&
                     channel.boot().lanes.policy != StreamPolicy::per_actor) {}

void Dispatcher::run() {
  while (!stopping_) {
    if (issuer_.can_resume()) issuer_.resume();
    if (has_task()) {
      completion_.flush();
      std::packaged_task<void()>(std::move(*task_.exchange(nullptr)))();
    }
    has_work() ? issue_work() : await_work();
  }
}

// The caller keeps writing the head, so each look at it is a cache miss.
bool Dispatcher::has_job_at(std::uint64_t position) {
  if (position == head_) {
    head_ = channel_.head();
    after_hearing_peer();
  }
  return position != head_;
}

Issue Dispatcher::job_at(std::uint64_t position) const {
  Reader record({channel_.at(position), Channel::ring_size});
  const auto job = record.read<JobHeader>();
  const auto* waits =
      reinterpret_cast<const Slot*>(record.take(job.wait_count * sizeof(Slot)).data());
  return {job, {waits, job.wait_count}, record.take(job.command_bytes)};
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

void Dispatcher::between_jobs(const std::function<void()>& task) {
  std::packaged_task<void()> packaged(task);
  std::future<void> done = packaged.get_future();
  task_ = &packaged;
  // A wake-up is lost if it comes just before the sleep.
  for (channel_.wake(); has_task(); channel_.wake()) done.wait_for(1ms);
  done.get();
}

// Returns the position after the jobs that it has taken. It never waits for more, so convoys form
// only where the caller is far ahead.
std::uint64_t Dispatcher::gather_convoy() {
  convoy_.clear();
  std::uint64_t end = position_;
  while (!convoy_.is_whole() && has_job_at(end)) {
    const Issue job = job_at(end);
    if (!convoy_.add(job.header, job.commands)) break;
    end += job.header.record_size();
  }
  return end;
}

void Dispatcher::issue_work() {
  if (!forms_convoys_ || position_ < singly_until_ || issuer_.holds_jobs()) return issue_next();
  singly_until_ = gather_convoy();
  if (!convoy_.is_whole()) return issue_next();

  const JobHeader& last = convoy_.jobs().back();
  channel_.progress().issued.store(last.ticket);
  switch (issuer_.offer(convoy_)) {
    case Issuer::Reception::passed: return issue_next();
    case Issuer::Reception::due: return issue_next(&convoy_);
    case Issuer::Reception::launched: break;
  }
  position_ = singly_until_;
  // Before any job is marked, since the caller may then write over the ring.
  const Sequel sequel = sequel_of(last, job_at(position_ - last.record_size()).commands);
  for (const JobHeader& job : convoy_.jobs())
    completion_.issued(job.lane, job, &job == &last ? sequel : Sequel::alike, last.ticket);
}

void Dispatcher::issue_next(const Convoy* to_capture) {
  Issue issue = job_at(position_);
  issue.to_capture = to_capture;
  const JobHeader& job = issue.header;
  const auto commands = issue.commands;
  position_ += job.record_size();
  was_remote_ = job.remote;
  // Another core wrote the next job, and this one's calls take long enough to fetch it.
  if (position_ != head_) {
    for (const int line : {0, 64}) __builtin_prefetch(channel_.at(position_) + line);
  }
  channel_.progress().issued.store(job.ticket);
  if (issuer_.issue(issue)) completion_.issued(issue.lane, job, sequel_of(job, commands));
}

void Dispatcher::answer_probe() {
  const std::uint64_t probe = channel_.last_probe();
  if (probe == answered_) return;
  LaneTickets unfinished = completion_.unfinished();
  issuer_.add_held(unfinished);
  Progress& progress = channel_.progress();
  for (std::size_t lane = 0; lane < streams_.size(); ++lane)
    progress.unfinished[lane].store(unfinished[lane]);
  progress.answered.store(answered_ = probe);
}

void Dispatcher::await_work() {
  const Clock::duration spin = channel_.boot().spin;
  const bool under_mps = channel_.boot().tenancy == Tenancy::mps;
  const Clock::duration idle_sleep = under_mps ? max_sleep_under_mps : max_sleep;
  const Clock::duration idle_spin = was_remote_ ? max_idle_spin_after_remote_call : max_idle_spin;
  const auto start = Clock::now();
  auto last_busy = start;
  for (auto now = start; !has_work() && !issuer_.can_resume() && !has_task() && !stopping_;
       now = Clock::now()) {
    const bool busy = completion_.poll(now - start) || issuer_.holds_jobs();
    if (busy) {
      last_busy = now;
      answer_probe();
    }
    if (busy ? now - start < spin : now - last_busy < std::min(spin, idle_spin)) {
      spin_once(now - start);
    } else if (busy || !engine_.tidy()) {
      if (under_mps) engine_.check_alive();
      channel_.sleep(position_, busy ? nap_after(now - start) : idle_sleep);
    }
  }
  // A fault from before a job's start must not make a suspect of that job.
  if (under_mps) engine_.check_alive();
}

}  // namespace outlive::detail
