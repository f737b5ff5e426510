#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <outlive/options.hpp>

#include "actor/supervision.hpp"
#include "device/worker_link.hpp"

namespace outlive::detail {

// A device's workers: the one that serves, the spares, and those on their way out. It keeps their
// number up, within the restart budget. For the supervisor's thread alone.
class WorkerPool {
 public:
  // A time for which the device is to refuse work.
  struct CoolDown {
    Error error;
    Clock::time_point end;
  };

  WorkerPool(const Boot& boot, const DeviceOptions& options, Inventory& inventory,
             std::shared_ptr<ForkServer> fork_server);

  // Null between a loss and a promotion.
  WorkerLink* serving() const { return serving_.get(); }

  // Makes the best spare the serving worker, if that is needed and safe.
  bool promote();

  // Ends the serving worker.
  void dismiss(const Loss& loss, bool draws_on_budget);

  // Listens to the spares, feeds all workers, starts new ones and reaps old ones.
  void tend(Clock::time_point now);

  // A hardware error that a spare has reported since the last call.
  std::optional<Loss> take_hardware_error() { return std::exchange(hardware_error_, {}); }

  // Set once there will be no serving worker again.
  const std::optional<Error>& failure() const { return failure_; }

  // One begins when the budget is used up, and `tend` ends it when its time has come.
  const std::optional<CoolDown>& cool_down() const { return cool_down_; }
  void end_cool_down();

  int warm_spares() const;

  // The version of the inventory that every process holding memory has reached.
  std::uint64_t settled() const;

  // What to wait for before the next `tend`.
  void add_watched(std::vector<pollfd>& files) const;
  Clock::time_point next_duty() const;

  // Kills all, and waits a bounded time for them to go.
  void disband();

 private:
  struct Leaving {
    std::unique_ptr<WorkerLink> link;
    Clock::time_point limit;
    bool may_store;
  };

  std::size_t vacancies() const;
  void dismiss_spare(std::size_t index, Clock::time_point now);
  void dismiss_spares(Clock::time_point now);
  void lose_spare(const Loss& loss, Clock::time_point now);
  void lose_first_worker(const Loss& loss);
  void reap(Clock::time_point now);
  void begin_cool_down(const std::string& reason, Clock::time_point now);
  std::string over_budget(const Error& cause) const;

  Boot boot_;
  const DeviceOptions& options_;
  Inventory& inventory_;
  WorkerLauncher launcher_;
  std::unique_ptr<WorkerLink> serving_;
  std::vector<std::unique_ptr<WorkerLink>> spares_;
  std::vector<Leaving> leaving_;
  RestartBudget budget_;
  Backoff backoff_;
  Backoff long_backoff_;  // Past the budget.
  Clock::time_point next_start_{};
  Clock::time_point mps_recovery_limit_{};
  bool has_served_ = false;
  std::optional<Error> start_error_;  // Of a worker that failed before any had served.

  // One of the first workers has failed, and no more start before the rest are done.
  bool awaits_first_workers_ = false;

  std::optional<Loss> hardware_error_;
  std::optional<Error> failure_;
  std::optional<CoolDown> cool_down_;
};

}  // namespace outlive::detail
