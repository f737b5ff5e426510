// Cards that allow one process at a time, or that are shared through MPS.

#include <gmock/gmock.h>

#include "driver/stand_in.hpp"

namespace outlive::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class ExclusiveMode : public OverStandIn {
 protected:
  ExclusiveMode() { set("COMPUTE_MODE", CU_COMPUTEMODE_EXCLUSIVE_PROCESS); }
};

TEST_F(ExclusiveMode, ADeviceHasNoSparesSaysSoAndOutlivesFaults) {
  testing::internal::CaptureStderr();
  const Device gpu =
      Device::open("cuda:0", {.supervision = {.max_restarts = 0, .first_backoff = 0ms}});
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              HasSubstr("exclusive-process mode, so it has no spares"));
  const Buffer<int> weights = gpu.upload(std::vector{5}, sealed);
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(fails(gpu.submit(null_store(gpu)), ErrorKind::fault));
  EXPECT_THAT(gpu.download(weights).get(), ElementsAre(5));
  EXPECT_EQ(gpu.health().warm_spares, 0);
  EXPECT_EQ(contexts_made(), 4);
  EXPECT_THAT(record("refusals"), testing::IsEmpty());
}

TEST_F(ExclusiveMode, TheWarningGoesToTheLogAndOnlyIfSparesWereWanted) {
  std::atomic<int> warnings{0};
  const auto count = [&](const LogEntry& entry) {
    warnings += entry.message.find("exclusive-process") != std::string::npos ? 1 : 0;
  };
  for (const int spares : {0, 1}) {
    Device::open("cuda:0", {.spares = spares, .observation = {.log = count}}).close();
    EXPECT_EQ(warnings, spares);
  }
}

TEST_F(ExclusiveMode, ASecondContextIsRefusedWithTheCure) {
  const Device gpu = Device::open("cuda:0", {.spares = 0});
  const Words words{"exclusive-process mode", "nvidia-smi -c DEFAULT"};
  EXPECT_TRUE(throws([] { Device::open("cuda:0"); }, ErrorKind::unavailable, words));
  EXPECT_TRUE(throws([&] { gpu.map(gpu.alloc<int>(1)); }, ErrorKind::unavailable, words));
  EXPECT_TRUE(serves(gpu));
}

// Its devices have no budget for restarts, since nothing here may draw on one.
class UnderMps : public OverStandIn {
 protected:
  UnderMps() {
    set("MPS_ENABLED", 1);
    set("COMPUTE_MODE", CU_COMPUTEMODE_EXCLUSIVE_PROCESS);  // As NVIDIA recommends for MPS.
  }

  static Device open(int spares) {
    Device gpu = Device::open("cuda:0", {.spares = spares, .supervision = {.max_restarts = 0}});
    await_spares(gpu, spares);
    return gpu;
  }
};

TEST_F(UnderMps, TheSparesAreReplacedAndOnlyTheCulpritFails) {
  const Device gpu = open(2);
  const Buffer<int> weights = gpu.upload(std::vector{5}, sealed);
  const jit::Launch culprit = null_store(gpu);
  const auto bystander = start_bystander(gpu);
  EXPECT_TRUE(fails(gpu.submit(culprit), ErrorKind::fault, {"MPS", "store"}));
  set("hang", 0);
  EXPECT_THAT(bystander.get(), ElementsAre(1, 2, 3));
  gpu.submit(delay(gpu, 0ms)).get();
  EXPECT_THAT(gpu.download(weights).get(), ElementsAre(5));
  await_spares(gpu);
  EXPECT_EQ(gpu.health().generation, 2);
}

TEST_F(UnderMps, AnIdleDeviceLetsTheServerRecover) {
  const Device idle = open(1);
  const Device gpu = open(0);
  EXPECT_TRUE(fails(gpu.submit(null_store(gpu)), ErrorKind::fault));
  EXPECT_TRUE(serves(gpu));
  idle.submit(delay(idle, 0ms)).get();
  await_spares(idle, 1);
}

TEST_F(UnderMps, AJobOfAnotherDeviceIsReplayedInItsTurn) {
  const Device other = open(0);
  const Device gpu = open(0);
  const jit::Launch launch = null_store(gpu);
  const auto bystander = start_bystander(other);
  const Future<void> culprit = gpu.submit(launch);
  // Whichever goes first, the bystander's second attempt has the card to itself.
  ASSERT_TRUE(eventually([&] { return record("delays").size() == 2; }));
  const std::size_t faults = record("faults-0").size();
  ASSERT_TRUE(eventually([&] { return gpu.health().state == DeviceState::ready; }));
  EXPECT_EQ(record("faults-0").size(), faults);
  set("hang", 0);
  EXPECT_THAT(bystander.get(), ElementsAre(1, 2, 3));
  EXPECT_TRUE(fails(culprit, ErrorKind::fault));
  EXPECT_EQ(record("delays").size(), 2);
}

TEST_F(UnderMps, AJobIsNotBlamedForTheRepeatedFaultsOfAnotherDevice) {
  const Device other = open(0);
  const Device gpu = open(0);
  const jit::Kernel store = kernel(gpu, "store");
  const auto bystander = start_bystander(other);
  for (std::size_t attempt = 1; attempt <= 3; ++attempt) {
    ASSERT_TRUE(eventually([&] { return record("delays").size() == attempt; }));
    // It reads an ordinary buffer, so it is not replayed, and nothing proves that it is the
    // culprit.
    ASSERT_TRUE(serves(gpu));
    const Buffer<int> input = gpu.alloc<int>(1);
    Job job = job_of(Copy{input, gpu.alloc<int>(1)},
                     jit::Launch{.kernel = store, .arguments = {nullptr, 1.0F}});
    gpu.synchronize().get();
    EXPECT_TRUE(fails(gpu.submit(std::move(job)), ErrorKind::device_lost, {"MPS"}));
  }
  EXPECT_TRUE(fails(bystander, ErrorKind::device_lost, {"MPS", "attempted 3 times"}));
}

TEST_F(UnderMps, AFaultOfAnotherProgramBlamesNoJob) {
  const Device gpu = open(1);
  const auto bystander = start_bystander(gpu);
  break_all_contexts(CUDA_ERROR_ILLEGAL_ADDRESS);
  ASSERT_TRUE(eventually([&] { return gpu.health().generation == 1; }));
  set("hang", 0);
  EXPECT_THAT(bystander.get(), ElementsAre(1, 2, 3));

  const View updated = gpu.alloc<int>(1);
  gpu.synchronize().get();
  set("hang", 1);
  const Future<void> not_replayable = gpu.submit(delay_on(gpu, updated, 0ms));
  ASSERT_TRUE(eventually([&] { return record("delays").size() == 3; }));
  break_all_contexts(CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_TRUE(fails(not_replayable, ErrorKind::device_lost, {"another client of MPS"}));
}

TEST_F(UnderMps, WorkWaitsWhileTheServerIsNotReady) {
  const Device gpu = open(1);
  set("cuInit", CUDA_ERROR_MPS_SERVER_NOT_READY);
  break_all_contexts(CUDA_ERROR_ILLEGAL_ADDRESS);
  ASSERT_TRUE(eventually([&] { return record("refusals").size() > 4; }));
  EXPECT_EQ(gpu.health().state, DeviceState::restarting);
  unset("cuInit");
  EXPECT_TRUE(serves(gpu));
}

}  // namespace
}  // namespace outlive::test
