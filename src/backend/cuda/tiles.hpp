#pragma once

#include <optional>

#include "backend/cuda/kernels/tiles.hpp"
#include "backend/cuda/own_kernel.hpp"

namespace outlive::detail::cuda {

// Nothing if the walk already reads and writes neighbours together, or is too short to gain.
// Elements have `size` bytes.
std::optional<Tiles> plan_tiles(Walk walk, int size);

OwnKernel::Geometry geometry_of(const Tiles& tiles);

}  // namespace outlive::detail::cuda
