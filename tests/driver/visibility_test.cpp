// Which card a worker takes when CUDA_VISIBLE_DEVICES changes.

#include <cstdlib>

#include "driver/stand_in.hpp"

namespace outlive::test {
namespace {

class Visibility : public OverStandIn {
 protected:
  Visibility() { set("cards", 2); }

  // The fixture restores the variable.
  static void show(const char* cards) {
    ::setenv("CUDA_VISIBLE_DEVICES", cards, 1);  // NOLINT(concurrency-mt-unsafe)
  }
};

TEST_F(Visibility, LaterWorkersGetTheEnvironmentOfTheOpen) {
  show("1");
  const Device gpu = Device::open("cuda:0", {.spares = 0, .supervision = {.max_restarts = 0}});
  const jit::Launch fault = null_store(gpu);
  for (const char* cards : {"0", ""}) {
    show(cards);
    EXPECT_TRUE(fails(gpu.submit(fault), ErrorKind::fault));
    EXPECT_TRUE(serves(gpu));
  }
  EXPECT_EQ(contexts_made(0), 0);
  EXPECT_EQ(contexts_made(1), 3);
}

TEST_F(Visibility, WorkersFindTheCardOfADriverThatStartedEarlier) {
  show("1");
  ASSERT_EQ(devices().front().model, "Stand-in 1");
  for (const int mig : {0, 1}) {
    set("mig", mig);
    for (const char* cards : {"0,1", "0", ""}) {
      show(cards);
      EXPECT_TRUE(serves(Device::open("cuda:0", {.spares = 1}))) << cards;
    }
  }
  EXPECT_EQ(contexts_made(0), 0);
}

TEST_F(Visibility, ACardThatHasGoneIsNamedByItsUuid) {
  show("1,0");
  ASSERT_EQ(devices().front().model, "Stand-in 1");
  set("cards", 1);
  show("0");
  EXPECT_TRUE(throws([] { Device::open("cuda:0"); }, ErrorKind::unavailable,
                     {"abababab-abab-abab-abab-ababababab01"}));
  EXPECT_EQ(contexts_made(0), 0);
}

}  // namespace
}  // namespace outlive::test
