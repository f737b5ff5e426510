#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "device/monitor.hpp"
#include "device/scheduler.hpp"
#include "device/worker_pool.hpp"

namespace outlive::detail {

// The thread that watches a device's workers and its clocks. It makes no CUDA call and, but for the
// decider, runs no code of the user's, so nothing can make it miss a deadline.
class Supervisor {
 public:
  struct Parts {
    const DeviceOptions& options;
    const Doorbell& doorbell;
    Inventory& inventory;
    Scheduler& scheduler;
    Monitor& monitor;
    std::function<bool()>
        settle;  // Carries out the scheduler's outcomes; false if there were none.
    std::function<void()> release_unused;                // Gives up the device's cached slabs.
    std::function<std::int64_t()> memory_outside_slabs;  // All of the device's, used or free.
    std::shared_ptr<ForkServer> fork_server;
  };

  Supervisor(const Boot& boot, Parts parts);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor() { stop(); }

  // Returns when the first worker serves, or throws.
  void start();

  // Fails unfinished work with `closed`, and ends the workers. One caller at a time.
  void stop();

  // Any thread may call the rest.

  // Someone is waiting for a job without polling, so watch closely for a while.
  void attend();

  // A worker refused a command.
  void report(const Error& refusal);

  // Kills the worker of this generation, if it still serves.
  void evict(std::uint64_t generation, const Error& cause);

  // See `Device::restart`.
  void restart();

  // With the oldest job, and whether that stalls the device, as of now.
  Health health() const;

  // As last measured. Asks for a new measurement if that one is old.
  std::int64_t free_memory();

  // Waits, for a bounded time, until memory removed from the inventory by `version` is free.
  void await_release(std::uint64_t version) const;

 private:
  struct Restart {
    std::uint64_t generation;
    Ticket overdue;
  };

  void run();
  void step();
  void follow(WorkerLink& worker);
  void hear_reports();
  void lose_worker(Loss loss, std::optional<Directive> decided = {});
  void promote();
  void carry_out(const Restart& restart);
  std::optional<Error> follow_cool_down();
  void watch_for_stall(Clock::time_point now);
  void add_oldest_job(Health& health, const Scheduler::Oldest& oldest) const;
  void announce_end(const Error& error);
  void finish(const Error& error);
  Directive decide(const Error& error) const;
  static std::optional<Error> ending(Directive directive, const Error& cause);
  void publish();
  void rest();

  Parts parts_;
  Clock::duration spin_;
  bool workers_allocate_;  // A `Handler` takes memory of its own, as PyTorch does for activations.
  WorkerPool workers_;
  Health health_;
  std::vector<pollfd> watched_;
  Clock::time_point last_activity_ = Clock::now();
  Clock::time_point spin_until_{};
  Clock::time_point last_measured_{};
  Clock::time_point last_stall_check_{};
  Clock::time_point last_served_{};
  std::optional<std::promise<void>> started_{std::in_place};
  std::uint64_t awaited_version_ = 0;
  bool finished_ = false;

  // Held while a cool-down begins or ends, so that whoever is refused then sees why in `health`.
  mutable std::recursive_mutex cooling_;

  std::mutex mutex_;
  std::vector<Error> refusals_;
  std::map<std::uint64_t, Error> evictions_;
  std::vector<Restart> restarts_;
  std::uint64_t restarts_asked_ = 0;
  std::atomic<std::uint64_t> restarts_done_{0};
  std::atomic<bool> stopping_{false};
  std::atomic<bool> attention_{false};
  std::atomic<bool> spinning_{false};
  std::atomic<bool> measure_{false};
  std::atomic<std::int64_t> free_memory_{0};
  std::atomic<std::uint64_t> settled_{0};
  std::thread thread_;
};

// The error of all work after a close.
Error closed_error();

}  // namespace outlive::detail
