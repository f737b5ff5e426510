#include "device/recycling.hpp"

#include <gmock/gmock.h>

#include <thread>

#include "command/memory.hpp"
#include "support/fake_device.hpp"

namespace outlive::detail {
namespace {

// Ends so many jobs on another thread, and gives those that come back with room for commands.
std::vector<WorkPointer> after_recycling(int jobs, int commands, const View& target) {
  std::vector<WorkPointer> ended;
  for (int i = 0; i < 1000; ++i) fresh_work();  // What earlier tests have left.
  for (int i = 0; i < jobs; ++i) {
    Work& work = *ended.emplace_back(fresh_work());
    for (int left = commands; left > 0; --left) record(work.program, Fill{target});
    work.label = "old";
    work.attempts = 2;
    work.failure.emplace(Error(ErrorKind::fault, "old"));
  }
  std::jthread([&] {
    for (const WorkPointer& work : ended) blank(*work);
    recycle(ended);
  }).join();
  for (WorkPointer& work : ended) work = fresh_work();
  std::erase_if(ended, [](const auto& work) { return work->program.bytes().data() == nullptr; });
  return ended;
}

TEST(Recycling, AJobComesBackBlankAndHasLetGoOfItsMemory) {
  const auto device = std::make_shared<FakeDevice>();
  const View target = device->floats({1});
  const std::vector<WorkPointer> reused = after_recycling(64, 1, target);
  ASSERT_EQ(reused.size(), 64);
  EXPECT_EQ(Internals::allocation(target).use_count(), 1);
  for (const WorkPointer& work : reused) {
    EXPECT_TRUE(work->program.bytes().empty() && work->program.operands().empty());
    EXPECT_TRUE(work->program.libraries() == 0 && work->program.owner() == nullptr);
    EXPECT_TRUE(work->label.empty() && work->attempts == 0 && !work->failure);
  }
}

TEST(Recycling, LittleIsKept) {
  const auto device = std::make_shared<FakeDevice>();
  EXPECT_EQ(after_recycling(2000, 1, device->floats({1})).size(), 512);
  EXPECT_THAT(after_recycling(15, 1, device->floats({1})), testing::IsEmpty());
  EXPECT_THAT(after_recycling(64, 100, device->floats({1})), testing::IsEmpty());
}

}  // namespace
}  // namespace outlive::detail
