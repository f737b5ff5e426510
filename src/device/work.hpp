#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <outlive/job.hpp>

#include "device/ordering.hpp"
#include "device/validity.hpp"

namespace outlive::detail {

// A download that is handed over when its job succeeds.
struct Delivery {
  PinnedMemory staging;
  std::shared_ptr<Sink> sink;
};

struct RemoteAnswer;

// A Job, from its first command until it has run or failed. Its future may resolve sooner.
struct Work {
  Program program;
  std::vector<Delivery> deliveries;
  bool slow_to_deliver = false;

  // If set, the job waits for this future, and fails with it.
  std::shared_ptr<StateBase> gate;

  // If it succeeds these two swap their memory, before any later job is sent.
  std::array<std::shared_ptr<Block>, 2> swapped;

  std::string label;

  // A worker died unexplained while it held this job, or the one that this job repeats a part of.
  // That drew on the restart budget, so further deaths do not.
  bool drew_on_budget = false;

  // If set, it gets the time that the device took.
  std::shared_ptr<std::chrono::nanoseconds> elapsed;

  // If set, it gets the answer of the job's remote call, before the future resolves.
  std::shared_ptr<RemoteAnswer> answer;

  // The device's run limit does not apply.
  bool is_start_up = false;

  // Set by the submit.
  std::shared_ptr<State<void>> done;
  SubmitOptions options;
  Clock::time_point submitted;
  Clock::time_point deadline = never;

  // For those who observe.
  std::int64_t number = 0;  // In the journal.
  std::uint64_t range = 0;  // Of NVTX.
  bool traced = false;
  std::optional<std::array<std::uint64_t, 2>> stamps;  // Its start and end, by the device's clock.

  // The scheduler's.
  int attempts = 0;
  int shared_faults = 0;  // How many of those met a fault that may have been another process's.
  Route route;
  std::uint64_t ring_end = 0;
  std::optional<Clock::time_point> started;
  bool had_finished = false;  // When its worker was lost, it only waited for untrusted code.

  // Once set, the job stays queued only to mark its outputs, in its turn.
  std::optional<Failure> failure;

  bool timed() const { return elapsed || traced; }

  // Its label, or else its first commands.
  std::string title() const;

  bool watched() const {
    return (done && done->handles.load(std::memory_order_relaxed) > 0) || !deliveries.empty() ||
           deadline != never || options.run_limit || timed();
  }

  // A second attempt runs alone, so that a second fault has one suspect and no bystanders.
  bool runs_alone() const { return options.exclusive || attempts > 0; }
};

using WorkPointer = std::unique_ptr<Work>;

// What the scheduler decided under its lock, for the runtime to carry out after it.
struct Outcomes {
  struct Verdict {
    std::shared_ptr<StateBase> future;
    Error error;
  };

  std::vector<Verdict> verdicts;
  std::vector<WorkPointer> ended;  // Those without a failure have succeeded.
  std::vector<Error> refusals;     // By the worker, for the decider.

  void fail(Work& work, Failure failure) {
    verdicts.push_back({work.done, failure.error});
    work.failure = std::move(failure);
  }
};

// The end of a worker.
struct Loss {
  // Whose kernel a fault may have been.
  enum class Source : std::uint8_t {
    own,              // Only one of this worker's.
    own_or_stranger,  // Under MPS, also that of another program. No other Device was busy.
    anybody,          // Under MPS, also that of another Device.
  };

  Error cause;           // Of kind `fault`, `timeout`, or anything else for an unexplained one.
  bool stopped = false;  // It certainly starts no more jobs.
  Ticket overdue = 0;    // The job that passed its run limit, or that a restart was to end.
  Source source = Source::own;
  bool hardware_error = false;  // Sealed memory may be damaged too.
  bool device_hidden = false;   // The worker's environment did not show it the device.
  bool crowds_device = false;   // The next worker may need the memory that this one still holds.
  std::string stack{};          // Where the worker's `Handler` was, if it has told.
};

}  // namespace outlive::detail
