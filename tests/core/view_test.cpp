#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

#include "core/layout.hpp"
#include "core/range_map.hpp"
#include "support/errors.hpp"

namespace outlive::detail {
namespace {

View elements(std::int64_t count) { return dense_view(nullptr, DType::f16, {count}); }

TEST(Views, SlicesFollowPython) {
  const View row = elements(10);
  EXPECT_EQ(row.slice(0, 1, 10, 3).shape(), Shape{3});
  EXPECT_EQ(row.slice(0, 9, -1, -4).shape(), Shape{3});
  EXPECT_EQ(row.slice(0, 9, -1, -4).strides(), Shape{-4});
  EXPECT_EQ(row.slice(0, 10, 10).size(), 0);
  EXPECT_EQ(row.slice(0, 2, 9, INT64_MAX).shape(), Shape{1});
  EXPECT_EQ(hull(row.slice(0, 9, 0, -4)).begin, 2);
  EXPECT_EQ(hull(row.slice(0, 9, 0, -4)).end, 20);
}

TEST(Views, AxesCanBeReorderedAndRepeated) {
  const View block = elements(24).view({2, 3, 4});
  EXPECT_EQ(block.permute({2, 0, 1}).strides(), (Shape{1, 12, 4}));
  EXPECT_EQ(block.transpose().shape(), (Shape{2, 4, 3}));
  EXPECT_FALSE(block.transpose().contiguous());
  EXPECT_TRUE(block.slice(0, 1, 2).contiguous());
  EXPECT_EQ(elements(3).view({3, 1}).broadcast({2, 3, 5}).strides(), (Shape{0, 1, 0}));
}

TEST(Views, NoneReachesOutsideItsParent) {
  const View row = elements(10);
  EXPECT_REFUSED(row.view({4}, {3}, 1), "outside");
  EXPECT_REFUSED(row.view({2}, {-1}), "outside");
  EXPECT_REFUSED(row.view({3, 3}, {INT64_MAX, INT64_MAX}), "outside");
  EXPECT_REFUSED(row.view({0}, {1}, 11), "outside");
  EXPECT_REFUSED(row.view({2}, {1, 1}), "rank");
  EXPECT_REFUSED(row.view({0, INT64_MAX, INT64_MAX}), "too large");
  EXPECT_REFUSED(row.view({1, 1, 1, 1, 1, 1, 1, 1, 1}), "8 axes");
  EXPECT_REFUSED(row.slice(0, 0, 10, 2).view({5}), "not contiguous");
  EXPECT_REFUSED(row.slice(1, 0, 1), "no axis 1");
  EXPECT_REFUSED(row.slice(0, 0, 11), "to 11");
  EXPECT_REFUSED(row.slice(0, 0, 1, 0), "by 0");
  EXPECT_REFUSED(row.view({2, 5}).permute({0, 0}), "[0, 0]");
  EXPECT_REFUSED(row.view({2, 5}).permute({-1, 0}), "[-1, 0]");
  EXPECT_REFUSED(row.transpose(), "two axes");
  EXPECT_REFUSED(row.broadcast({5}), "[10]", "[5]");
  EXPECT_REFUSED(row.broadcast({}), "[10]");
}

struct Sample {
  View view;
  std::multiset<std::int64_t> indices;
};

Sample random_sample(std::mt19937& random) {
  Shape shape;
  Shape strides;
  for (auto rank = random() % 4; rank > 0; --rank) {
    shape.push_back(static_cast<std::int64_t>(random() % 5));
    strides.push_back(static_cast<std::int64_t>(random() % 19) - 9);
  }
  const auto offset = static_cast<std::int64_t>(100 + random() % 12);
  Sample sample{elements(256).view(shape, strides, offset), {}};
  for (std::int64_t i = 0; i < sample.view.size(); ++i) {
    std::int64_t index = offset;
    for (std::int64_t axis = 0, rest = i; axis < std::ssize(shape); rest /= shape[axis++]) {
      index += rest % shape[axis] * strides[axis];
    }
    sample.indices.insert(index);
  }
  return sample;
}

TEST(Regions, RunsAndOverlapsAreExact) {
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    const Sample a = random_sample(random);
    const Sample b = random_sample(random);
    std::set<std::int64_t> covered;
    Region(a.view).any_run([&](Range run) {
      for (std::int64_t byte = run.begin; byte < run.end; byte += 2) covered.insert(byte / 2);
      return false;
    });
    ASSERT_EQ(covered, std::set(a.indices.begin(), a.indices.end())) << round;
    ASSERT_TRUE(Region(a.view).may_repeat() || covered.size() == a.indices.size()) << round;
    ASSERT_EQ(
        Region(a.view).overlaps(Region(b.view)),
        std::ranges::any_of(b.indices, [&](std::int64_t index) { return covered.contains(index); }))
        << round;
  }
}

TEST(RangeMaps, TheyMatchAnArray) {
  std::mt19937 random(2);
  RangeMap<int> map;
  std::array<int, 40> model{};
  for (int round = 1; round < 5000; ++round) {
    const Range range{static_cast<std::int64_t>(random() % 41),
                      static_cast<std::int64_t>(random() % 41)};
    const auto action = random() % 3;
    if (action == 0) map.erase(range);
    if (action == 1) map.assign(range, round % 3);
    if (action == 2) map.update(range, [](int& value) { ++value; });
    if (round % 2 == 0) map.join(range, std::equal_to());
    for (std::int64_t at = range.begin; at < range.end; ++at)
      model[at] = std::array{0, round % 3, model[at] + 1}[action];
    for (std::int64_t at = 0; at < std::ssize(model); ++at) {
      int found = 0;
      map.any_of({at, at + 1}, [&](Range, int value) { return (found += value) < 0; });
      ASSERT_EQ(found, model[at]) << round;
    }
  }
}

}  // namespace
}  // namespace outlive::detail
