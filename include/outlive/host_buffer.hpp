#pragma once

#include <atomic>
#include <cstddef>
#include <utility>

#include <outlive/view.hpp>

namespace outlive {
namespace detail {

struct Source;
template <class Container>
class SinkFor;

// The untyped half of a HostBuffer.
struct PinnedMemory {
  View view;
  void* data = nullptr;
  const std::atomic<int>* uploads = nullptr;  // Submitted jobs that still read it.

  OUTLIVE_API void wait_for_uploads() const;
};

}  // namespace detail

/// Asks a download for a HostBuffer in place of a vector.
inline constexpr struct Pinned {
} pinned;

/// Pinned host memory from a device's pool, which the device reads or writes with no extra copy. It
/// is a contiguous range. Copies share the memory; it returns to the pool when the last copy, and
/// the last job that uses it, is gone.
///
/// Access through a non-const HostBuffer first waits until submitted uploads have finished with it.
/// A pointer or span that was taken before the upload is not guarded. Any thread may use its own
/// copy, and threads that share elements order their accesses as they would for an array.
template <Element T>
class HostBuffer {
 public:
  using value_type = T;

  HostBuffer() = default;

  std::size_t size() const noexcept {
    return memory_.view.valid() ? static_cast<std::size_t>(memory_.view.shape()[0]) : 0;
  }

  const T* data() const noexcept { return static_cast<const T*>(memory_.data); }
  const T* begin() const noexcept { return data(); }
  const T* end() const noexcept { return data() + size(); }
  const T& operator[](std::size_t index) const noexcept { return data()[index]; }

  T* data() {
    if (memory_.view.valid() && memory_.uploads->load(std::memory_order_acquire) != 0) {
      memory_.wait_for_uploads();
    }
    return static_cast<T*>(memory_.data);
  }
  T* begin() { return data(); }
  T* end() { return data() + size(); }
  T& operator[](std::size_t index) { return data()[index]; }

 private:
  friend class Device;
  friend struct detail::Source;
  friend class detail::SinkFor<HostBuffer>;

  explicit HostBuffer(detail::PinnedMemory memory) : memory_(std::move(memory)) {}

  detail::PinnedMemory memory_;
};

}  // namespace outlive
