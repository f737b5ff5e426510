#include <algorithm>

#include <outlive/placement.hpp>

#include "core/format.hpp"

namespace outlive {
namespace {

using detail::text;
using Candidates = std::span<const DevicePool::Candidate>;

// Empty if the device will do.
std::string objection(DeviceState state, const Load& load, const PlacementHints& hints) {
  if (state == DeviceState::failed || state == DeviceState::closed) return text("is {}", state);
  const auto [major, minor] = load.compute_capability;
  if (std::tie(major, minor) <
      std::tie(hints.compute_capability.major, hints.compute_capability.minor))
    return text("has compute capability {}.{}", major, minor);
  const MemoryUse& pool = load.memory;
  const std::int64_t free = std::min(pool.limit, pool.reserved + load.free_memory) - pool.in_use;
  return free < hints.free_memory ? text("has {} free", detail::byte_count(free)) : "";
}

// The finalizer of SplitMix64.
std::uint64_t mixed(std::uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

}  // namespace

DevicePool::Policy DevicePool::round_robin() {
  return [turn = std::make_shared<std::atomic<std::size_t>>()](
             Candidates all, const PlacementHints& /*hints*/) { return (*turn)++ % all.size(); };
}

DevicePool::Policy DevicePool::least_loaded() {
  return [turn = std::make_shared<std::atomic<std::size_t>>()](Candidates all,
                                                               const PlacementHints& /*hints*/) {
    std::vector<std::size_t> best;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (!best.empty() && all[i].load.queue_depth < all[best[0]].load.queue_depth) best.clear();
      if (best.empty() || all[i].load.queue_depth == all[best[0]].load.queue_depth)
        best.push_back(i);
    }
    return best[(*turn)++ % best.size()];
  };
}

// Rendezvous hashing: each device draws a lot for the key, and the highest wins.
DevicePool::Policy DevicePool::by_key() {
  return [](Candidates all, const PlacementHints& hints) {
    std::uint64_t hash = hints.key.size();
    for (const unsigned char letter : hints.key) hash = mixed(hash + letter);
    const auto lot = [&](const Candidate& each) { return mixed(hash ^ mixed(each.index + 1)); };
    return static_cast<std::size_t>(std::ranges::max_element(all, {}, lot) - all.begin());
  };
}

DevicePool::DevicePool(std::vector<Device> devices, Policy policy)
    : devices_(std::move(devices)), policy_(std::move(policy)) {
  if (devices_.empty() || !policy_) detail::refuse("DevicePool: it needs a device and a policy");
}

DevicePool::Candidate DevicePool::pick(const PlacementHints& hints) const {
  std::vector<Candidate> ready;
  std::vector<Candidate> restarting;
  std::vector<Candidate> stalled;
  std::string reasons;
  for (std::size_t index = 0; index < devices_.size(); ++index) {
    const Device& device = devices_[index];
    const DeviceState state = device.health().state;
    const Load load = device.load();
    if (const std::string why = objection(state, load, hints); !why.empty()) {
      reasons += text("; {} ({}) {}", index, device.info().name, why);
    } else {
      (state == DeviceState::ready     ? ready
       : state == DeviceState::stalled ? stalled
                                       : restarting)
          .push_back({index, device, load});
    }
  }
  const std::vector<Candidate>& all = !ready.empty()        ? ready
                                      : !restarting.empty() ? restarting
                                                            : stalled;
  if (all.empty()) detail::raise(ErrorKind::unavailable, "pick: no device will do{}", reasons);
  const std::size_t chosen = policy_(all, hints);
  if (chosen >= all.size())
    detail::refuse("pick: the policy chose place {} among {} candidates", chosen, all.size());
  return all[chosen];
}

}  // namespace outlive
