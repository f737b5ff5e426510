#include "device/internal_memory.hpp"

#include "device/transfers.hpp"

namespace outlive::detail {

View internal_array(const Device& device, DType dtype, const Shape& shape) {
  return zeroed(
      Internals::runtime(device).allocate(Placement::device, dtype, shape, {.internal = true}));
}

View internal_copy(const Device& device, std::span<const unsigned char> bytes) {
  View copy = Internals::runtime(device).allocate(Placement::device, DType::u8, {bytes.size()},
                                                  {.internal = true});
  device.upload(copy, bytes);
  return copy;
}

}  // namespace outlive::detail
