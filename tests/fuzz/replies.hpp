#pragma once

// An input plays a worker. It says what it likes on the socket, and writes what it likes into the
// results, while the caller's side feeds it, sends it jobs and listens.

#include <sys/socket.h>

#include "command/managed.hpp"
#include "device/scheduler.hpp"
#include "device/worker_link.hpp"
#include "fuzz/harness.hpp"
#include "support/fake_device.hpp"

namespace outlive::detail {

using fuzz::require;

class Play {
 public:
  Play(std::string_view input, std::pair<Socket, Socket> ends)
      : input_(input),
        worker_(std::move(ends.second)),
        link_({.lanes = {StreamPolicy::pooled, 2}, .slots = slots}, std::move(ends.first)) {}

  void run() {
    constexpr std::array moves{&Play::reply,  &Play::babble, &Play::mark, &Play::scribble,
                               &Play::listen, &Play::feed,   &Play::send, &Play::collect};
    while (!input_.empty() && !lost_) (this->*moves[take<std::uint8_t>() % moves.size()])();
    scheduler_.end({ErrorKind::closed, "the input has ended"});
    settle();
    require(ended_ == sent_, "each job ends once");
  }

 private:
  static constexpr std::size_t slots = 4;

  void take_into(std::span<std::byte> bytes) {
    input_.remove_prefix(input_.copy(reinterpret_cast<char*>(bytes.data()), bytes.size()));
  }

  template <class T>
  T take() {
    T value{};
    take_into(std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  // The worker's moves.

  void reply() {
    std::array<std::byte, sizeof(Reply)> bytes{};
    take_into(std::span(bytes).first(take<std::uint16_t>() % (bytes.size() + 1)));
    worker_.send(bytes, Blocking::no);
  }

  void babble() {
    const std::string bytes(take<std::uint8_t>() * std::size_t{4}, take<char>());
    ::send(worker_.file().get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  }

  // Random bytes would never make a mark that counts.
  void mark() {
    Progress& progress = link_.channel()->progress();
    const std::size_t index = take<std::uint8_t>() % slots;
    JobStatus& status = link_.channel()->status(static_cast<Slot>(index));
    const std::array marks{&progress.marked[index], &progress.observed[index],
                           &progress.issued,        &status.started,
                           &status.failed,          &status.found};
    Mark& chosen = *marks[take<std::uint8_t>() % marks.size()];
    chosen.store(take<std::uint8_t>());
  }

  void scribble() {
    const auto used =
        link_.channel()->results().first(sizeof(Progress) + slots * sizeof(JobStatus));
    const auto rest = used.subspan(take<std::uint16_t>() % used.size());
    take_into(rest.first(std::min<std::size_t>(take<std::uint8_t>(), rest.size())));
  }

  // The caller's moves.

  void listen() {
    if (const auto loss = link_.listen()) return lose(*loss);
    require(link_.free_memory() >= 0 && link_.free_memory() <= std::int64_t{1} << 62,
            "free memory is a size");
    link_.warm(inventory_);
    if (!link_.greeted()) return;
    // Jobs need not wait for the input to acknowledge their memory.
    Readiness readiness = link_.readiness();
    require(readiness.version <= inventory_.latest(), "a worker has only what it was sent");
    readiness.version = UINT64_MAX;
    if (std::exchange(attached_, true)) return scheduler_.update(readiness);
    scheduler_.attach(link_.channel(), link_.bases(), readiness);
  }

  void feed() {
    const auto choice = take<std::uint8_t>();
    inventory_.add({{.kind = choice % 2 == 0 ? Request::Kind::rehearse : Request::Kind::measure}});
    link_.feed(inventory_, /*spare=*/choice >= 2);
  }

  void send() {
    const auto choice = take<std::uint8_t>();
    auto work = std::make_unique<Work>();
    const View x = x_.slice(0, choice % 2, 2);
    (choice & 2) != 0 ? record(work->program, Fill{x}) : record(work->program, Copy{x_, y_});
    if ((choice & 4) != 0) work->options.priority = Priority::high;
    if ((choice & 8) != 0) work->options.run_limit = std::chrono::nanoseconds(0);
    if ((choice & 16) != 0) work->elapsed = std::make_shared<std::chrono::nanoseconds>();
    work->options.exclusive = (choice & 32) != 0;
    work->done = std::make_shared<State<void>>(device_);
    if (scheduler_.admit(work)) ++sent_;
  }

  void collect() {
    lookout_.sees_news();
    scheduler_.collect();
    scheduler_.tally();
    if (const auto loss = scheduler_.keep_time(Clock::now())) lose(*loss);
    Inspect::from_bytes(take<Inspect::Bytes>());
    settle();
  }

  void lose(const Loss& loss) {
    scheduler_.detach(loss);
    lost_ = true;
  }

  void settle() {
    Outcomes outcomes;
    scheduler_.take_outcomes(outcomes);
    for (const WorkPointer& work : outcomes.ended) {
      ++ended_;
      require(!work->failure || work->failure->error.kind() < ErrorKind::exception,
              "an error has a kind");
      require(!work->elapsed || work->elapsed->count() >= 0, "a job ends after it starts");
    }
  }

  std::string_view input_;
  std::shared_ptr<FakeDevice> device_ = std::make_shared<FakeDevice>();
  View x_ = device_->floats({2});
  View y_ = device_->floats({2});
  Doorbell doorbell_;
  Inventory inventory_{doorbell_};
  Socket worker_;
  WorkerLink link_;
  Scheduler scheduler_{link_.channel()->boot().lanes, 2 * slots, doorbell_};
  Scheduler::Lookout lookout_{scheduler_};
  bool attached_ = false;
  bool lost_ = false;
  int sent_ = 0;
  int ended_ = 0;
};

inline void fuzz_replies(std::string_view input) { Play(input, Socket::pair()).run(); }

}  // namespace outlive::detail
