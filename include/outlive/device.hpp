#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <outlive/custom.hpp>
#include <outlive/graph.hpp>
#include <outlive/health.hpp>
#include <outlive/job.hpp>
#include <outlive/managed.hpp>
#include <outlive/options.hpp>
#include <outlive/snapshot.hpp>

namespace outlive {
namespace detail {
class Runtime;
}

/// Asks an upload for a buffer that workers map read-only, and that therefore outlives faults.
inline constexpr struct Sealed {
} sealed;

/// Asks for memory of its own, which `Device::send` can give to another process.
inline constexpr struct Shareable {
} shareable;

/// Asks for memory that holds anything, for a caller whose next command overwrites all of it.
inline constexpr struct Uninitialized {
} uninitialized;

/// A stable address for a GPU or the CPU, in front of a worker that may be replaced at any time.
///
/// Work on a buffer takes effect in the order of submission, whichever thread submits it and
/// whichever stream runs it; independent work overlaps. Copies of a Device share it, any thread may
/// call any member, and the last copy closes it. In a forked child every use throws `closed`.
class OUTLIVE_API Device {
 public:
  /// `name` is "cpu", "cuda:N", "cuda" for "cuda:0", or "auto" for the first of `devices()`.
  /// Returns when the first worker is ready.
  static Device open(std::string_view name = "auto", DeviceOptions options = {});

  const DeviceInfo& info() const;

  // Memory. A request that does not fit first waits for submitted work to let go of memory, and
  // then throws `out_of_memory`.

  /// Zeroed.
  template <Element T>
  Buffer<T> alloc(Index count) const {
    return Buffer<T>(alloc(dtype_of<T>, {count}));
  }
  View alloc(DType dtype, const Shape& shape) const;
  View alloc(DType dtype, const Shape& shape, Shareable /*tag*/) const;
  View alloc(DType dtype, const Shape& shape, Uninitialized /*tag*/) const;

  /// Zeroed, and free to move between the device and the host. It needs a `managed_limit`.
  template <Element T>
  Buffer<T> managed(Index count) const {
    return Buffer<T>(managed(dtype_of<T>, {count}));
  }
  View managed(DType dtype, const Shape& shape) const;

  /// Of a managed view, after the work so far.
  Future<Residence> residence(const View& view) const;

  /// A managed buffer as the host sees it, under `in_process`. It first waits for the work so far
  /// that writes or reads the buffer. The span is good for as long as the buffer lives.
  template <Element T>
  std::span<T> on_host(const Buffer<T>& buffer) const {
    return {static_cast<T*>(host_address(buffer)), static_cast<std::size_t>(buffer.size())};
  }

  /// Not zeroed. Workers map it read-only.
  template <Element T>
  HostBuffer<T> pinned(Index count) const {
    return HostBuffer<T>(pin(dtype_of<T>, count));
  }

  /// Gives cached memory back to the system.
  void trim() const;

  // Transfers. Data is copied before an upload returns, unless it is in a HostBuffer. Large ranges
  // and vectors travel as several jobs, so they may be larger than the pinned pool.

  template <detail::HostRange Range>
  auto upload(const Range& data) const {
    return Buffer<std::ranges::range_value_t<Range>>(upload_new(detail::Source(data), false));
  }
  template <detail::HostRange Range>
  auto upload(const Range& data, Sealed /*tag*/) const {
    return Buffer<std::ranges::range_value_t<Range>>(upload_new(detail::Source(data), true));
  }

  /// Fills `to` in row-major order.
  template <detail::HostRange Range>
  Future<void> upload(const View& to, const Range& data) const {
    return upload_into(to, detail::Source(data));
  }

  /// The elements of `from`, in row-major order.
  template <Element T>
  Future<std::vector<T>> download(const View& from) const {
    return download_as<std::vector<T>>(from);
  }
  template <Element T>
  Future<std::vector<T>> download(const Buffer<T>& from) const {
    return download_as<std::vector<T>>(from);
  }
  template <Element T>
  Future<HostBuffer<T>> download(const View& from, Pinned /*tag*/) const {
    return download_as<HostBuffer<T>>(from);
  }
  template <Element T>
  Future<HostBuffer<T>> download(const Buffer<T>& from, Pinned /*tag*/) const {
    return download_as<HostBuffer<T>>(from);
  }

  /// Copies a view of any device into a view of this one: directly if it is large and there is a
  /// `peer_link`, and else through pinned memory. It takes its place in the order of both devices.
  Future<void> transfer(const View& from, const View& to) const;

  /// A sealed, contiguous copy of `from`, made on the device.
  View seal(const View& from) const;
  template <Element T>
  Buffer<T> seal(const Buffer<T>& from) const {
    return Buffer<T>(seal(View(from)));
  }

  View seal(const View& from, Shareable /*tag*/) const;

