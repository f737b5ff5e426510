#include "device/reclaimable.hpp"

#include "core/internals.hpp"
#include "device/runtime.hpp"

namespace outlive::detail {

Reclaimable::Reclaimable(const Device& device)
    : runtime_(Internals::runtime(device).shared_from_this()) {}

Reclaimable::~Reclaimable() {
  // In a forked child, the lock may belong to a thread that is not there.
  if (!runtime_->inherited()) keep(nullptr);
}

void Reclaimable::keep(std::shared_ptr<void> object) const {
  runtime_->reclaimables().assign(*this, std::move(object));
}

// Both of these destroy the old objects after they have unlocked.

void ReclaimableSet::assign(const Reclaimable& owner, std::shared_ptr<void> object) {
  decltype(objects_)::node_type old;
  const std::scoped_lock lock(mutex_);
  old = objects_.extract(&owner);
  if (object) objects_.emplace(&owner, std::move(object));
}

bool ReclaimableSet::reclaim() {
  decltype(objects_) old;
  const std::scoped_lock lock(mutex_);
  old.swap(objects_);
  return !old.empty();
}

}  // namespace outlive::detail
