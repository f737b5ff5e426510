#pragma once

// Device memory that is kept only to save time. The device takes it back before it would refuse an
// allocation, and when it is trimmed.

#include <map>
#include <memory>
#include <mutex>

#include <outlive/device.hpp>

namespace outlive::detail {

class Runtime;

// Keeps one object alive until the device needs its memory. Its owner refers to that object by a
// weak pointer, and makes it again when it is gone. Any thread may call.
class Reclaimable {
 public:
  explicit Reclaimable(const Device& device);
  Reclaimable(const Reclaimable&) = delete;
  Reclaimable& operator=(const Reclaimable&) = delete;
  ~Reclaimable();

  // Replaces the object that it kept before.
  void keep(std::shared_ptr<void> object) const;

 private:
  std::shared_ptr<Runtime> runtime_;
};

// The objects of one device's Reclaimables. Any thread may call.
class ReclaimableSet {
 public:
  // A null object removes the owner's entry.
  void assign(const Reclaimable& owner, std::shared_ptr<void> object);

  // Lets go of all objects, and returns whether there were any.
  bool reclaim();

 private:
  std::mutex mutex_;
  std::map<const Reclaimable*, std::shared_ptr<void>> objects_;
};

}  // namespace outlive::detail
