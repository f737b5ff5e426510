#pragma once

#include <cuda.h>

#include <memory>

#include "os/address_space.hpp"

namespace outlive::detail::cuda {

// Of a whole slab, at reserved addresses. Nothing can reach it until it is given access.
void map_memory(CUdeviceptr address, std::int64_t size, const File& memory);
void set_access(CUdeviceptr address, std::int64_t size, int ordinal, Protection protection);

// `Platform::map`, in the primary context, which is the one that other frameworks use.
std::shared_ptr<std::byte> open_window(int ordinal, const File& memory, std::int64_t size,
                                       Protection protection);

}  // namespace outlive::detail::cuda
