// Faults and the driver's other lasting errors.

#include <gmock/gmock.h>

#include "driver/stand_in.hpp"

namespace outlive::test {
namespace {

using testing::ElementsAre;

using DriverErrors = OverStandIn;

TEST_F(DriverErrors, ADeviceCopiesAndOutlivesAFault) {
  const Device gpu = Device::open("cuda:0");
  EXPECT_EQ(gpu.info().model, "Stand-in 0");
  const Buffer<int> weights = gpu.upload(std::vector{1, 2, 3, 4}, sealed);
  const Buffer<int> copy = gpu.alloc<int>(4);
  gpu.submit(Copy{weights, copy});
  EXPECT_THAT(gpu.download(copy).get(), ElementsAre(1, 2, 3, 4));
  await_spares(gpu);
  EXPECT_EQ(contexts_made(), 3);

  EXPECT_TRUE(fails(gpu.submit(scribble(gpu, copy, 0us)), ErrorKind::fault, {"ILLEGAL_ADDRESS"}));
  EXPECT_TRUE(fails(gpu.download(copy), ErrorKind::stale_buffer));
  EXPECT_THAT(gpu.download(weights).get(), ElementsAre(1, 2, 3, 4));
  await_spares(gpu);
  EXPECT_EQ(contexts_made(), 4);
  EXPECT_THAT(record("pageable_copies"), testing::IsEmpty());
}

}  // namespace
}  // namespace outlive::test
