#pragma once

/// \file
/// Views and buffers refer to the memory of a device.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include <outlive/dtype.hpp>
#include <outlive/shape.hpp>

namespace outlive {
namespace detail {
struct Allocation;
}

/// A View is a strided window on device memory. Copies share the memory and keep it alive, as does
/// work that uses it, so a view may be dropped at any time. It is immutable, and so safe to share
/// between threads.
///
/// Strides count elements, and may be zero or negative. A transpose or column-major data is a
/// choice of strides. Whatever would reach outside the view throws `invalid_argument`.
class OUTLIVE_API View {
 public:
  /// Makes a view that refers to no memory.
  View() = default;

  /// Tells whether it refers to anything.
  bool valid() const noexcept { return allocation_ != nullptr; }

  /// Returns the type of its elements.
  DType dtype() const noexcept { return dtype_; }

  /// Returns the length of each axis.
  const Shape& shape() const noexcept { return shape_; }

  /// Returns the step along each axis, in elements.
  const Shape& strides() const noexcept { return strides_; }

  /// Returns the number of axes.
  std::size_t rank() const noexcept { return shape_.size(); }

  /// Returns the number of elements.
  std::int64_t size() const noexcept;

  /// Tells whether the elements lie in row-major order with no gaps.
  bool contiguous() const noexcept;

  /// Tells whether workers map this memory read-only, so that it outlives them.
  bool sealed() const noexcept;

  /// Returns the first elements of this contiguous view, as a row-major array.
  View view(const Shape& shape) const;

  /// Returns any window on this contiguous view. `offset` is the index of the window's first
  /// element.
  View view(const Shape& shape, const Shape& strides, Index offset = 0) const;

  /// Takes every `step`-th index along one axis, from `begin` up to but without `end`. `step` may
  /// be negative.
  View slice(Index axis, Index begin, Index end, Index step = 1) const;

  /// Reorders the axes, so that axis i of the result is axis `order[i]` of this view.
  View permute(const Shape& order) const;

  /// Swaps the last two axes.
  View transpose() const;

  /// Repeats elements to fill `shape`, by NumPy's rule. Repeated elements can only be read.
  View broadcast(const Shape& shape) const;

 private:
  friend struct detail::Internals;

  std::shared_ptr<detail::Allocation> allocation_;
  std::int64_t offset_ = 0;  // Bytes from the start of the allocation to the first element.
  Shape shape_{0};
  Shape strides_{1};
  DType dtype_ = DType::f32;
};

/// A Buffer is a contiguous, one-dimensional View whose element type is known at compile time. It
/// is shared as a View is.
template <Element T>
class Buffer : public View {
 public:
  using value_type = T;

  /// Makes a buffer that refers to no memory.
  Buffer() = default;

  /// Returns the `count` elements from `offset` on, in the same memory.
  Buffer subrange(Index offset, Index count) const { return Buffer(view({count}, {1}, offset)); }

 private:
  friend class Device;

  explicit Buffer(View whole) : View(std::move(whole)) {}
};

}  // namespace outlive
