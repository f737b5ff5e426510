#include "device/pool.hpp"

#include <gtest/gtest.h>

#include <random>

#include "core/range_map.hpp"

namespace outlive::detail {
namespace {

class Pooled : public testing::Test {
 protected:
  Doorbell doorbell;
  Inventory inventory{doorbell};
  bool system_has_room = true;
  Pool pool{inventory, {std::int64_t{80} << 30}, [this](const Slab&) {
              if (!system_has_room) throw Error(ErrorKind::out_of_memory, "full");
              return File();
            }};
};

TEST_F(Pooled, LeasesNeverOverlapAndAllComesBack) {
  std::mt19937 random(1);
  std::vector<Pool::Lease> held;
  RangeMap<int> taken;
  const auto range = [](const Pool::Lease& lease) {
    return Range{lease.piece.offset, lease.piece.offset + lease.piece.size};
  };
  for (int round = 0; round < 20'000; ++round) {
    if (held.empty() || random() % 100 < 52) {
      const auto bytes = static_cast<std::int64_t>(random() % (1U << random() % 24));
      const Pool::Lease lease =
          pool.take(random() % 2 == 0 ? Placement::device : Placement::sealed, bytes).value();
      ASSERT_GE(lease.piece.size, bytes);
      ASSERT_EQ(lease.piece.offset % 256, 0);
      ASSERT_FALSE(taken.any_of(range(lease), [](Range, int) { return true; }));
      taken.assign(range(lease), 1);
      held.push_back(lease);
    } else {
      std::swap(held[random() % held.size()], held.back());
      taken.erase(range(held.back()));
      pool.give(held.back());
      held.pop_back();
    }
    if (round % 1000 == 0) pool.trim();
  }
  for (const Pool::Lease& lease : held) pool.give(lease);
  inventory.all_sent(pool.trim());
  EXPECT_EQ(pool.statistics().in_use, 0);
  EXPECT_EQ(pool.statistics().reserved, 0);
  EXPECT_FALSE(inventory.next_after(0));
}

// Each slab takes a descriptor, of which a process often has 1024.
TEST_F(Pooled, FillingALargeCardTakesFewSlabs) {
  while (pool.take(Placement::device, 3 << 20)) continue;
  EXPECT_GT(pool.statistics().in_use, std::int64_t{79} << 30);
  EXPECT_LT(pool.statistics().slabs_made, 150);
}

TEST_F(Pooled, SlabsHaveGapsBetweenThemAndInternalMemoryHasItsOwn) {
  std::vector<Heap::Piece> pieces;
  for (const std::int64_t bytes : {std::int64_t{256}, slab_granule}) {
    pieces.push_back(pool.take(Placement::device, bytes).value().piece);
    pieces.push_back(pool.take(Placement::device, bytes, {.internal = true}).value().piece);
    pieces.push_back(pool.take(Placement::sealed, bytes).value().piece);
  }
  std::ranges::sort(pieces, {}, &Heap::Piece::offset);
  std::int64_t end = 0;
  for (const Heap::Piece& piece : pieces) {
    EXPECT_GE(piece.offset - end, slab_granule);
    end = piece.offset + slab_granule;
  }
}

TEST_F(Pooled, ARefusalByTheSystemLeavesNoTrace) {
  system_has_room = false;
  EXPECT_FALSE(pool.take(Placement::device, 1));
  EXPECT_EQ(pool.statistics().reserved, 0);
  EXPECT_EQ(inventory.latest(), 0);
}

}  // namespace
}  // namespace outlive::detail
