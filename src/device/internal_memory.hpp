#pragma once

// Device memory for the runtime's own use, such as a plan's arena or a Batcher's buffers. It never
// shares a slab with users' buffers, so a kernel that runs past one of those faults in the gap
// between slabs before it gets here.

#include <span>

#include <outlive/device.hpp>

namespace outlive::detail {

// A new array of zeros.
View internal_array(const Device& device, DType dtype, const Shape& shape);

// A new array with any contents, for commands that write it before they read it.
View internal_scratch(const Device& device, DType dtype, const Shape& shape);

// A new array of u8 that holds `bytes`.
View internal_copy(const Device& device, std::span<const unsigned char> bytes);

}  // namespace outlive::detail
