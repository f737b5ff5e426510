#include "core/interruption.hpp"

#include <utility>

namespace outlive::detail {
namespace {

constexpr std::chrono::milliseconds period{50};

thread_local Interruption* current = nullptr;

}  // namespace

Interruption::Interruption(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(current, this)) {}

Interruption::~Interruption() { current = outer_; }

Clock::time_point Interruption::due() {
  if (current == nullptr) return never;
  // A short wait is not worth the check, which may have to wait for Python's lock.
  if (current->due_ == Clock::time_point()) current->due_ = after(period);
  return current->due_;
}

void Interruption::poll() {
  if (Clock::now() < due()) return;
  // Waits within the check, or in the clean-up after it has thrown, must not check again.
  current->due_ = never;
  current->check_();
  current->due_ = after(period);
}

Uninterrupted::Uninterrupted() : outer_(std::exchange(current, nullptr)) {}

Uninterrupted::~Uninterrupted() { current = outer_; }

}  // namespace outlive::detail
