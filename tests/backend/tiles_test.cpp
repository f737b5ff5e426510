#ifdef OUTLIVE_HAS_CUDA

#include "backend/cuda/tiles.hpp"

#include "backend/walk.hpp"
#include "command/wire.hpp"
#include "support/own_kernels.hpp"

namespace outlive::detail::cuda {
namespace {

TEST(Tiles, TheirKernelCompiles) {
  expect_kernel_takes<Tiles>(own_source("memory_tiles.cuh", "copy_tiles"));
}

std::optional<Tiles> tiles_for(const Shape& shape, const Shape& order) {
  const View from = view_at(nullptr, DType::f32, shape).permute(order);
  return plan_tiles(plan_walk(from, view_at(nullptr, DType::f32, from.shape())), 4);
}

TEST(Tiles, ShortAxesStillFillATile) {
  const auto sides = [](const Shape& shape, const Shape& order) {
    const Tiles tiles = tiles_for(shape, order).value();
    return std::pair(1 << tiles.read_bits, 1 << tiles.written_bits);
  };
  EXPECT_EQ(sides({999, 999}, {1, 0}), std::pair(64, 64));
  EXPECT_EQ(sides({8, 8, 8, 8, 8}, {4, 3, 2, 1, 0}), std::pair(64, 64));
  EXPECT_EQ(sides({9999, 3}, {1, 0}), std::pair(4, 256));
  EXPECT_EQ(sides({3, 9999}, {1, 0}), std::pair(256, 4));
  EXPECT_FALSE(tiles_for({99, 99, 99}, {1, 0, 2}));
}

}  // namespace
}  // namespace outlive::detail::cuda

#endif
