// Places and the arena, each against what it must mean.

#include <gmock/gmock.h>

#include <random>

#include "codegen/arena.hpp"
#include "codegen/ir/expr.hpp"

namespace outlive::detail::codegen {
namespace {

TEST(Expr, SimplifyingChangesNoValue) {
  std::mt19937 random(1);
  const auto some = [&] {
    return std::array<std::int64_t, 8>{1, 2, 3, 4, 6, 8, 12, 24}[random() % 8];
  };
  for (int round = 0; round < 300; ++round) {
    const std::int64_t size = some() * some();
    std::vector<Expr> exprs{element(size)};
    std::vector<std::vector<std::int64_t>> values(1);
    for (std::int64_t i = 0; i < size; ++i) values[0].push_back(i);
    for (int step = 0; step < 8; ++step) {
      const std::size_t a = random() % exprs.size();
      const std::size_t b = random() % exprs.size();
      const auto operation = random() % 4;
      const std::int64_t number = some();
      const auto apply = [&](const auto& x, const auto& y) {
        if (operation == 0) return x / number;
        if (operation == 1) return x % number;
        return operation == 2 ? x * number + y : x + number;
      };
      const Expr made = exprs.emplace_back(apply(Expr(exprs[a]), Expr(exprs[b])));
      values.emplace_back();
      for (std::int64_t i = 0; i < size; ++i) {
        const std::int64_t value = apply(values[a][i], values[b][i]);
        values.back().push_back(value);
        ASSERT_EQ(made.at(i).constant(), value) << made.code() << " at " << i;
        ASSERT_TRUE(made.low().value() <= value && value <= made.high().value()) << made.code();
      }
    }
  }
}

TEST(Expr, ViewsThatCancelLeaveTheVariable) {
  const Expr at = element(120);
  EXPECT_EQ(ravel(unravel(at, {2, 3, 4, 5}), {2, 3, 4, 5}), at);
  const std::vector places = unravel(at, {6, 20});
  const std::vector back = unravel(ravel({places[1], places[0]}, {20, 6}), {20, 6});
  EXPECT_EQ(ravel({back[1], back[0]}, {6, 20}), at);
}

TEST(Arena, ArraysThatLiveTogetherShareNoByte) {
  std::mt19937 random(2);
  std::vector<Lifetime> all;
  std::int64_t total = 0;
  for (int i = 0; i < 400; ++i) {
    const std::size_t first = random() % 200;
    all.push_back({static_cast<std::int64_t>(1 + random() % 9000), first, first + random() % 10});
    total += all.back().bytes;
  }
  const auto [offsets, bytes] = lay_out(all);
  EXPECT_LT(bytes, total / 10);
  for (std::size_t i = 0; i < all.size(); ++i) {
    ASSERT_EQ(offsets[i], aligned(offsets[i]));
    ASSERT_LE(offsets[i] + all[i].bytes, bytes);
    for (std::size_t j = 0; j < i; ++j) {
      ASSERT_TRUE(all[i].last < all[j].first || all[j].last < all[i].first ||
                  offsets[i] + all[i].bytes <= offsets[j] ||
                  offsets[j] + all[j].bytes <= offsets[i]);
    }
  }
}

}  // namespace
}  // namespace outlive::detail::codegen
