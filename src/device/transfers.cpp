#include "device/transfers.hpp"

#include <cstring>
#include <map>

#include <outlive/when_all.hpp>

#include "backend/platform.hpp"
#include "command/recorder.hpp"
#include "core/format.hpp"
#include "core/layout.hpp"
#include "device/job.hpp"

namespace outlive::detail {
namespace {

constexpr std::int64_t max_part_bytes = 32 << 20;
constexpr std::size_t max_parts_in_flight = 4;

std::int64_t part_size(const Runtime& runtime, const View& view) {
  return std::min(max_part_bytes, runtime.options().pinned_limit / 8) / element_size(view.dtype());
}

// Cuts `view` into parts of at most `limit` elements, in row-major order. Equal shapes are cut
// alike.
void split(const View& view, std::int64_t limit, std::vector<View>& parts) {
  if (view.size() <= limit) return parts.push_back(view);
  std::size_t axis = 0;
  while (view.shape()[axis] == 1) ++axis;
  const std::int64_t extent = view.shape()[axis];
  const std::int64_t step = std::max<std::int64_t>(1, limit / (view.size() / extent));
  for (std::int64_t begin = 0; begin < extent; begin += step) {
    split(view.slice(axis, begin, std::min(extent, begin + step)), limit, parts);
  }
}

std::vector<View> split(const View& view, std::int64_t limit) {
  std::vector<View> parts;
  split(view, limit, parts);
  return parts;
}

// Submits the parts of one transfer.
class PartSender {
 public:
  explicit PartSender(Runtime& runtime) : runtime_(runtime) {}

  // Before a part takes its pinned memory.
  void await_turn() const {
    if (sent_.size() < max_parts_in_flight) return;
    nap_interruptibly([&] { return sent_[sent_.size() - max_parts_in_flight].ready(); }, never);
  }

  const Future<void>& send(WorkPointer work) { return sent_.emplace_back(runtime_.submit(work)); }

  Future<void> done() && { return sent_.size() == 1 ? sent_.front() : when_all(std::move(sent_)); }

 private:
  Runtime& runtime_;
  std::vector<Future<void>> sent_;
};

// Parts may finish in any order, but a sink takes them in its own.
class PartSink final : public Sink {
 public:
  struct Whole {
    std::shared_ptr<Sink> sink;
    std::size_t count = 0;
    std::mutex mutex{};
    std::size_t next = 0;
    std::map<std::size_t, PinnedMemory> early{};
  };

  PartSink(std::shared_ptr<Whole> whole, std::size_t index)
      : whole_(std::move(whole)), index_(index) {}

  DType dtype() const override { return whole_->sink->dtype(); }
  bool copies() const override { return true; }
  void fail(const Error& error) override { whole_->sink->fail(error); }

  void append(const PinnedMemory& part) override {
    Whole& whole = *whole_;
    const std::scoped_lock lock(whole.mutex);
    whole.early.emplace(index_, part);
    for (; const auto due = whole.early.extract(whole.next); ++whole.next)
      whole.sink->append(due.mapped());
    completes_ = whole.next == whole.count;
  }

  void finish() override {
    if (completes_) whole_->sink->finish();
  }

 private:
  std::shared_ptr<Whole> whole_;
  std::size_t index_;
  bool completes_ = false;
};

// Copies a download into another device's pinned memory. The job's own future says how it went.
class Relay final : public Sink {
 public:
  explicit Relay(PinnedMemory target) : target_(std::move(target)) {}

  DType dtype() const override { return target_.view.dtype(); }
  bool copies() const override { return true; }
  void finish() override {}
  void fail(const Error& /*error*/) override {}

  void append(const PinnedMemory& part) override {
    std::memcpy(target_.data, part.data,
                static_cast<std::size_t>(part.view.size()) * size_of(dtype()));
  }

