#include "device/journal/journal.hpp"

#include "core/format.hpp"
#include "device/journal/writer.hpp"

namespace outlive::detail {
namespace {

constexpr std::uint64_t max_backlog = 1 << 14;
constexpr std::uint64_t max_unflushed = 1 << 10;

}  // namespace

Journal::Journal(const Memory& memory, const Telemetry& telemetry, const DeviceOptions& options)
    : telemetry_(telemetry),
      options_(options),
      writer_(std::make_unique<journal::Writer>(*options.journal, memory)) {}

Journal::~Journal() = default;

void Journal::begin(std::shared_ptr<Driver> device) {
  const std::scoped_lock lock(order_);
  device_ = device;
  post([this, device = std::move(device)] { writer_->begin(device->info(), options_); });
}

void Journal::stop(Clock::time_point limit) {
  stopping_ = true;
  thread_.stop(limit);
}

// Under `order_`. The message keeps the device, and so this, alive.
void Journal::post(std::function<void()> write, std::function<void()> release) {
  const std::uint64_t count = ++posted_;
  Actor::Message message = [this, count, write = std::move(write), release,
                            alive = device_.lock()]() mutable {
    const bool flushes = count == posted_ || count - flushed_ >= max_unflushed;
    try {
      if (!failed_) write();
      if (!failed_ && flushes) options_.journal->flush();
    } catch (...) {
      failure_ = Error::current();
      failed_ = true;
      telemetry_.log(LogEntry::Level::error, text("the journal has ended: {}", failure_->what()));
    }
    if (release) release();
    write = release = nullptr;
    written_ = count;
    if (flushes) flushed_ = count;
  };
  if (thread_.post(std::move(message))) return;
  --posted_;
  if (release) release();
}

bool Journal::admit(WorkPointer& work, Scheduler& scheduler) {
  const auto copy = std::make_shared<Work>();
  copy->program = work->program;
  copy->gate = work->gate;
  copy->swapped = work->swapped;
  copy->label = work->label;
  copy->options = work->options;
  const std::scoped_lock lock(order_);
  copy->number = work->number = jobs_ + 1;
  if (!scheduler.admit(work)) return false;
  ++jobs_;
  count_uploads(copy->program, 1);
  post(
      [this, copy] {
        // Another device has yet to fill what this uploads.
        if (copy->gate) nap_until([&] { return copy->gate->ready() || stopping_; }, never);
        writer_->submitted(*copy);
      },
      [copy] { count_uploads(copy->program, -1); });
  return true;
}

void Journal::ended(const Work& work) {
  journal::Ended result{.number = work.number, .sent = work.attempts > 0};
  std::vector<View> downloads;
  if (work.failure) {
    result.failed = true;
    result.error = work.failure->error.kind();
    result.message = work.failure->error.what();
  } else {
    downloads = journal::downloads_of(work.program);
  }
  // A HostBuffer is handed over at once, and its owner's writes wait for this.
  const auto hold = [downloads](int change) {
    for (const View& view : downloads)
      static_cast<Block&>(*Internals::allocation(view)).uploads += change;
  };
  hold(1);
  const std::scoped_lock lock(order_);
  post([this, result, downloads] { writer_->ended(result, downloads); }, [hold] { hold(-1); });
}

bool Journal::has_room() const {
  const std::uint64_t written = written_;
  return posted_ - written < max_backlog;
}

void Journal::catch_up() const {
  const std::uint64_t posted = posted_;
  nap_interruptibly([&] { return written_ >= posted || stopping_; }, never);
}

void Journal::flush() const {
  const std::uint64_t posted = posted_;
  nap_interruptibly([&] { return flushed_ >= posted || stopping_; }, never);
  if (failed_) failure_->rethrow();
}

}  // namespace outlive::detail
