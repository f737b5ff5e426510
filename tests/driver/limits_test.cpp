// Drivers that refuse to pin, to map, or to make more contexts.

#include <gmock/gmock.h>

#include "driver/stand_in.hpp"

namespace outlive::test {
namespace {

using DriverLimits = OverStandIn;

constexpr std::int64_t mebibyte = 1 << 20;

TEST_F(DriverLimits, TransfersPastTheLimitOnPinningWorkAndCostNoWorker) {
  set("pin_limit", 5 * mebibyte);
  const Device gpu = Device::open("cuda:0");
  EXPECT_TRUE(serves(gpu));
  EXPECT_THAT(record("pageable_copies"), testing::IsEmpty());

  const std::vector<std::int64_t> large(mebibyte, 7);
  const Buffer<std::int64_t> buffer = gpu.upload(large);
  EXPECT_TRUE(gpu.download(buffer).get() == large);
  HostBuffer<std::int64_t> frame = gpu.pinned<std::int64_t>(mebibyte);
  std::ranges::fill(frame, 8);
  gpu.upload(buffer, frame);
  EXPECT_EQ(std::ranges::count(gpu.download(buffer, pinned).get(), 8), mebibyte);
  EXPECT_EQ(record("pageable_copies").size(), 4);
  await_spares(gpu);
  EXPECT_EQ(contexts_made(), 3);
}

TEST_F(DriverLimits, EachErrorOfPinningLeavesMemoryPageable) {
  const Device gpu = Device::open("cuda:0", {.spares = 0});
  for (const CUresult error : {CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_NOT_PERMITTED,
                               CUDA_ERROR_NOT_SUPPORTED, CUDA_ERROR_OPERATING_SYSTEM}) {
    set("cuMemHostRegister", error);
    EXPECT_TRUE(serves(gpu));
    gpu.trim();
  }
  EXPECT_EQ(record("pageable_copies").size(), 8);
  EXPECT_EQ(gpu.health().generation, 0);
}

TEST_F(DriverLimits, ARefusedMappingFailsOnlyTheJobsThatNeedIt) {
  set("map_limit", 16 * mebibyte);
  const Device gpu = Device::open("cuda:0");
  const Buffer<int> kept = gpu.upload(std::vector{1});
  {
    const View large = gpu.alloc(DType::u8, {32 * mebibyte});
    EXPECT_TRUE(
        fails(gpu.synchronize(large), ErrorKind::out_of_memory, {"32", "map device memory"}));
    const View sealed_large = gpu.upload(std::vector<std::int64_t>(2 * mebibyte), sealed);
    EXPECT_TRUE(fails(gpu.synchronize(sealed_large), ErrorKind::out_of_memory));
  }
  // This would fit into the slab that has just been dropped.
  gpu.synchronize(gpu.alloc(DType::u8, {4 * mebibyte})).get();
  EXPECT_EQ(gpu.download(kept).get()[0], 1);
  await_spares(gpu);
  EXPECT_EQ(contexts_made(), 3);
}

TEST_F(DriverLimits, CachedSlabsMakeRoomForAMapping) {
  set("map_limit", 16 * mebibyte);
  const Device gpu = Device::open("cuda:0", {.spares = 0});
  for (const std::int64_t size : {10, 12, 14})
    gpu.synchronize(gpu.alloc(DType::u8, {size * mebibyte})).get();
  EXPECT_THAT(record("refusals"), testing::Not(testing::IsEmpty()));
}

TEST_F(DriverLimits, EachStepOfMappingMayBeRefusedAndIsTriedAgain) {
  const Device gpu = Device::open("cuda:0", {.spares = 0});
  for (const char* step : {"cuMemImportFromShareableHandle", "cuMemMap", "cuMemSetAccess"}) {
    set(step, CUDA_ERROR_NOT_PERMITTED);
    const View buffer = gpu.alloc(DType::i32, {1}, shareable);
    EXPECT_TRUE(fails(gpu.synchronize(buffer), ErrorKind::out_of_memory, {"NOT_PERMITTED"}));
    unset(step);
    gpu.upload(buffer, std::vector{3});
    EXPECT_EQ(gpu.download<int>(buffer).get()[0], 3);
  }
  EXPECT_EQ(gpu.health().generation, 0);
}

TEST_F(DriverLimits, ASpareThatWasRefusedASlabMapsItOnceItServes) {
  const Device gpu = Device::open("cuda:0", {.spares = 1});
  const Buffer<int> weights = gpu.upload(std::vector{5}, sealed);
  await_spares(gpu, 1);
  set("map_limit", 0);
  kill_worker(gpu);
  ASSERT_TRUE(eventually([&] { return !record("refusals").empty(); }));
  await_spares(gpu, 1);
  unset("map_limit");
  kill_worker(gpu);
  EXPECT_EQ(gpu.download(weights).get()[0], 5);
}

TEST_F(DriverLimits, AFullCardRefusesTheAllocationItself) {
  const Device gpu = Device::open("cuda:0", {.spares = 0});
  set("cuMemCreate", CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_TRUE(throws([&] { gpu.alloc<int>(1); }, ErrorKind::out_of_memory));
  unset("cuMemCreate");
  EXPECT_TRUE(serves(gpu));
}

TEST_F(DriverLimits, ACardWithRoomForOneContextOpens) {
  set("context_limit", 1);
  const Device gpu = Device::open("cuda:0");
  EXPECT_TRUE(serves(gpu));
  EXPECT_EQ(gpu.health().warm_spares, 0);
}

}  // namespace
}  // namespace outlive::test
