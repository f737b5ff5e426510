#include "device/worker_link.hpp"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "backend/platform.hpp"
#include "core/format.hpp"
#include "os/waiting.hpp"
#include "worker/worker.hpp"

namespace outlive::detail {
namespace {

// A silence is counted in checks and not by the clock, so that a worker is not blamed for a time in
// which the caller was stopped too, as in a paused container.
constexpr int checks_per_timeout = 4;

constexpr std::size_t max_stack_bytes = 64 << 10;
constexpr std::chrono::milliseconds max_wait_for_stack{100};

// No machine has a larger size or address, and sums of a few of these cannot overflow.
bool are_plausible(std::initializer_list<std::int64_t> numbers) {
  return std::ranges::all_of(numbers, [](std::int64_t each) { return each >> 60 == 0; });
}

}  // namespace

WorkerLink::WorkerLink(const Boot& boot, const DeviceOptions& options,
                       const WorkerLauncher& launcher)
    : WorkerLink(boot, options.isolation, launcher, Socket::pair()) {
  start_timeout_ = options.supervision.start_timeout;
  start_limit_ = after(start_timeout_);
  heartbeat_timeout_ = options.supervision.heartbeat_timeout;
}

WorkerLink::WorkerLink(const Boot& boot, Isolation isolation, const WorkerLauncher& launcher,
                       std::pair<Socket, Socket> ends)
    : channel_(std::make_shared<const Channel>(boot)), socket_(std::move(ends.first)) {
  if (isolation == Isolation::process) {
    process_ = launcher.launch(ends.second.file(), channel_->file());
    return;
  }
  thread_ended_ = std::make_shared<std::atomic<bool>>(false);
  std::thread([socket = std::move(ends.second), channel = channel_->file().duplicate(),
               ended = thread_ended_]() mutable {
    serve(socket, std::move(channel));
    *ended = true;
  }).detach();
}

WorkerLink::WorkerLink(const Boot& boot, Socket socket)
    : channel_(std::make_shared<const Channel>(boot)),
      socket_(std::move(socket)),
      thread_ended_(std::make_shared<std::atomic<bool>>(true)) {}

int WorkerLink::pid() const { return process_ ? process_->pid() : ::getpid(); }

std::array<pollfd, 2> WorkerLink::watched() const {
  return {{{socket_.file().get(), static_cast<short>(clogged_ ? POLLIN | POLLOUT : POLLIN), 0},
           process_ ? process_->watched() : pollfd{-1, 0, 0}}};
}

bool WorkerLink::warm(const Inventory& inventory) const {
  for (std::size_t i = 0; i < library_count; ++i) {
    const bool required = (inventory.required() & only(static_cast<Library>(i))) != 0;
    if (required && !readiness_.libraries[i]) return false;
  }
  return greeted_ && rehearsing_ == 0 && readiness_.version >= inventory.latest();
}

std::optional<Loss> WorkerLink::listen(Clock::time_point now) {
  std::array files = watched();
  files[0].revents =
      POLLIN;  // It stays if `poll` is refused, as under a tiny limit on descriptors.
  poll_until(files, now);
  const bool ended = files[1].revents != 0;
  bool heard = false;
  // Bounded, so that a babbling worker cannot keep the supervisor from its deadlines.
  for (int replies = 0; replies < 256 && (ended || files[0].revents != 0); ++replies) {
    Reply reply;
    File attached;
    const Traffic traffic = socket_.receive(reply, Blocking::no, &attached);
    if (traffic == Traffic::would_block && !ended) break;
    if (traffic != Traffic::moved) return death();
    if (auto loss = hear(reply, std::move(attached))) return loss;
    heard = true;
  }
  readiness_.version = acknowledged_ == sent_ ? fed_ : std::max(readiness_.version, acknowledged_);
  return check_heartbeat(heard, now);
}

std::optional<Loss> WorkerLink::check_heartbeat(bool heard, Clock::time_point now) {
  if (!process_ || !greeted_ || (!heard && now < next_check_)) return std::nullopt;
  silent_checks_ = heard ? 0 : silent_checks_ + 1;
  next_check_ = after(heartbeat_timeout_ / checks_per_timeout, now);
  if (silent_checks_ < checks_per_timeout) return std::nullopt;
  return Loss{{ErrorKind::device_lost, text("worker {} gave no sign of life for {} ms", pid(),
                                            heartbeat_timeout_.count())}};
}

std::optional<Loss> WorkerLink::hear(const Reply& reply, File attached) {
  const Error error = reply.error.decode();
  switch (reply.kind) {
    case Reply::Kind::hello:
      if (!are_plausible(
              {reply.free_memory, reply.bases.device, reply.bases.host, reply.bases.managed}) ||
          std::exchange(greeted_, true))
        break;
      bases_ = reply.bases;
      free_memory_ = reply.free_memory;
      return std::nullopt;
    case Reply::Kind::acknowledged:
      if (reply.version > sent_ || !are_plausible({reply.free_memory})) break;
      acknowledged_ = reply.version;
      free_memory_ = reply.free_memory;
      return std::nullopt;
    case Reply::Kind::library:
      if (static_cast<std::size_t>(reply.library) >= library_count ||
          reply.status > LibraryStatus::poisoned)
        break;
      readiness_.libraries[static_cast<std::size_t>(reply.library)] = {reply.status, error.what()};
      return std::nullopt;
    case Reply::Kind::rehearsed:
      if (rehearsing_-- == 0) break;
      return std::nullopt;
    case Reply::Kind::alive: return std::nullopt;
    case Reply::Kind::slab_refused:
      if (reply.version > sent_) break;
      refused_slabs_.insert(reply.version);
      return std::nullopt;
    case Reply::Kind::answers:
      if (greeted_ || !attached) break;
      answers_ = std::make_shared<const Socket>(std::move(attached));
      return std::nullopt;
    case Reply::Kind::stack_file:
      if (greeted_ || !attached) break;
      stack_file_ = std::move(attached);
      return std::nullopt;
    case Reply::Kind::crashed: return fault(error, /*on_host=*/true);
    case Reply::Kind::hardware_error:
      return Loss{
          .cause = {ErrorKind::device_lost, text("the GPU had a hardware error: {}", error.what())},
          .hardware_error = true};
    case Reply::Kind::device_hidden:
    case Reply::Kind::fatal:
      if (error.kind() == ErrorKind::fault) return fault(error, /*on_host=*/false);
      return Loss{
          .cause = {ErrorKind::device_lost, text("worker {} gave up: {}", pid(), error.what())},
          .device_hidden = reply.kind == Reply::Kind::device_hidden};
  }
  return Loss{
      {ErrorKind::device_lost, text("worker {} sent a message that makes no sense", pid())}};
}

// The driver reports a fault only after it has torn down the context's work. While one thread
// reports a crash, the other threads and the device run on.
Loss WorkerLink::fault(const Error& error, bool on_host) const {
  const bool under_mps = !on_host && channel_->boot().tenancy == Tenancy::mps;
  const char* kernel = under_mps ? "a kernel of this or another client of MPS" : "a kernel";
  return {.cause = {ErrorKind::fault, text("{} faulted: {}", kernel, error.what())},
          .stopped = !on_host,
          .source = under_mps ? Loss::Source::anybody : Loss::Source::own};
}

std::string WorkerLink::stack() const {
  std::string stack(stack_file_ ? max_stack_bytes : 0, '\0');
  const ssize_t size = ::pread(stack_file_.get(), stack.data(), stack.size(), 0);
  stack.resize(static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  return stack;
}

void WorkerLink::ask_for_stack() const {
  if (!stack_file_ || pid() == 0 || ::kill(pid(), stack_signal) != 0) return;
  pollfd hang_up{socket_.file().get(), POLLRDHUP, 0};
  poll_until({&hang_up, 1}, after(max_wait_for_stack));
}

Loss WorkerLink::death() {
  // A process closes its sockets a moment before it can be reaped and asked how it ended.
  const bool reaped = nap_until([&] { return gone(); }, after(std::chrono::milliseconds(5)));
  const std::string ending = reaped && process_ ? process_->ending() : "ended unexpectedly";
  return {.cause = {ErrorKind::device_lost, text("worker {} {}", pid(), ending)},
          .stopped = reaped};
}

void WorkerLink::feed(const Inventory& inventory, bool spare) try {
  clogged_ = false;
  feed_again_at_ = never;
  const std::uint64_t latest = inventory.latest();
  if (!greeted_ || fed_ >= latest) return;
  while (const auto entry = inventory.next_after(fed_)) {
    // The serving worker meets each command soon enough.
    const bool rehearsal = entry->request.kind == Request::Kind::rehearse;
    if (spare || !rehearsal) {
      const Traffic traffic = socket_.send(entry->request, Blocking::no,
                                           entry->attachment ? entry->attachment(bases_) : File());
      clogged_ = traffic == Traffic::would_block;
      if (traffic != Traffic::moved) return;  // `listen` finds a closed socket.
      sent_ = entry->request.version;
      if (rehearsal) ++rehearsing_;
      if (entry->request.kind == Request::Kind::set_up) {
        set_up_sent_ = sent_;
        start_limit_ = after(start_timeout_);
      }
    }
    fed_ = entry->request.version;
  }
  fed_ = std::max(fed_, latest);
  if (acknowledged_ == sent_) readiness_.version = fed_;
} catch (const Error&) {
  // A busy server runs out of descriptors now and then, which is no reason to lose its device.
  feed_again_at_ = after(std::chrono::milliseconds(10));
}

void WorkerLink::measure() const {
  socket_.send(Request{.kind = Request::Kind::measure, .version = sent_}, Blocking::no);
}

void WorkerLink::kill() {
  if (process_) process_->kill();
  socket_.hang_up();
}

bool WorkerLink::gone() { return process_ ? process_->reap() : thread_ended_->load(); }

}  // namespace outlive::detail
