#include <gmock/gmock.h>

#include <outlive/machine.hpp>

#include "driver/stand_in.hpp"

namespace outlive::test {
namespace {

using AutoChoice = OverStandIn;

TEST_F(AutoChoice, ItIsTheFirstGpuWithNoWarning) {
  EXPECT_EQ(auto_device().info.name, "cuda:0");
  EXPECT_EQ(auto_device().warning, "");
}

TEST_F(AutoChoice, AProcessIsWarnedOnceHoweverOftenItOpens) {
  set("cuDeviceGetCount", CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
  testing::internal::CaptureStderr();
  for (int i = 0; i < 2; ++i) EXPECT_EQ(Device::open("auto", {.spares = 0}).info().name, "cpu");
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "outlive: warning: " + auto_device().warning + "\n");
  EXPECT_THAT(auto_device().warning, testing::HasSubstr("SYSTEM_DRIVER_MISMATCH"));
}

}  // namespace
}  // namespace outlive::test
