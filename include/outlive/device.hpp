#pragma once

/// \file
/// A Device owns memory on a GPU or the CPU, and runs jobs there in a supervised worker process.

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

/// A Device is a stable address for a GPU or the CPU, in front of a worker that may be replaced at
/// any time.
///
/// Work on a buffer takes effect in the order of submission, whichever thread submits it and
/// whichever stream runs it; independent work overlaps. Copies of a Device share it, any thread may
/// call any member, and the last copy closes it. In a forked child every use throws `closed`.
///
/// **Memory.** A request that does not fit first waits for submitted work to let go of memory, and
/// then throws `out_of_memory`. Libraries' workspaces belong to the workers, and are outside the
/// device's limits. A worker keeps up to 1 GiB of them for reuse, and those of its graphs. If the
/// driver refuses to map a buffer into the worker, the cache is given up and the worker tries again
/// for each job that uses the buffer. While it is still refused, those jobs fail with
/// `out_of_memory`, and no worker is lost. Small sealed buffers share slabs.
///
/// **Transfers.** Data is copied before an upload returns, unless it is in a HostBuffer. A range or
/// a vector of more than 32 MiB travels in parts, four at a time, so it may be larger than the
/// pinned pool. The call returns once the last part is submitted. The transfers of one Job must fit
/// in the pool together. Where the driver refuses to pin more memory, as under WSL, transfers go
/// through pageable memory, which is slower.
///
/// **Coroutines.** g++ 12 destroys the members of an aggregate temporary twice inside a `co_await`
/// expression. Under that compiler, `co_await gpu.submit(Gemm{...})` and
/// `co_await gpu.compile({...})` therefore do not compile. Name the command or the future first.
/// Functions of your own that take a command are not guarded.
class OUTLIVE_API Device {
 public:
  /// Opens a device, and returns when its first worker is ready. `name` is "cpu", "cuda:N", "cuda"
  /// for "cuda:0", or "auto" for the first of `devices()`.
  static Device open(std::string_view name = "auto", DeviceOptions options = {});

  /// Describes the GPU or the CPU that was opened.
  const DeviceInfo& info() const;

  /// Allocates `count` zeros.
  template <Element T>
  Buffer<T> alloc(Index count) const {
    return Buffer<T>(alloc(dtype_of<T>, {count}));
  }

  /// Allocates a row-major array of zeros.
  View alloc(DType dtype, const Shape& shape) const;

  /// Allocates zeros that `send` can give to another process. Such a buffer has memory of its own,
  /// in multiples of 2 MiB.
  View alloc(DType dtype, const Shape& shape, Shareable /*tag*/) const;

  /// Allocates without zeroing, for an output that is about to be overwritten.
  View alloc(DType dtype, const Shape& shape, Uninitialized /*tag*/) const;

  /// Allocates `count` zeros whose pages move between the device and the host. It needs a
  /// `managed_limit`. Buffers are multiples of 64 KiB, and the pages of one that is dropped stay
  /// with the worker for the next.
  template <Element T>
  Buffer<T> managed(Index count) const {
    return Buffer<T>(managed(dtype_of<T>, {count}));
  }

  /// Allocates managed zeros of this dtype and shape.
  View managed(DType dtype, const Shape& shape) const;

  /// Asks the driver about the pages of a managed view, after the work so far.
  Future<Residence> residence(const View& view) const;

  /// Returns a managed buffer as the host sees it, under `in_process`. It first waits for the work
  /// so far that writes or reads the buffer. The span is good for as long as the buffer lives.
  template <Element T>
  std::span<T> on_host(const Buffer<T>& buffer) const {
    return {static_cast<T*>(host_address(buffer)), static_cast<std::size_t>(buffer.size())};
  }

  /// Allocates pinned host memory, which is not zeroed. Workers map it read-only.
  template <Element T>
  HostBuffer<T> pinned(Index count) const {
    return HostBuffer<T>(pin(dtype_of<T>, count));
  }

  /// Gives cached memory back to the system.
  void trim() const;

  /// Returns a new buffer with a copy of any contiguous range.
  template <detail::HostRange Range>
  auto upload(const Range& data) const {
    return Buffer<std::ranges::range_value_t<Range>>(upload_new(detail::Source(data), false));
  }

  /// Returns a new sealed buffer with a copy of any contiguous range.
  template <detail::HostRange Range>
  auto upload(const Range& data, Sealed /*tag*/) const {
    return Buffer<std::ranges::range_value_t<Range>>(upload_new(detail::Source(data), true));
  }

  /// Fills `to` in row-major order.
  template <detail::HostRange Range>
  Future<void> upload(const View& to, const Range& data) const {
    return upload_into(to, detail::Source(data));
  }

  /// Returns a future of the elements of `from`, in row-major order.
  template <Element T>
  Future<std::vector<T>> download(const View& from) const {
    return download_as<std::vector<T>>(from);
  }

  /// Returns a future of the elements of a buffer.
  template <Element T>
  Future<std::vector<T>> download(const Buffer<T>& from) const {
    return download_as<std::vector<T>>(from);
  }

  /// Downloads a view into pinned memory, which saves a copy.
  template <Element T>
  Future<HostBuffer<T>> download(const View& from, Pinned /*tag*/) const {
    return download_as<HostBuffer<T>>(from);
  }

  /// Downloads a buffer into pinned memory, which saves a copy.
  template <Element T>
  Future<HostBuffer<T>> download(const Buffer<T>& from, Pinned /*tag*/) const {
    return download_as<HostBuffer<T>>(from);
  }

