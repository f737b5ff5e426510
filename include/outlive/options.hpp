#pragma once

/// \file
/// These are the options of `Device::open`.

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <outlive/error.hpp>
#include <outlive/manifest.hpp>

namespace outlive {

/// Says where the worker runs. `custom` callables and `Device::on_host` need `in_process`.
enum class Isolation : std::uint8_t {
  process,
  /// The worker is a thread of the caller, for debuggers. Losing it ends the device for good, and a
  /// crash in a CPU kernel ends the process.
  in_process,
};

/// This says how work is spread over streams. Results are the same under each.
enum class StreamPolicy : std::uint8_t {
  pooled,     ///< A job follows the work that it depends on, or takes the least busy stream.
  per_actor,  ///< One stream for each library.
  single,
};

/// This says how a worker learns that a job has finished. Each reports faults.
enum class CompletionPolicy : std::uint8_t {
  marks,          ///< The device writes to memory that the caller reads.
  events,         ///< The dispatcher polls events.
  host_function,  ///< The driver calls back.
  blocking,       ///< A thread per stream sleeps on events.
};

/// A Directive is a decider's answer to a failure.
enum class Directive : std::uint8_t {
  resume,    ///< Carry on; a worker that is already lost is replaced.
  restart,   ///< Replace the worker.
  stop,      ///< Close the device.
  escalate,  ///< Fail the device for good, with this error.
};

/// These options say when workers are replaced, and when the device refuses work.
struct Supervision {
  /// So many unexplained deaths and failed starts are tolerated within `restart_window`. Faults,
  /// passed run limits and `restart()` do not count, and a job counts once, however many workers it
  /// costs.
  int max_restarts = 3;
  std::chrono::milliseconds restart_window = std::chrono::seconds(60);

  /// The pause before a new spare is started. It doubles while failures follow each other.
  std::chrono::milliseconds first_backoff{5};
  std::chrono::milliseconds max_backoff{40};

  /// It hears of each lost worker, of each command that a worker refused, and, as `device_failed`,
  /// of each cool-down. Without one the answer is `resume`, and if it throws the answer is
  /// `escalate`. It runs on the supervisor's thread, so it must be quick and must not use the
  /// device.
  std::function<Directive(const Error&)> decider{};

  /// A worker that takes longer to start has failed to start.
  std::chrono::milliseconds start_timeout = std::chrono::seconds(60);

  /// Past `max_restarts` the device refuses work for this long, and then tries again. The time
  /// doubles while the trouble lasts, up to `restart_window`.
  std::chrono::milliseconds cool_down = std::chrono::seconds(1);

  /// A worker or a spare that gives no sign of life for this long is replaced. It is at least 1 s.
  /// Raise it to attach a debugger.
  std::chrono::milliseconds heartbeat_timeout = std::chrono::seconds(3);

  /// The device is `stalled` once it has waited this long for one job. Nothing is killed.
  std::chrono::milliseconds stall_after = std::chrono::seconds(5);
};

/// Says when a GPU's worker makes a graph of commands that it is sent again and again. It takes
/// each run of commands between a job's transfers, custom calls and hints, and keeps their order.
/// The job that is captured waits for that, and for FFT and sparse plans of the graph's own.
///
/// Jobs of one launch, fill, copy or cast each are joined in the same way, 32 at a time, where that
/// many wait on one stream and nobody holds their futures. All of this is off under
/// `StreamPolicy::per_actor`.
struct AutoGraphs {
  int after = 3;           ///< On which sighting of the same commands, buffers and scalars.
  int least_commands = 8;  ///< In a row, with no transfer or custom call among them.
};

/// This is one message for `Observation::log`.
struct LogEntry {
  enum class Level : std::uint8_t { info, warning, error };

  Level level = Level::info;
  std::string device{};  ///< Its label.
  std::string message{};
};

/// This says what a device notes besides its counters. All is off by default.
struct Observation {
  /// Histograms for `metrics`, of the time from each submit to the job's end.
  bool latency = false;

  /// How many of the latest jobs and faults `perfetto_trace` shows. The device stamps each job's
  /// start and end, which on a GPU takes two tiny kernels.
  std::int64_t trace = 0;

  /// Adds ranges for Nsight Systems, one for each job in your process and one for each command in
  /// the worker. A build without the CUDA toolkit has none.
  bool nvtx = false;

  /// It hears of each change of state, failed job, refused allocation and ended epoch, in order, on
  /// the completion thread. What it throws is dropped. Without it, the warning that a GPU in
  /// exclusive-process mode has no spares goes to standard error.
  std::function<void(const LogEntry&)> log{};
};

class JournalSink;

/// These options apply to a device for as long as it is open.
struct DeviceOptions {
  Isolation isolation = Isolation::process;

  /// So many workers are kept warm, up to 16. Blame can cost a second worker right after the first,
  /// which is why there are two. Each holds a CUDA context. There are none under `in_process`, or
  /// in exclusive-process mode.
  int spares = 2;

  /// These are started before `open` returns. Others start on first use.
  std::vector<Library> libraries{};

  /// So many jobs may be unfinished at once. Past it `submit` blocks and `try_submit` refuses.
  int queue_limit = 4096;

  /// The worker holds so many of those, up to 16,384. The rest can still be withdrawn.
  int in_flight_limit = 512;

  /// This limits the bytes of device memory. By default it is all but 768 MiB for each of
  /// `spares` + 2 workers, and at least three quarters.
  std::optional<std::int64_t> memory_limit{};

  /// This limits the bytes of pinned host memory, for HostBuffers and for transfers in flight. It
  /// is at least 16 MiB. It is cut to what the default `memory_limit` would be on the CPU, which
  /// heeds a cgroup.
  std::int64_t pinned_limit = std::int64_t{4} << 30;

  StreamPolicy stream_policy = StreamPolicy::pooled;

  /// The pool has so many streams for each priority, up to 16.
  int streams = 4;

  CompletionPolicy completion_policy = CompletionPolicy::marks;

  /// A waiting thread and the dispatcher spin this long for unfinished work before they sleep. By
  /// default it is 10 ms on a GPU, and 50 us on the CPU, where spinning takes cores from the work.
  /// 0 trades latency for cores.
  std::optional<std::chrono::microseconds> spin{};

  Supervision supervision{};

  /// How long `close` lets submitted work finish.
  std::chrono::milliseconds close_timeout = std::chrono::seconds(5);

  /// Where compiled kernels are kept; empty for nowhere. By default `$OUTLIVE_CACHE_DIR`, or else
  /// `outlive` in the user's cache directory.
  std::optional<std::string> cache_directory{};

  /// Says when repeated commands become a graph. With no value they never do.
  std::optional<AutoGraphs> auto_graphs = AutoGraphs();

  /// Bytes of managed memory. Each worker reserves addresses for all of it.
  std::int64_t managed_limit = 0;

  /// Names the device in metrics, traces and logs; by default, its name does.
  std::string label{};

  Observation observation{};

  /// Records all work, for `replay`. One sink serves one device.
  std::shared_ptr<JournalSink> journal{};

  /// A run limit for every job. Where a job has one of its own, the shorter applies.
  std::optional<std::chrono::nanoseconds> run_limit{};
};

}  // namespace outlive