  /// Waits for the work so far on a `shareable` view, and sends its memory over a connected Unix
  /// socket. The memory lives until both sides have let go. Nothing orders the work of the two.
  void send(const View& view, int socket) const;

  /// Waits for what another Device has sent, and maps it. It is sealed here if it is sealed there.
  View receive(int socket) const;

  /// Waits for the work so far on `view`, and gives the address of its first element to other code
  /// in this process. It keeps the buffer alive, and is read-only if that is sealed. On a GPU it is
  /// a device pointer in the primary context, which this creates if need be, and letting go of it
  /// waits for that context's work. Nothing orders later work with that code's.
  std::shared_ptr<void> map(const View& view) const;

  /// Copies `views` into sealed memory, from where they can be restored after a fault.
  Snapshot snapshot(std::vector<View> views) const;

  // Work.

  /// Blocks while the queue is full. The future may be dropped: a failure also reaches all later
  /// work that reads what this should have written.
  Future<void> submit(Job&& job, const SubmitOptions& options = {}) const;

  template <class C>
    requires Command<std::remove_cvref_t<C>>
  detail::FutureFrom<void, !std::is_reference_v<C>> submit(
      C&& command, const SubmitOptions& options = {}) const {
    Job job;
    job.add(command);
    return submit(std::move(job), options);
  }

  /// Returns nothing if the queue is full, and then leaves `job` as it was.
  [[nodiscard]] std::optional<Future<void>> try_submit(Job&& job,
                                                       const SubmitOptions& options = {}) const;

  template <Command C>
  [[nodiscard]] std::optional<Future<void>> try_submit(const C& command,
                                                       const SubmitOptions& options = {}) const {
    Job job;
    job.add(command);
    return try_submit(std::move(job), options);
  }

  /// Submits a job, and gives the time from its start to its end by the device's own clock.
  Future<std::chrono::nanoseconds> time(Job&& job, const SubmitOptions& options = {}) const;

  /// Takes down the commands of `job`, which stays as it is. Nothing runs. An upload is repeated by
  /// each launch; a download is refused.
  Graph record(const Job& job) const;

  /// Resolves when all work submitted so far has ended, well or badly. Later work waits for it.
  Future<void> synchronize() const;

  /// Resolves when the work so far on `view` has ended, and fails as reading it would.
  Future<void> synchronize(const View& view) const;

  /// Builds a kernel in a process of its own, or finds it in the memory or the disk cache.
  Future<jit::Kernel> compile(const jit::Source& source) const;
  detail::FutureFrom<jit::Kernel, true> compile(jit::Source&& source) const {
    return compile(source);
  }

  /// The `custom::Signature` named `symbol` in the shared library at `path`. Each worker loads the
  /// file at its first call, so it must stay as it is.
  custom::Function function(const std::string& path, const std::string& symbol) const;

  /// Under `in_process` only. The worker's threads call it, on the CPU several at once.
  custom::Function function(const std::string& name,
                            std::function<custom::Signature> callable) const;

  // Supervision.

  Health health() const;
  Load load() const;

  /// Replaces the worker, which is how to end a job that hangs. The oldest job that the worker
  /// holds gets 100 ms more, and otherwise fails with `timeout`. The others are treated as after
  /// any loss, and ordinary buffers become stale. During a cool-down this only ends the cool-down.
  /// It returns once the old worker has been given up, and draws nothing from the restart budget.
  void restart() const;

  /// This backend's entries, with the worker's status and a tally for each.
  std::vector<ManifestEntry> manifest() const;

  /// Calls `watcher` on the completion thread for each later change of state, in order. What it
  /// throws is dropped.
  Subscription watch(std::function<void(const Health&)> watcher) const;

  /// Waits until the journal's sink has all that was submitted so far. If the sink has failed,
  /// which ends the recording but no job, this throws its error.
  void flush_journal() const;

  /// Lets submitted work finish for up to `close_timeout`, fails the rest with `closed`, and
  /// ends the workers.
  void close() const;

 private:
  friend struct detail::Internals;

  explicit Device(std::shared_ptr<detail::Runtime> runtime) : runtime_(std::move(runtime)) {}

  template <class Container>
  Future<Container> download_as(const View& from) const {
    auto sink = detail::make_sink<Container>(from);
    download_into(from, sink);
    return sink->future();
  }

  detail::Runtime& runtime() const;
  void* host_address(const View& view) const;
  detail::PinnedMemory pin(DType dtype, std::int64_t count) const;
  View upload_new(const detail::Source& source, bool seal) const;
  Future<void> upload_into(const View& to, const detail::Source& source) const;
  void download_into(const View& from, const std::shared_ptr<detail::Sink>& sink) const;

  std::shared_ptr<detail::Runtime> runtime_;
};

}  // namespace outlive
