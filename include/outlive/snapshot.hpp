#pragma once

/// \file
/// A Snapshot keeps the contents of ordinary buffers through a fault.

#include <memory>

#include <outlive/future.hpp>

namespace outlive {

/// A Snapshot is a sealed copy of some views, from `Device::snapshot`. It holds room for two
/// copies, so that an update that fails leaves the last good one. Copies of a Snapshot share it;
/// any thread may call.
///
/// Updates and restores take effect in the order of submission, like all other work.
class OUTLIVE_API Snapshot {
 public:
  /// Makes an empty handle. Every use but assignment and `valid` throws.
  Snapshot() = default;

  /// Tells whether it refers to anything.
  bool valid() const noexcept { return copies_ != nullptr; }

  /// Copies the views again, as an exclusive job. Fails if one of them is stale.
  Future<void> update() const;

  /// Returns the future of the latest update, or of the first copy.
  Future<void> updated() const;

  /// Writes the last good copy back, which makes the views valid again. It is replayable.
  Future<void> restore() const;

 private:
  friend class Device;

  struct Copies;
  Copies& copies() const;

  std::shared_ptr<Copies> copies_;
};

}  // namespace outlive
