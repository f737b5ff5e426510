#include "device/monitor.hpp"

namespace outlive::detail {

struct Monitor::Watcher {
  std::function<void(const Health&)> callback;
  std::recursive_mutex calling;  // A callback may end its own subscription.
  bool subscribed = true;

  void call(const Health& health) {
    const std::scoped_lock lock(calling);
    try {
      if (subscribed) callback(health);
    } catch (...) {
      return;  // It has no future to fail, and must not end the completion thread.
    }
  }
};

Health Monitor::health() const {
  const std::scoped_lock lock(mutex_);
  return health_;
}

void Monitor::set(const Health& health) {
  std::unique_lock lock(mutex_);
  const bool changed = health.state != health_.state || health.generation != health_.generation ||
                       health.retry_time != health_.retry_time;
  health_ = health;
  if (!changed) return;
  const auto watchers = watchers_;
  lock.unlock();
  first_(health);
  for (const std::weak_ptr<Watcher>& watcher : watchers) {
    driver_.post([watcher, health] {
      if (const auto alive = watcher.lock()) alive->call(health);
    });
  }
}

std::shared_ptr<void> Monitor::watch(std::function<void(const Health&)> callback) {
  auto watcher = std::make_shared<Watcher>();
  watcher->callback = std::move(callback);
  const std::scoped_lock lock(mutex_);
  std::erase_if(watchers_, [](const auto& each) { return each.expired(); });
  watchers_.push_back(watcher);
  return {watcher.get(), [watcher](void* /*same*/) {
            const std::scoped_lock calling(watcher->calling);
            watcher->subscribed = false;
          }};
}

}  // namespace outlive::detail
