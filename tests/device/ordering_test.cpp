#include "device/ordering.hpp"

#include <gmock/gmock.h>

#include <bitset>
#include <deque>
#include <random>

#include <outlive/blas.hpp>

#include "command/memory.hpp"
#include "support/fake_device.hpp"

namespace outlive::detail {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Ordered : public testing::Test {
 protected:
  // A job's slot is its ticket here.
  Route place(const Command auto& command, Priority priority = Priority::normal) {
    record(programs.emplace_back(), command);
    return ordering.place(programs.back(), priority, programs.size(),
                          static_cast<Slot>(programs.size()));
  }

  std::shared_ptr<FakeDevice> device = std::make_shared<FakeDevice>();
  View x = device->floats({8});
  View y = device->floats({8});
  View z = device->floats({8});
  Ordering ordering{{StreamPolicy::pooled, 4}};
  std::deque<Program> programs;
};

TEST_F(Ordered, AChainStaysOnOneLaneAndNeedsNoWait) {
  place(Fill{z});
  const Route first = place(Fill{x});
  const Route second = place(Copy{x, y});
  EXPECT_EQ(first.use.lane, 1);
  EXPECT_EQ(second.use.lane, 1);
  EXPECT_THAT(second.waits, IsEmpty());
}

TEST_F(Ordered, ReadersAndDisjointRangesDoNotWaitForEachOther) {
  place(Copy{x, y});
  EXPECT_THAT(place(Copy{x, z}, Priority::high).waits, IsEmpty());
  const View w = device->floats({8});
  place(Fill{w.slice(0, 0, 4)});
  EXPECT_THAT(place(Fill{w.slice(0, 4, 8)}, Priority::high).waits, IsEmpty());
}

TEST_F(Ordered, LargeTransfersQueueByDirectionUnlessOneMustWait) {
  constexpr std::int64_t large = 1 << 18;
  const auto upload = [&](const View& to) {
    return place(Upload{{device->floats(to.shape(), Placement::upload), to}}).use.lane;
  };
  const auto download = [&] {
    return place(Download{{device->floats({large}), device->floats({large}, Placement::download)}})
        .use.lane;
  };
  const View frame = device->floats({large});
  EXPECT_EQ(upload(device->floats({large})), 0);
  EXPECT_EQ(download(), 1);
  EXPECT_EQ(upload(frame), 0);
  EXPECT_EQ(download(), 1);
  EXPECT_EQ(upload(x), 2);

  // The kernel could take any time, so no later upload may queue behind it.
  EXPECT_EQ(place(Fill{frame}).use.lane, 0);
  EXPECT_EQ(upload(frame), 0);
  EXPECT_EQ(upload(device->floats({large})), 3);
}

TEST_F(Ordered, AWaitThatIsImpliedIsSkipped) {
  place(Fill{x});
  EXPECT_THAT(place(Copy{x, y}, Priority::high).waits, ElementsAre(1));
  EXPECT_THAT(place(Copy{x, y}, Priority::high).waits, IsEmpty());
}

TEST_F(Ordered, AJobThatHasRetiredIsNotWaitedFor) {
  const Route first = place(Fill{x});
  ordering.retire(programs.front(), first);
  EXPECT_THAT(place(Copy{x, y}, Priority::high).waits, IsEmpty());
}

TEST_F(Ordered, ATableThatWasWrittenRowByRowIsReadInAFewSteps) {
  const View table = device->floats({1000});
  const View copy = device->floats({1000});
  const auto pieces = [&] { return block_of(programs.front().operands()[0]).uses.size(); };
  std::vector<Route> writes;
  writes.reserve(1000);
  for (int row = 0; row < 1000; ++row) writes.push_back(place(Fill{table.slice(0, row, row + 1)}));
  EXPECT_EQ(place(Copy{table, copy}, Priority::high).waits.size(), 4);
  for (int row = 0; row < 1000; ++row) ordering.retire(programs[row], writes[row]);
  const Route reader = place(Copy{table, copy}, Priority::high);
  EXPECT_EQ(pieces(), 1);

  Program rows;
  for (int row = 0; row < 1000; ++row) record(rows, Fill{table.slice(0, row, row + 1)});
  EXPECT_THAT(ordering.place(rows, Priority::normal, 2000, 0).waits, ElementsAre(reader.use.slot));
  EXPECT_LT(pieces(), 20);
}

// A race shows in a real run only now and then; here the streams' guarantees are worked out in
// full.
TEST(Orderings, EveryConflictIsOrderedByLanesAndWaits) {
  constexpr std::size_t jobs = 200;
  using Before = std::bitset<jobs + 1>;
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    const Lanes lanes{static_cast<StreamPolicy>(round % 3), library_count};
    const auto device = std::make_shared<FakeDevice>();
    const View memory = device->floats({120});
    const auto cell = [&](std::int64_t third) {
      return memory.view({2, 2}, {2, 1}, 40 * third + random() % 37);
    };
    Ordering ordering(lanes);
    std::vector<Program> programs(jobs + 1);
    std::vector<Before> done_by(jobs + 1);  // What has finished when each job has.
    std::array<Before, max_lanes> on_lane{};
    for (Ticket ticket = 1; ticket <= jobs; ++ticket) {
      Program& program = programs[ticket];
      for (auto left = 1 + random() % 2; left > 0; --left) {
        const auto first = static_cast<std::int64_t>(random() % 3);
        if (random() % 2 == 0) {
          record(program, Copy{cell(first), cell((first + 1) % 3)});
        } else {
          record(program, blas::Gemm{cell(first), cell(first), cell((first + 2) % 3)});
        }
      }
      const Route route = ordering.place(program, static_cast<Priority>(random() % 2), ticket,
                                         static_cast<Slot>(ticket));
      std::size_t lane = route.first_lane;
      for (const Slot slot : route.waits) on_lane[lane] |= done_by[slot];
      for (Ticket earlier = 1; earlier < ticket; ++earlier) {
        for (const Operand& theirs : programs[earlier].operands()) {
          const bool conflict = std::ranges::any_of(program.operands(), [&](const Operand& own) {
            return own.hull.overlaps(theirs.hull) && (writes(own.access) || writes(theirs.access));
          });
          ASSERT_TRUE(!conflict || on_lane[lane][earlier])
              << round << ": " << ticket << " after " << earlier;
        }
      }
      for_each_command(program.bytes(), [&](Opcode opcode, const Reader&) {
        const std::size_t next = lanes.route(lane, row(opcode).library);
        on_lane[next] |= on_lane[lane];
        lane = next;
      });
      ASSERT_EQ(lane, route.use.lane);
      done_by[ticket] = on_lane[lane].set(ticket);
    }
  }
}

}  // namespace
}  // namespace outlive::detail