 private:
  PinnedMemory target_;
};

// On an H200, making and mapping a slab takes about 1.5 ms, as do two trips of 5 MiB over the bus.
constexpr std::int64_t least_direct_bytes = 8 << 20;
constexpr std::int64_t max_direct_bytes = 1 << 30;

// The origin seals a copy, which neither its later jobs nor a fault can change, and the target maps
// that. Returns false, having sent nothing to the target, if either has no room.
bool transfer_directly(PartSender& in, Runtime& runtime, const View& from, const View& to) try {
  in.await_turn();
  const auto [copy, filled] = seal(from, {.alone = true});
  const auto& memory = static_cast<const Block&>(*Internals::allocation(copy)).lease.memory;
  auto arriving = std::make_unique<Work>();
  record(arriving->program,
         Copy{runtime.allocate(Placement::sealed, to.dtype(), to.shape(), {true, memory}), to});
  arriving->gate = Internals::state(filled);
  in.send(std::move(arriving));
  return true;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::out_of_memory) throw;
  return false;
}

void transfer_staged(PartSender& in, Runtime& runtime, const View& from, const View& to) {
  Runtime& origin = runtime_of(from);
  const std::int64_t limit = std::min(part_size(runtime, to), part_size(origin, from));
  const std::vector<View> sources = split(from, limit);
  const std::vector<View> targets = split(to, limit);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    in.await_turn();
    const PinnedMemory staging = runtime.pin(Placement::upload, to.dtype(), {targets[i].size()});
    auto leaving = std::make_unique<Work>();
    auto arriving = std::make_unique<Work>();
    add_upload(*arriving, staging, targets[i]);
    add_download(*leaving, sources[i], std::make_shared<Relay>(staging));
    arriving->gate = Internals::state(origin.submit(leaving));
    in.send(std::move(arriving));
  }
}

}  // namespace

View zeroed(View fresh) {
  runtime_of(fresh).throw_if_cooling_down();
  // As bytes, which every backend fills fastest.
  const auto& block = Internals::allocation(fresh);
  runtime_of(fresh).run(Fill{.to = dense_view(block, DType::u8, {block->size})});
  return fresh;
}

SealedCopy seal(const View& from, const Origin& origin) {
  Runtime& runtime = runtime_of(from);
  View copy = runtime.allocate(Placement::sealed, from.dtype(), from.shape(), origin);
  auto work = std::make_unique<Work>();
  work->program.allow_filling(*Internals::allocation(copy));
  record(work->program, Copy{from, copy});
  return {std::move(copy), runtime.submit(work)};
}

Future<void> upload(Runtime& runtime, const View& to, const Source& source, Sealing sealing) {
  check_upload(to, source);
  require_distinct_elements("upload", "to", to);
  const bool in_place = source.pinned != nullptr;
  const auto* data = static_cast<const std::byte*>(source.data);
  PartSender sender(runtime);
  for (const View& part : split(to, in_place ? INT64_MAX : part_size(runtime, to))) {
    sender.await_turn();
    auto work = std::make_unique<Work>();
    if (sealing == Sealing::yes) work->program.allow_filling(*Internals::allocation(to));
    add_upload(*work, in_place ? *source.pinned : stage(part, data), part);
    sender.send(std::move(work));
    data += part.size() * element_size(to.dtype());
  }
  return std::move(sender).done();
}

void download(Runtime& runtime, const View& from, const std::shared_ptr<Sink>& sink) {
  check_download(from, *sink);
  // Broadcasting makes such a view out of a few bytes.
  static const std::int64_t host_memory = cpu_platform().devices().front().total_memory;
  if (const std::int64_t bytes = checked_bytes(from.dtype(), from.shape()); bytes > host_memory) {
    raise(ErrorKind::out_of_memory, "download: the view {} takes {}, but this machine has {}",
          from.shape(), byte_count(bytes), byte_count(host_memory));
  }
  const std::vector<View> parts =
      split(from, sink->copies() ? part_size(runtime, from) : INT64_MAX);
  const auto whole =
      parts.size() > 1 ? std::make_shared<PartSink::Whole>(sink, parts.size()) : nullptr;
  PartSender sender(runtime);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    sender.await_turn();
    auto work = std::make_unique<Work>();
    add_download(*work, parts[i], whole ? std::make_shared<PartSink>(whole, i) : sink);
    work->slow_to_deliver |= whole != nullptr;
    sender.send(std::move(work));
  }
}

Future<void> transfer(Runtime& runtime, const View& from, const View& to) {
  if (from.shape() != to.shape() || from.dtype() != to.dtype()) {
    refuse("transfer: from is {} of {}, but to is {} of {}", from.shape(), from.dtype(), to.shape(),
           to.dtype());
  }
  require_distinct_elements("transfer", "to", to);
  Runtime& origin = runtime_of(from);
  if (&origin == &runtime) return runtime.run(Copy{from, to});
  const std::int64_t size = element_size(to.dtype());
  // A journal sees only what passes through the host.
  const bool linked = !runtime.options().journal && to.size() >= least_direct_bytes / size &&
                      peer_link(runtime.info(), origin.info()).access;
  const std::int64_t limit = linked ? max_direct_bytes / size : INT64_MAX;
  const std::vector<View> sources = split(from, limit);
  const std::vector<View> targets = split(to, limit);
  PartSender in(runtime);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (linked && transfer_directly(in, runtime, sources[i], targets[i])) continue;
    transfer_staged(in, runtime, sources[i], targets[i]);
  }
  return std::move(in).done();
}

}  // namespace outlive::detail
