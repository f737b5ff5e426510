#pragma once

#include <bit>

#include "codegen/kernels/loop_task.cuh"
#include "codegen/strided/loops.hpp"

namespace outlive::detail::codegen {

// The least k for which 2^k is at least `count`.
inline int bits_to_cover(std::int64_t count) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1)));
}

// Makes the task of a strided kernel: a slot for each operand and result, and as few axes as their
// strides allow.
class LoopLayout {
 public:
  // `name` is for errors. Both must outlive it.
  LoopLayout(const std::string& name, const Shape& shape) : name_(name), shape_(shape) {}

  // These return the strides of what they add, along the axes of the shape.
  Shape add(const LoopOperand& operand);
  Shape add(const View& view);

  // Appends axes of the shape to those of the loop, after the last `add`. The first is the
  // innermost. It drops those of one element, and joins neighbours that every slot steps through as
  // one, but always appends at least one.
  loops::AxisRange append_axes(const Shape& axes);

  // How many elements these axes of the loop have.
  std::int64_t count(loops::AxisRange axes) const;

  loops::Loop& loop() { return task_.loop; }
  const loops::Loop& loop() const { return task_.loop; }
  const loops::Slot& slot(std::size_t which) const { return task_.slots[which]; }
  std::span<const std::byte> bytes() const;

 private:
  // A kernel's parameters take up to 4 KiB.
  static constexpr std::size_t max_slots = 40;

  loops::Slot& add_slot(const Shape& strides);

  const std::string& name_;
  const Shape& shape_;
  std::size_t slots_ = 0;
  int axes_ = 0;

  // Only the slots in use are ever set, since a small operation would notice the cost.
  loops::Task<max_slots> task_;
  std::array<std::array<std::int64_t, max_rank>, max_slots> strides_;
};

}  // namespace outlive::detail::codegen
