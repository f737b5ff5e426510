#pragma once

/// \file
/// A Job is the unit in which work is submitted, retried and failed.

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <outlive/detail/transfer.hpp>
#include <outlive/jit.hpp>
#include <outlive/manifest.hpp>
#include <outlive/memory.hpp>

namespace outlive {
namespace detail {
struct Work;
}

/// Plain data that describes one operation, such as `Fill` or `blas::Gemm`.
template <class T>
concept Command =
    requires(detail::Program& program, const T& command) { record(program, command); };

/// Says which streams a job uses. A high priority does not pass the queue.
enum class Priority : std::uint8_t { normal, high };

/// These options apply to one job.
struct SubmitOptions {
  /// Counted from the submit. It resolves the future with `deadline_exceeded` and kills nothing: a
  /// job that has been sent to the worker still runs.
  std::optional<std::chrono::nanoseconds> deadline{};

  /// Counted from when the device starts the job. It kills the worker; the job gets `timeout`.
  std::optional<std::chrono::nanoseconds> run_limit{};

  /// Picks the streams that the device favours. It never reorders work on a buffer.
  Priority priority = Priority::normal;

  /// Runs with nothing else in flight, out of reach of other jobs' faults and stray stores.
  bool exclusive = false;

  /// Both exact numerics refuse a command that is not bit-identical across backends.
  Numerics numerics = Numerics::repeatable;
};

/// Says whether a job would be run again after a fault.
struct Replayability {
  std::string why_not;  ///< Empty if it would.

  /// Tells whether it would.
  explicit operator bool() const noexcept { return why_not.empty(); }
};

/// A Job holds commands that run in order, and that are submitted, retried and failed as one. All
/// of its buffers belong to one device. A call that throws leaves the job as it was. One thread at
/// a time may use it.
class OUTLIVE_API Job {
 public:
  /// Makes an empty job.
  Job();

  /// Takes over the contents of another.
  Job(Job&&) noexcept;

  /// Drops its own contents, and takes over those of another.
  Job& operator=(Job&&) noexcept;

  /// Fails the futures of its downloads if it was never submitted.
  ~Job();

  /// Checks `command` and appends it.
  template <Command C>
  void add(const C& command) {
    record(program(), command);
  }

  /// Fills `to` in row-major order. `data` is copied before this returns, unless it is a
  /// HostBuffer.
  template <detail::HostRange Range>
  void upload(const View& to, const Range& data) {
    add_upload(to, detail::Source(data));
  }

  /// Returns a future of the elements of `from` at this point of the job, in row-major order. The
  /// future resolves with the job, and fails if the job does or is never submitted.
  template <Element T>
  Future<std::vector<T>> download(const View& from) {
    return download_as<std::vector<T>>(from);
  }

  /// Downloads a buffer in the same way.
  template <Element T>
  Future<std::vector<T>> download(const Buffer<T>& from) {
    return download_as<std::vector<T>>(from);
  }

  /// Downloads a view into pinned memory, which saves a copy.
  template <Element T>
  Future<HostBuffer<T>> download(const View& from, Pinned /*tag*/) {
    return download_as<HostBuffer<T>>(from);
  }

  /// Downloads a buffer into pinned memory, which saves a copy.
  template <Element T>
  Future<HostBuffer<T>> download(const Buffer<T>& from, Pinned /*tag*/) {
    return download_as<HostBuffer<T>>(from);
  }

  /// Names it in traces, logs and journals. Otherwise it is named by its first commands.
  void label(std::string text);

  /// Tells whether it reads only sealed buffers, its own uploads and its own results.
  Replayability replayable() const;

 private:
  friend struct detail::Internals;

  template <class Container>
  Future<Container> download_as(const View& from) {
    auto sink = detail::make_sink<Container>(from);
    add_download(from, sink);
    return sink->future();
  }

  detail::Program& program();
  void add_upload(const View& to, const detail::Source& source);
  void add_download(const View& from, const std::shared_ptr<detail::Sink>& sink);

  std::unique_ptr<detail::Work> work_;
};

}  // namespace outlive
