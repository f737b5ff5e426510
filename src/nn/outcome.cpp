#include "nn/outcome.hpp"

#include "os/waiting.hpp"

namespace outlive::nn {

Outcome outcome_of(const Error& error, const Health& health, std::uint64_t generation,
                   bool isolates) {
  const auto names_a_culprit = [](const Error& each) {
    return each.kind() == ErrorKind::fault || each.kind() == ErrorKind::timeout;
  };
  if (names_a_culprit(error)) return Outcome::suspect;
  const ErrorKind kind = error.kind();
  if (kind != ErrorKind::device_lost && kind != ErrorKind::stale_buffer &&
      kind != ErrorKind::aborted && kind != ErrorKind::device_failed)
    return Outcome::stopped;
  if (kind == ErrorKind::device_failed && health.state == DeviceState::failed && !health.retry_time)
    return Outcome::stopped;

  // If nothing has happened to the device, the error may well come again each time.
  if (health.generation == generation && !is_cooling_down(health))
    return kind == ErrorKind::aborted ? Outcome::aborted : Outcome::suspect;
  if (kind == ErrorKind::stale_buffer || !error.may_have_run()) return Outcome::bystander;
  return isolates && health.last_error && names_a_culprit(*health.last_error) ? Outcome::bystander
                                                                              : Outcome::suspect;
}

bool is_cooling_down(const Health& health) {
  return health.state == DeviceState::failed && health.retry_time;
}

void await_cool_down(const Device& device) {
  detail::nap_interruptibly([&] { return !is_cooling_down(device.health()); }, detail::never);
}

}  // namespace outlive::nn
