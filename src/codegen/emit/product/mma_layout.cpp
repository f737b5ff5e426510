#include "codegen/emit/product/mma_layout.hpp"

#include "math/tensor_core.hpp"

namespace outlive::detail::codegen {
namespace {

// The constants are those of an H200.
class MmaPlanner {
 public:
  MmaPlanner(const Target& target, const Problem& problem, const std::array<MmaFeed, 2>& feeds)
      : target_(target), problem_(problem), feeds_(feeds) {}

  MmaLayout best() const {
    std::vector<MmaLayout> all{{128, 128, 2, 4, 256}, {64, 128, 2, 4, 256}, {128, 64, 4, 2, 256},
                               {64, 64, 2, 4, 256},   {32, 64, 2, 2, 128},  {64, 32, 2, 2, 128},
                               {32, 32, 2, 2, 128},   {16, 64, 1, 4, 128},  {64, 16, 4, 1, 128},
                               {16, 32, 1, 2, 128},   {32, 16, 2, 1, 128},  {16, 16, 1, 1, 128}};
    if (const MmaLayout wide{16, 128, 1, 4, 256}; problem_.m.most() <= 16 && waves(wide) == 1)
      all.push_back(wide);
    for (MmaLayout& layout : all) {
      layout.rows = kept(layout.rows, problem_.m);
      layout.columns = kept(layout.columns, problem_.n);
      if (layout.down * layout.across <= 2 && waves(layout) == 1) form_teams(layout);
    }
    MmaLayout layout = std::ranges::min(all, {}, [&](const auto& each) { return cycles(each); });
    choose_stages(layout);
    complete(layout);
    return layout;
  }

 private:
  // Every card from compute capability 8.0 on gives a block so much shared memory. On Hopper a
  // block that is alone may have twice that.
  static constexpr std::int64_t portable_bytes = 99 << 10;

  // Of fewer than 16 rows, only those that exist are fetched and kept.
  static std::int64_t kept(std::int64_t size, const Extent& extent) {
    return size == 16 ? std::min(size, power_of_two_from(extent.most())) : size;
  }

  static std::int64_t term_bytes(const MmaLayout& layout) {
    return layout.teams * (layout.rows + layout.columns) * 2;
  }

  static std::int64_t power_of_two_up_to(std::int64_t count) {
    return power_of_two_from(count + 1) / 2;
  }

  std::int64_t waves(const MmaLayout& layout) const {
    return ceiling(problem_.tiles(layout.rows, layout.columns).most(),
                   std::max(target_.device.multiprocessors, 1));
  }

  // In the exact numerics a team takes a whole chain, and in the others any share of the terms.
  void form_teams(MmaLayout& layout) const {
    constexpr std::int64_t most = 8;
    if (!target_.exact()) {
      layout.teams = power_of_two_up_to(std::clamp<std::int64_t>(terms_ / 256, 1, most));
    } else if (chains_ <= most) {
      layout.teams = chains_;
    }
    if (layout.teams > 4) layout.threads = 64;
  }

  // For one term. Memory serves short rows slowly.
  static double fetching(const MmaFeed& feed, std::int64_t outers) {
    if (!feed.copied) return 0.15 * static_cast<double>(outers);
    return 0.05 * static_cast<double>(feed.reading.along_k ? outers : outers + 16);
  }

  // For one term. A multiprocessor is bound by its tensor cores, by fetching, or by the latency of
  // a chain, which is 33 cycles for each run.
  double cycles(const MmaLayout& layout) const {
    const auto overlapped = [](double a, double b) { return std::max(a, b) + std::min(a, b) / 3; };
    const auto area = static_cast<double>(ceiling(layout.rows, 16) * ceiling(layout.columns, 16));
    const double busy = overlapped(
        0.21 * area, fetching(feeds_[0], layout.rows) + fetching(feeds_[1], layout.columns));
    const auto turns = static_cast<double>(waves(layout));
    return overlapped(turns * busy, std::max(turns, 2.0) / static_cast<double>(layout.teams));
  }

  // Memory is fastest with 50 to 130 KiB on their way to each multiprocessor. What passes through
  // registers takes 16 of each thread's.
  void choose_stages(MmaLayout& layout) const {
    const bool copied = feeds_[0].copied && feeds_[1].copied;
    const bool doubled = waves(layout) == 1 && target_.device.compute_capability.major == 9;
    const std::int64_t room = doubled ? 2 * portable_bytes : portable_bytes;
    const std::int64_t bytes = !copied             ? layout.teams * layout.threads * 64
                               : layout.teams <= 2 ? 32 << 10
                                                   : room / 3;
    const std::int64_t share = power_of_two_from(ceiling(terms_, layout.teams));
    layout.step = std::clamp<std::int64_t>(
        std::min(power_of_two_up_to(bytes / term_bytes(layout)), share), 16, copied ? 512 : 256);
    if (layout.step == 512 && layout.teams == 1) layout.threads = 256;
    layout.ahead =
        std::clamp<std::int64_t>(room / term_bytes(layout) / layout.step - 1, 1, copied ? 3 : 1);
  }

  void complete(MmaLayout& layout) const {
    const std::int64_t chain =
        target_.exact() && chains_ > 1 ? math::tensor_chain_length / layout.step : 0;
    layout.chain = layout.teams == 1 ? chain : 0;
    layout.turns =
        chain != layout.chain ? chain : ceiling(problem_.terms, layout.teams * layout.step);
    const std::int64_t stages = std::min(layout.ahead + 1, layout.turns.most());
    layout.ahead = std::min(layout.ahead, stages);
    const std::int64_t sums =
        layout.teams * layout.rows * (std::max<std::int64_t>(layout.columns, 16) + 8);
    layout.shared_bytes = std::max(stages * layout.step * term_bytes(layout), sums * 4);

    // A kernel that needs little shared memory can share its launch. Two blocks of the largest tile
    // have no registers for the totals of chains.
    const bool alone =
        waves(layout) == 1 || (layout.chain != 0 && layout.rows * layout.columns == 128L * 128);
    layout.resident = layout.shared_bytes <= 48 << 10 ? 0 : alone ? 1 : 2;
  }

  const Target& target_;
  const Problem& problem_;
  std::array<MmaFeed, 2> feeds_;
  std::int64_t terms_ = problem_.terms.most();
  std::int64_t chains_ = ceiling(terms_, math::tensor_chain_length);
};

}  // namespace

MmaLayout mma_layout(const Target& target, const Problem& problem,
                     const std::array<MmaFeed, 2>& feeds) {
  return MmaPlanner(target, problem, feeds).best();
}

}  // namespace outlive::detail::codegen
