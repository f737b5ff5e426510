#include "device/internal_memory.hpp"

#include "device/transfers.hpp"

namespace outlive::detail {

View internal_array(const Device& device, DType dtype, const Shape& shape) {
  return zeroed(internal_scratch(device, dtype, shape));
}

View internal_scratch(const Device& device, DType dtype, const Shape& shape) {
  return Internals::runtime(device).allocate(Placement::device, dtype, shape, {.internal = true});
}

View internal_copy(const Device& device, std::span<const unsigned char> bytes) {
  View copy = internal_scratch(device, DType::u8, {bytes.size()});
  device.upload(copy, bytes);
  return copy;
}

}  // namespace outlive::detail
