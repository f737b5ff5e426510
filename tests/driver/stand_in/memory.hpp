#pragma once

// Device memory is shared memory of the host. A table says what the device can reach of it.

#include <cstddef>

#include "driver/stand_in/machine.hpp"

namespace stand_in {

enum class Use : bool { read, write };

// Where the host has these bytes of the device's. If the device may not use them so, this throws
// CUDA_ERROR_ILLEGAL_ADDRESS.
std::byte* reach(CUdeviceptr address, std::size_t size, Use use);

// The same for an operand of a copy, which may also be a host pointer. It is null for pageable
// memory, and a bad operand is CUDA_ERROR_INVALID_VALUE.
std::byte* copy_operand(CUdeviceptr address, std::size_t size, Use use);

// Stores into each byte that the device may write.
void overwrite_all_in_reach();

}  // namespace stand_in
