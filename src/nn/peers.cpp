#include "nn/peers.hpp"

#include <algorithm>

#include "core/interruption.hpp"

namespace outlive::nn {

std::int64_t Peers::least_of(std::int64_t own) const {
  if (alone()) return own;
  const detail::Uninterrupted in_step_with_the_others;
  return std::ranges::min(world_.gather(own).get());
}

bool Peers::all_have(std::int64_t own) const {
  if (alone()) return true;
  const detail::Uninterrupted in_step_with_the_others;
  return std::ranges::count(world_.gather(own).get(), own) == world_.size();
}

Peers::Agreement Peers::agree(Outcome own, std::int64_t steps) const {
  const detail::Uninterrupted in_step_with_the_others;
  if (own != Outcome::fine) world_.abort("the Trainer was interrupted");
  const std::vector all = world_.gather(steps * 8 + static_cast<int>(own)).get();
  const auto outcome_in = [](std::int64_t number) { return static_cast<Outcome>(number % 8); };
  const auto worst = std::ranges::max_element(all, {}, outcome_in);
  return {outcome_in(*worst), worst - all.begin(), std::ranges::min(all) / 8};
}

// A rebuild fails on all ranks if the device of one cools down meanwhile. Connecting may itself be
// what loses the workers, so each try counts as an attempt.
void Peers::rebuild(int max_attempts, const std::function<void()>& await_devices) const {
  for (int attempts = 1;; ++attempts) {
    const Health before = device_.health();
    const Failure failure = failure_of([&] {
      const detail::Uninterrupted in_step_with_the_others;
      world_.rebuild().get();
    });
    if (!failure) return;
    const Health after = device_.health();
    const bool undisturbed = !is_cooling_down(before) && !is_cooling_down(after) &&
                             before.generation == after.generation;
    if (least_of(undisturbed ? 1 : 0) == 1 || attempts == max_attempts) failure->rethrow();
    await_devices();
  }
}

}  // namespace outlive::nn
