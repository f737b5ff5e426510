#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <tuple>
#include <utility>

namespace outlive::detail {

// A few plans, of which the least recently used makes room. The key must hold all that a plan
// depends on. One thread at a time.
template <class Key, class Plan>
class PlanCache {
 public:
  explicit PlanCache(std::size_t capacity) : capacity_(capacity) {}

  // Makes `Plan(key)` if it has none. The reference is good until the next call.
  Plan& get(const Key& key) {
    const auto found = std::ranges::find(plans_, key, &std::pair<Key, Plan>::first);
    if (found != plans_.end()) {
      plans_.splice(plans_.begin(), plans_, found);
    } else {
      if (plans_.size() == capacity_) plans_.pop_back();
      plans_.emplace_front(std::piecewise_construct, std::tie(key), std::tie(key));
    }
    return plans_.front().second;
  }

 private:
  std::size_t capacity_;
  std::list<std::pair<Key, Plan>> plans_;
};

}  // namespace outlive::detail
