#pragma once

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <stdexcept>
#include <thread>

#include "support/backends.hpp"
#include "support/dice.hpp"
#include "support/system.hpp"

namespace outlive::test::soak {

// Once something hangs, the rest of a soak would only wait in vain.
inline void await(const char* what, const std::function<bool()>& condition) {
  if (!eventually(condition)) throw std::runtime_error(std::string("waited in vain for ") + what);
}

enum class Moment : std::uint8_t { any, start_up, sealing, snapshot, recording, failover, fault };
inline constexpr int moment_count = 7;

// Ends a device's workers, at each kind of moment in turn. One thread strikes; any may be
// `passing`.
class Saboteur {
 public:
  // `strangers` are the children of this process that are not the device's.
  Saboteur(const Device& device, std::vector<int> strangers, std::uint64_t seed)
      : device_(device), strangers_(std::move(strangers)), dice_(seed) {}

  int kills() const { return kills_; }
  int faults() const { return faults_; }

  std::vector<int> workers() const {
    std::vector<int> children = children_of(::getpid());
    std::erase_if(children, [&](int child) { return std::ranges::count(strangers_, child) > 0; });
    return children;
  }

  void strike() {
    switch (const auto moment = static_cast<Moment>(strikes_++ % moment_count)) {
      case Moment::any: return kill_serving();
      case Moment::start_up: return kill_starting();
      case Moment::sealing:
      case Moment::snapshot:
      case Moment::recording: return ambush(moment);
      case Moment::failover: return kill_successor();
      case Moment::fault: return await_blame(store_through_null(), {ErrorKind::fault});
    }
  }

  // A client has begun something at which the saboteur may be aiming.
  template <class T>
  void passing(Moment moment, const Future<T>& work, std::chrono::microseconds pause) {
    if (aim_ != moment || work.wait_for(pause)) return;
    if (const int victim = victim_.exchange(0)) kill(victim);
  }

 private:
  void kill(int worker) {
    // Counted first, since the soak goes on as soon as the worker has gone.
    if (!is_running(worker)) return;
    ++kills_;
    ::kill(worker, SIGKILL);
  }

  int serving() const {
    int worker = 0;
    await("a worker", [&] { return (worker = device_.health().worker_pid) > 0; });
    return worker;
  }

  void await_loss(int worker) const {
    await("a loss to be noticed", [&] { return device_.health().worker_pid != worker; });
  }

  void pause(int most_microseconds) {
    std::this_thread::sleep_for(std::chrono::microseconds(dice_.below(most_microseconds)));
  }

  void kill_serving() {
    const int worker = serving();
    kill(worker);
    await_loss(worker);
  }

  // The worker that replaces a lost one, while it loads the program, the slabs or a library.
  void kill_starting() {
    const std::vector<int> before = workers();
    kill_serving();
    int newcomer = 0;
    await("a new worker", [&] {
      for (const int worker : workers()) {
        if (std::ranges::count(before, worker) == 0) newcomer = worker;
      }
      return newcomer != 0;
    });
    pause(dice_.among({1, 2'000, 20'000}));
    kill(newcomer);
    await("a killed worker to be reaped",
          [&] { return std::ranges::count(workers(), newcomer) == 0; });
  }

  void ambush(Moment moment) {
    const int worker = serving();
    victim_ = worker;
    aim_ = moment;
    await_loss(worker);
    aim_ = Moment::any;
  }

  // The spare that takes over, while it runs jobs again or while blame is being settled.
  void kill_successor() {
    const int first = serving();
    const Future<void> crash = dice_.one_in(2) ? store_through_null() : Future<void>();
    if (!crash.valid()) kill(first);
    await_loss(first);
    pause(dice_.among({1, 500}));
    kill_serving();
    if (crash.valid()) await_blame(crash, {ErrorKind::fault, ErrorKind::device_lost});
  }

  Future<void> store_through_null() {
    ++faults_;
    // First it writes over the clients' small buffers.
    return device_.submit(
        scribble(device_, device_.alloc<float>(1), dice_.among({0, 2'000}) * 1us));
  }

  static void await_blame(const Future<void>& crash, std::initializer_list<ErrorKind> kinds) {
    await("a null store to fail", [&] { return crash.ready(); });
    const Error error = crash.result().error();
    EXPECT_EQ(std::ranges::count(kinds, error.kind()), 1) << error.what();
  }

  const Device& device_;
  std::vector<int> strangers_;
  Dice dice_;
  jit::Kernel loaded_ = kernel(device_, "scribble");
  int strikes_ = 0;
  int faults_ = 0;
  std::atomic<int> kills_ = 0;
  std::atomic<Moment> aim_ = Moment::any;
  std::atomic<int> victim_ = 0;
};

}  // namespace outlive::test::soak
