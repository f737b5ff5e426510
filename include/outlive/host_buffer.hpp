#pragma once

/// \file
/// A HostBuffer is host memory that transfers use with no extra copy.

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

/// A HostBuffer is pinned host memory from a device's pool, which the device reads or writes with
/// no extra copy. It is a contiguous range. Copies share the memory; it returns to the pool when
/// the last copy, and the last job that uses it, is gone.
///
/// Access through a non-const HostBuffer first waits until submitted uploads have finished with it.
/// A pointer or span that was taken before the upload is not guarded. Any thread may use its own
/// copy, and threads that share elements order their accesses as they would for an array.
template <Element T>
class HostBuffer {
 public:
  using value_type = T;

  /// Makes an empty buffer.
  HostBuffer() = default;

  /// Returns the number of elements.
  std::size_t size() const noexcept {
    return memory_.view.valid() ? static_cast<std::size_t>(memory_.view.shape()[0]) : 0;
  }

  /// Points to the elements for reading, without waiting.
  const T* data() const noexcept { return static_cast<const T*>(memory_.data); }

  /// Points to the first element for reading.
  const T* begin() const noexcept { return data(); }

  /// Points past the last element for reading.
  const T* end() const noexcept { return data() + size(); }

  /// Reads one element, without waiting.
  const T& operator[](std::size_t index) const noexcept { return data()[index]; }

  /// Waits for its submitted uploads, and then points to the elements.
  T* data() {
    if (memory_.view.valid() && memory_.uploads->load(std::memory_order_acquire) != 0) {
      memory_.wait_for_uploads();
    }
    return static_cast<T*>(memory_.data);
  }

  /// Waits in the same way, and points to the first element.
  T* begin() { return data(); }

  /// Waits in the same way, and points past the last element.
  T* end() { return data() + size(); }

  /// Waits in the same way, and returns one element.
  T& operator[](std::size_t index) { return data()[index]; }

 private:
  friend class Device;
  friend struct detail::Source;
  friend class detail::SinkFor<HostBuffer>;

  explicit HostBuffer(detail::PinnedMemory memory) : memory_(std::move(memory)) {}

  detail::PinnedMemory memory_;
};

}  // namespace outlive
