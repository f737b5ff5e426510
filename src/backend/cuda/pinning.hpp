#pragma once

// How the device reaches a worker's host memory. As a rule that is pinned, and has the same address
// on both sides. This also keeps track of the exceptions, for the whole process. Any thread may
// call.

#include <cstddef>
#include <span>

#include "os/address_space.hpp"

namespace outlive::detail::cuda {

enum class Reach : std::uint8_t {
  direct,    // Kernels and copies take the host's address. So they do for device memory.
  aliased,   // It is pinned, but kernels need another address.
  pageable,  // Only the driver's copies reach it, and those may wait for their stream.
};

Reach reach_of(const void* address);

// The address that a kernel needs. Throws `out_of_memory` for pageable memory.
void* device_address(const void* address);

// Holds a range pinned, as far as the card and the system allow. A context must be current.
//
// Read-only memory is never pinned for writing. Where the card cannot pin it read-only, it stays
// pageable, which keeps it from stray stores just as well.
class Pin {
 public:
  enum class Need : bool { optional, required };

  // Where the driver refuses, this throws only if the pin is `required`.
  Pin(int ordinal, std::span<std::byte> memory, Protection protection, Need need);
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;
  ~Pin();

 private:
  std::byte* memory_;
  Reach reach_ = Reach::pageable;
};

}  // namespace outlive::detail::cuda
