#include <outlive/device.hpp>

#include "command/memory.hpp"
#include "core/arithmetic_mode.hpp"
#include "core/format.hpp"
#include "device/remote.hpp"
#include "device/settings.hpp"
#include "device/snapshot.hpp"
#include "device/transfers.hpp"
#include "device/when_done.hpp"

namespace outlive {
namespace {

using detail::Placement;
using detail::Runtime;

detail::WorkPointer& work_of(Job& job) {
  detail::WorkPointer& work = detail::Internals::work(job);
  if (!work) work = std::make_unique<detail::Work>();
  return work;
}

}  // namespace

Device Device::open(std::string_view name, DeviceOptions options) {
  return detail::open_device(name, std::move(options), nullptr);
}

Device detail::open_device(std::string_view name, DeviceOptions options,
                           std::shared_ptr<ForkServer> fork_server) {
  const StandardArithmetic standard;  // For its threads to inherit.
  const DeviceInfo info = find_device(name);
  const bool wants_spares = options.isolation == Isolation::process && options.spares > 0;
  const auto runtime =
      std::make_shared<Runtime>(info, complete(std::move(options), info), std::move(fork_server));
  const auto close = [runtime](Runtime* /*same*/) {
    // A forked child has none of the threads, and the workers are not its own to end.
    if (runtime->inherited()) return static_cast<void>(new std::shared_ptr<Runtime>(runtime));
    const Uninterrupted cannot_throw;
    runtime->close();
  };
  auto device = Internals::handle<Device>(std::shared_ptr<Runtime>(runtime.get(), close));
  runtime->start();
  if (wants_spares && runtime->options().spares == 0) {
    runtime->telemetry().warn(
        text("{} is in exclusive-process mode, so it has no spares, and after a fault work "
             "waits for a new worker. `nvidia-smi -c DEFAULT` allows spares; opening with "
             "spares = 0 ends this warning",
             info.name));
  }
  return device;
}

Runtime& Device::runtime() const {
  if (!runtime_) detail::refuse("this Device has been moved from");
  runtime_->refuse_if_inherited();
  return *runtime_;
}

const DeviceInfo& Device::info() const { return runtime().info(); }

View Device::alloc(DType dtype, const Shape& shape) const {
  return detail::zeroed(runtime().allocate(Placement::device, dtype, shape));
}

View Device::alloc(DType dtype, const Shape& shape, Shareable /*tag*/) const {
  return detail::zeroed(runtime().allocate(Placement::device, dtype, shape, {.alone = true}));
}

View Device::alloc(DType dtype, const Shape& shape, Uninitialized /*tag*/) const {
  return runtime().allocate(Placement::device, dtype, shape);
}

detail::PinnedMemory Device::pin(DType dtype, std::int64_t count) const {
  return runtime().pin(Placement::upload, dtype, {count});
}

void Device::trim() const { runtime().trim(); }

View Device::upload_new(const detail::Source& source, bool seal) const {
  runtime().throw_if_cooling_down();
  View view = runtime().allocate(seal ? Placement::sealed : Placement::device, source.dtype,
                                 {source.count});
  detail::upload(runtime(), view, source, seal ? detail::Sealing::yes : detail::Sealing::no);
  return view;
}

Future<void> Device::upload_into(const View& to, const detail::Source& source) const {
  runtime().require_own("upload", to);
  return detail::upload(runtime(), to, source, detail::Sealing::no);
}

void Device::download_into(const View& from, const std::shared_ptr<detail::Sink>& sink) const {
  runtime().require_own("download", from);
  detail::download(runtime(), from, sink);
}

Future<void> Device::transfer(const View& from, const View& to) const {
  runtime().require_own("transfer", to);
  return detail::transfer(runtime(), from, to);
}

View Device::seal(const View& from) const {
  runtime().require_own("seal", from);
  return detail::seal(from, {}).copy;
}

View Device::seal(const View& from, Shareable /*tag*/) const {
  runtime().require_own("seal", from);
  return detail::seal(from, {.alone = true}).copy;
}

Snapshot Device::snapshot(std::vector<View> views) const {
  for (const View& view : views) runtime().require_own("snapshot", view);
  Snapshot snapshot;
  snapshot.copies_ = std::make_shared<Snapshot::Copies>(runtime(), std::move(views));
  snapshot.update();
  return snapshot;
}

Future<void> Device::submit(Job&& job, const SubmitOptions& options) const {
  return runtime().submit(work_of(job), options);
}

std::optional<Future<void>> Device::try_submit(Job&& job, const SubmitOptions& options) const {
  return runtime().try_submit(work_of(job), options);
}

Future<std::chrono::nanoseconds> Device::time(Job&& job, const SubmitOptions& options) const {
  const auto elapsed = std::make_shared<std::chrono::nanoseconds>();
  work_of(job)->elapsed = elapsed;
  return detail::when_done(submit(std::move(job), options), [elapsed] { return *elapsed; });
}

Future<void> Device::synchronize() const {
  Job job;
  work_of(job)->slow_to_deliver = true;  // So that it also follows downloads that are being copied.
  return submit(std::move(job), {.exclusive = true});
}

Future<void> Device::synchronize(const View& view) const {
  runtime().require_own("synchronize", view);
  View distinct = view;
  for (std::size_t axis = 0; axis < view.rank(); ++axis) {
    if (view.strides()[axis] == 0 && view.shape()[axis] > 1) distinct = distinct.slice(axis, 0, 1);
  }
  return runtime().run(detail::Touch{distinct});
}

Future<jit::Kernel> Device::compile(const jit::Source& source) const {
  return runtime().compile(source);
}

Health Device::health() const { return runtime().supervisor().health(); }

void Device::restart() const { runtime().supervisor().restart(); }

Load Device::load() const { return runtime().load(); }

std::vector<ManifestEntry> Device::manifest() const { return runtime().manifest(); }

Subscription Device::watch(std::function<void(const Health&)> watcher) const {
  return Subscription(runtime().monitor().watch(std::move(watcher)));
}

void Device::flush_journal() const { runtime().flush_journal(); }

void Device::close() const {
  if (!runtime_ || !runtime_->inherited()) runtime().close();
}

}  // namespace outlive