  /// Copies a view of any device into a view of this one, in its place in the order of both
  /// devices. For 8 MiB or more over a `peer_link`, the origin seals a copy, up to 1 GiB at a time,
  /// which this device maps. Sealing is an exclusive job there. Otherwise, or if either has no room
  /// for that, the data passes through pinned memory.
  Future<void> transfer(const View& from, const View& to) const;

  /// Returns a sealed, contiguous copy of `from`, which is made on the device.
  View seal(const View& from) const;

  /// Returns a sealed copy of a buffer.
  template <Element T>
  Buffer<T> seal(const Buffer<T>& from) const {
    return Buffer<T>(seal(View(from)));
  }

  /// Returns a sealed copy that `send` can give to another process.
  View seal(const View& from, Shareable /*tag*/) const;

  /// Waits for the work so far on a `shareable` view, and sends its memory over a connected Unix
  /// socket. The memory lives until both sides have let go. Nothing orders the work of the two.
  ///
  /// It gives away the whole buffer, which counts against the `memory_limit` of each side. Only the
  /// buffer's maker can send it. The receiver's device must be the sender's, or have a link to it.
  void send(const View& view, int socket) const;

  /// Waits for what another Device has sent, and maps it. It is sealed here if it is sealed there.
  View receive(int socket) const;

  /// Waits for the work so far on `view`, and gives the address of its first element to other code
  /// in this process. It keeps the buffer alive, and is read-only if that is sealed. On a GPU it is
  /// a device pointer in the primary context, which this creates if need be, and letting go of it
  /// waits for that context's work. Nothing orders later work with that code's.
  ///
  /// Your process then has a CUDA context, which its own kernels can break. A lost worker may have
  /// written to memory that is not sealed.
  std::shared_ptr<void> map(const View& view) const;

  /// Copies `views` into sealed memory, from where they can be restored after a fault.
  Snapshot snapshot(std::vector<View> views) const;

  /// Submits a job, and returns its future. It blocks while the queue is full, up to the job's
  /// deadline. The future may be dropped, since a failure also reaches all later work that reads
  /// what this job should have written.
  Future<void> submit(Job&& job, const SubmitOptions& options = {}) const;

  /// Submits one command as a job of its own.
  template <class C>
    requires Command<std::remove_cvref_t<C>>
  detail::FutureFrom<void, !std::is_reference_v<C>> submit(
      C&& command, const SubmitOptions& options = {}) const {
    Job job;
    job.add(command);
    return submit(std::move(job), options);
  }

  /// Submits a job unless the queue is full. It then returns nothing, and leaves `job` as it was.
  [[nodiscard]] std::optional<Future<void>> try_submit(Job&& job,
                                                       const SubmitOptions& options = {}) const;

  /// Submits one command unless the queue is full.
  template <Command C>
  [[nodiscard]] std::optional<Future<void>> try_submit(const C& command,
                                                       const SubmitOptions& options = {}) const {
    Job job;
    job.add(command);
    return try_submit(std::move(job), options);
  }

  /// Submits a job, and gives the time from its start to its end by the device's own clock.
  ///
  /// Waiting in the queue or for earlier jobs does not count. Making a plan or a graph does, so
  /// time a second run. So do other jobs on the card, unless this one is `exclusive`. On a GPU two
  /// tiny kernels read the clock, which adds the gaps between launches, 3 to 15 µs.
  Future<std::chrono::nanoseconds> time(Job&& job, const SubmitOptions& options = {}) const;

  /// Records the commands of `job`, which stays as it is. Nothing runs.
  ///
  /// Each launch repeats an upload, of a range as it was when it was added, and of a HostBuffer as
  /// it is at the launch. A download has only one future and is refused, so put it in the job that
  /// launches the graph.
  Graph record(const Job& job) const;

  /// Resolves when all work submitted so far has ended, well or badly. Later work waits for it.
  Future<void> synchronize() const;

  /// Resolves when the work so far on `view` has ended, and fails as reading it would.
  Future<void> synchronize(const View& view) const;

  /// Builds a kernel in a process of its own, or finds it in the memory or the disk cache.
  Future<jit::Kernel> compile(const jit::Source& source) const;

  /// Builds a kernel from a temporary source, in the same way.
  detail::FutureFrom<jit::Kernel, true> compile(jit::Source&& source) const {
    return compile(source);
  }

  /// Finds the `custom::Signature` named `symbol` in the shared library at `path`. Each worker
  /// loads the file at its first call and never unloads it, so the file must stay as it is.
  custom::Function function(const std::string& path, const std::string& symbol) const;

  /// Wraps any callable, under `in_process` only. The worker's threads call it, and on the CPU
  /// several may do so at once.
  custom::Function function(const std::string& name,
                            std::function<custom::Signature> callable) const;

  /// Returns the device's state, its last error and its oldest unfinished job.
  Health health() const;

  /// Returns how many jobs are unfinished, and how much memory is in use.
  Load load() const;

  /// Replaces the worker, which is how to end a job that hangs. The oldest job that the worker
  /// holds gets 100 ms more, and otherwise fails with `timeout`. The others are treated as after
  /// any loss, and ordinary buffers become stale. During a cool-down this only ends the cool-down.
  /// It returns once the old worker has been given up, and draws nothing from the restart budget.
  void restart() const;

  /// Returns this backend's entries, with the worker's status and a tally for each.
  std::vector<ManifestEntry> manifest() const;

  /// Calls `watcher` on the completion thread for each later change of state or generation, in
  /// order. What it throws is dropped.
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
