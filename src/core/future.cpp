#include <utility>

#include "core/driver.hpp"
#include "core/interruption.hpp"
#include "core/time.hpp"

namespace outlive::detail {
namespace {

thread_local bool on_completion_thread = false;
thread_local Driver* resolving_for = nullptr;

}  // namespace

ResolvingFor::ResolvingFor(Driver& driver) : outer_(std::exchange(resolving_for, &driver)) {}

ResolvingFor::~ResolvingFor() { resolving_for = outer_; }

void become_completion_thread() { on_completion_thread = true; }

StateBase::StateBase(std::shared_ptr<Driver> driver) : driver_(std::move(driver)) {}

bool StateBase::wait_until(Clock::time_point limit) {
  if (ready()) return true;
  if (on_completion_thread) {
    throw Error(ErrorKind::would_deadlock,
                "cannot wait for a future on a device's completion thread: use then() or co_await, "
                "or give the continuation an executor");
  }
  if (driver_) driver_->assist(*this, limit);
  if (ready()) return true;
  attend();
  const auto resolves_by = [&](Clock::time_point end) {
    std::unique_lock lock(mutex_);
    return resolved_.wait_until(lock, end, [&] { return ready(); });
  };
  return wait_interruptibly(resolves_by, limit);
}

bool StateBase::wait_for(std::chrono::duration<double> limit) {
  return limit.count() > 0 ? wait_until(after(limit)) : ready();
}

bool StateBase::fail(const Error& error) {
  auto lock = claim();
  if (!lock) return false;
  error_ = error;
  publish(std::move(lock));
  return true;
}

bool StateBase::cancel() {
  // Only the device knows whether the work has begun.
  return fail(Error(ErrorKind::cancelled, "the future was cancelled", /*may_have_run=*/true));
}

void StateBase::on_ready(std::function<void()> callback) {
  if (const auto lock = claim()) {
    callbacks_.push_back(std::move(callback));
    return;
  }
  callback();
}

void StateBase::continue_with(std::function<void()> continuation) {
  on_ready([own = driver_, continuation = std::move(continuation)]() mutable {
    Driver* const driver = own ? own.get() : resolving_for;
    if (driver == nullptr) return continuation();
    driver->post(std::move(continuation));
  });
  attend();
}

void StateBase::attend() {
  if (driver_ && !ready()) driver_->attend();
}

std::unique_lock<std::mutex> StateBase::claim() {
  std::unique_lock lock(mutex_);
  if (ready()) lock.unlock();
  return lock;
}

void StateBase::publish(std::unique_lock<std::mutex> lock) {
  ready_.store(true, std::memory_order_release);
  const auto callbacks = std::move(callbacks_);
  lock.unlock();
  resolved_.notify_all();
  for (const auto& callback : callbacks) callback();
}

}  // namespace outlive::detail
