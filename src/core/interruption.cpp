#include "core/interruption.hpp"

#include <utility>

namespace outlive::detail {
namespace {

thread_local Interruption* current = nullptr;

}  // namespace

Interruption::Interruption(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(current, this)) {}

Interruption::~Interruption() { current = outer_; }

void Interruption::poll() {
  Interruption* const self = current;
  if (self == nullptr || self->due_ == never) return;
  const auto now = Clock::now();
  // A short wait is not worth the check, which may have to wait for Python's lock.
  if (self->due_ == Clock::time_point()) self->due_ = now + period;
  if (now < self->due_) return;
  // Waits within the check, or in the clean-up after it has thrown, must not check again.
  self->due_ = never;
  self->check_();
  self->due_ = now + period;
}

}  // namespace outlive::detail
