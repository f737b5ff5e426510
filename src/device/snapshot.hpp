#pragma once

#include <mutex>

#include <outlive/snapshot.hpp>

#include "device/runtime.hpp"

namespace outlive {

// An update always writes `draft` and a restore always reads `good`. When an update succeeds the
// two blocks trade memory, so which copy a restore means is settled in its turn, not at its submit.
struct Snapshot::Copies {
  Copies(detail::Runtime& owner, std::vector<View> originals);

  View copy_of(std::size_t index, const std::shared_ptr<detail::Block>& block) const;

  std::shared_ptr<detail::Runtime> runtime;
  std::vector<View> views;
  std::vector<std::int64_t> offsets;
  std::shared_ptr<detail::Block> good;
  std::shared_ptr<detail::Block> draft;
  std::mutex mutex;
  Future<void> updated;
};

}  // namespace outlive
