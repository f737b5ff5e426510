#include "codegen/arena.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "core/format.hpp"

namespace outlive::detail::codegen {
namespace {

// Gives each array the smallest gap that holds it, or else room at the end.
class Gaps {
 public:
  std::int64_t take(std::int64_t bytes) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
    }
    if (best == gaps_.end()) {
      if (bytes > (std::int64_t{1} << 62) - end_)
        raise(ErrorKind::out_of_memory, "compile: the plan's working memory fits no device");
      give(std::exchange(end_, end_ + bytes), bytes);
      best = std::prev(gaps_.end());
      end_ = best->first + bytes;
      best->second = bytes;
    }
    const auto [offset, size] = *best;
    gaps_.erase(best);
    if (size > bytes) gaps_[offset + bytes] = size - bytes;
    return offset;
  }

  void give(std::int64_t offset, std::int64_t bytes) {
    if (const auto next = gaps_.extract(offset + bytes)) bytes += next.mapped();
    const auto gap = gaps_.emplace(offset, bytes).first;
    if (gap == gaps_.begin()) return;
    if (const auto before = std::prev(gap); before->first + before->second == offset) {
      before->second += bytes;
      gaps_.erase(gap);
    }
  }

  std::int64_t end() const { return end_; }

 private:
  std::map<std::int64_t, std::int64_t> gaps_;  // Sizes, by offset.
  std::int64_t end_ = 0;
};

}  // namespace

Arena lay_out(std::span<const Lifetime> lifetimes) {
  std::vector<std::size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) {
    return std::tuple(lifetimes[i].first, -lifetimes[i].bytes, i);
  });

  Arena arena{.offsets = std::vector<std::int64_t>(lifetimes.size())};
  Gaps gaps;
  std::multimap<std::size_t, std::size_t> alive;  // By their last step.
  for (const std::size_t i : order) {
    for (; !alive.empty() && alive.begin()->first < lifetimes[i].first;
         alive.erase(alive.begin())) {
      const std::size_t dead = alive.begin()->second;
      gaps.give(arena.offsets[dead], aligned(lifetimes[dead].bytes));
    }
    arena.offsets[i] = gaps.take(aligned(lifetimes[i].bytes));
    alive.emplace(lifetimes[i].last, i);
  }
  arena.bytes = gaps.end();
  return arena;
}

}  // namespace outlive::detail::codegen
