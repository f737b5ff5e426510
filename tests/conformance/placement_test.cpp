#include <gmock/gmock.h>

#include "support/backends.hpp"
#include "support/errors.hpp"

namespace outlive::test {
namespace {

using testing::ElementsAre;

class Placing : public OnEachBackend {
 protected:
  static std::vector<Device> several(int count) {
    std::vector<Device> all;
    while (std::ssize(all) < count) all.push_back(open({.spares = 0}));
    return all;
  }

  static std::vector<std::size_t> picks(const DevicePool& pool, int count,
                                        const PlacementHints& hints = {}) {
    std::vector<std::size_t> all;
    while (std::ssize(all) < count) all.push_back(pool.pick(hints).index);
    return all;
  }
};
OUTLIVE_ON_EACH_BACKEND(Placing);

TEST_P(Placing, PoliciesTakeTurnsFollowTheLoadOrAreTheUsers) {
  const std::vector<Device> all = several(3);
  EXPECT_THAT(picks(DevicePool(all, DevicePool::round_robin()), 4), ElementsAre(0, 1, 2, 0));
  const auto last = [](auto candidates, const auto& /*hints*/) { return candidates.size() - 1; };
  EXPECT_THAT(picks(DevicePool(all, last), 2), ElementsAre(2, 2));

  const DevicePool pool(all);
  const jit::Launch wait = delay(all[1], 1s);
  EXPECT_THAT(picks(pool, 3), testing::UnorderedElementsAre(0, 1, 2));
  all[1].submit(wait);
  EXPECT_THAT(picks(pool, 4), testing::UnorderedElementsAre(0, 0, 2, 2));

  EXPECT_REFUSED(
      DevicePool(all, [](auto candidates, const auto&) { return candidates.size(); }).pick(),
      "place 3");
  EXPECT_REFUSED(DevicePool({}), "needs a device");
}

TEST_P(Placing, OnlyTheKeysOfADeviceThatDropsOutMove) {
  const std::vector<Device> all = several(3);
  const DevicePool pool(all, DevicePool::by_key());
  const auto homes = [&] {
    std::vector<std::size_t> found;
    while (found.size() < 900)
      found.push_back(pool.pick({.key = "user " + std::to_string(found.size())}).index);
    return found;
  };
  const std::vector before = homes();
  for (const std::size_t device : {0, 1, 2})
    EXPECT_LT(std::abs(std::ranges::count(before, device) - 300), 60);
  all[1].close();
  const std::vector after = homes();
  for (std::size_t key = 0; key < before.size(); ++key)
    EXPECT_EQ(after[key] == before[key], before[key] != 1);
  EXPECT_LT(std::abs(std::ranges::count(after, 0) - 450), 60);
}

TEST_P(Placing, ItGoesAroundADeviceThatRestartsOrHasFailed) {
  const Device slow = open({.spares = 0, .supervision = {.first_backoff = 1h, .max_backoff = 1h}});
  const Device frail = open({.spares = 0, .supervision = {.max_restarts = 0}});
  const DevicePool pool({slow, frail}, DevicePool::round_robin());
  kill_worker(slow);
  ASSERT_EQ(slow.health().state, DeviceState::restarting);
  EXPECT_THAT(picks(pool, 3), ElementsAre(1, 1, 1));
  kill_worker(frail);
  EXPECT_THAT(picks(pool, 2), ElementsAre(0, 0));
  slow.close();
  EXPECT_TRUE(throws([&] { pool.pick(); }, ErrorKind::unavailable, {"is closed", "is failed"}));
}

TEST_P(Placing, HintsRuleDevicesOut) {
  const DevicePool pool({open({.spares = 0, .memory_limit = 16 << 20}),
                         open({.spares = 0, .memory_limit = 64 << 20})});
  EXPECT_THAT(picks(pool, 2, {.free_memory = 20 << 20}), ElementsAre(1, 1));
  const View held = pool.devices()[1].alloc<std::uint8_t>(56 << 20);
  EXPECT_THAT(picks(pool, 2, {.free_memory = 12 << 20}), ElementsAre(0, 0));
  EXPECT_TRUE(throws([&] { pool.pick({.free_memory = 20 << 20}); }, ErrorKind::unavailable,
                     {"has 16 MiB free"}));
  EXPECT_TRUE(throws([&] { pool.pick({.compute_capability = {99, 0}}); }, ErrorKind::unavailable,
                     {"compute capability"}));
  EXPECT_NO_THROW(pool.pick({.compute_capability = pool.devices()[0].info().compute_capability}));
}

}  // namespace
}  // namespace outlive::test
