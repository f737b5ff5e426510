// A product on `mma.sync`. This chooses the shape of the loops of kernels/product/mma.cuh.

#include <numeric>

#include "codegen/emit/product/gpu_tile.hpp"
#include "math/tensor_core.hpp"

namespace outlive::detail::codegen {
namespace {

constexpr std::int64_t factor_bytes = 2;

// Every card from compute capability 8.0 on gives a block so much shared memory, and a kernel that
// shares its launch has the second.
constexpr std::int64_t portable_shared_bytes = 99 << 10;
constexpr std::int64_t static_shared_bytes = 48 << 10;

struct Layout {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t down;  // The warps of a team that multiply.
  std::int64_t across;
  std::int64_t threads;  // Of a team.
  std::int64_t teams = 1;
  std::int64_t step = 0;   // The terms of a stage.
  std::int64_t ahead = 0;  // The stages that are fetched in advance.

  std::int64_t stage_bytes() const { return teams * (rows + columns) * step * factor_bytes; }
};

constexpr std::array layouts{
    Layout{128, 128, 2, 4, 256}, Layout{64, 128, 2, 4, 256}, Layout{128, 64, 4, 2, 256},
    Layout{64, 64, 2, 4, 256},   Layout{32, 64, 2, 2, 128},  Layout{64, 32, 2, 2, 128},
    Layout{32, 32, 2, 2, 128},   Layout{16, 64, 1, 4, 128},  Layout{64, 16, 4, 1, 128},
    Layout{16, 32, 1, 2, 128},   Layout{32, 16, 2, 1, 128},  Layout{16, 16, 1, 1, 128}};

// How a factor gets into shared memory.
struct Feed {
  Reading reading;
  bool copied;

  // For one term of so many rows or columns. Memory serves short runs slowly.
  double cycles(double outers) const {
    return !copied ? 0.15 * outers : 0.05 * (reading.along_k ? outers : outers + 16);
  }
};

class Planner {
 public:
  Planner(const Target& target, const Problem& problem, const std::array<Feed, 2>& feeds)
      : target_(target), problem_(problem), feeds_(feeds) {}

  Layout best() const {
    std::vector<Layout> all;
    for (Layout layout : layouts) {
      layout.rows = kept(layout.rows, problem_.m);
      layout.columns = kept(layout.columns, problem_.n);
      all.push_back(layout);
      if (layout.threads == 128) all.push_back(in_teams(layout));
    }
    return staged(std::ranges::min(all, {}, [&](const Layout& each) { return cycles(each); }));
  }

 private:
  // Of fewer than 16 rows, only those that exist are fetched and kept.
  static std::int64_t kept(std::int64_t size, const Extent& extent) {
    return size == 16 ? std::min(size, power_of_two_from(extent.most())) : size;
  }

  // In the exact numerics a team takes a whole chain, and in the others any share.
  Layout in_teams(Layout layout) const {
    const std::int64_t most = layout.rows + layout.columns <= 32 ? 8 : 4;
    const std::int64_t chains = ceiling(terms_, math::tensor_chain_length);
    layout.teams = target_.exact() ? (chains <= most ? chains : 1)
                                   : std::clamp<std::int64_t>(terms_ / 512, 1, 4);
    if (!target_.exact()) layout.teams = std::bit_floor<std::uint64_t>(layout.teams);
    return layout;
  }

  std::int64_t waves(const Layout& layout) const {
    return ceiling(problem_.tiles(layout.rows, layout.columns).most(),
                   std::max(target_.device.multiprocessors, 1));
  }

  // An estimate for an H200. A multiprocessor is bound by its tensor cores, by fetching, or by the
  // latency of a chain.
  double cycles(const Layout& layout) const {
    const auto rows = static_cast<double>(layout.rows);
    const auto columns = static_cast<double>(layout.columns);
    const double multiplying = std::max(rows, 16.0) * std::max(columns, 16.0) / 1200;
    const double fetching = feeds_[0].cycles(rows) + feeds_[1].cycles(columns);
    const double busy = std::max(multiplying, fetching) + std::min(multiplying, fetching) / 2;
    const double all = static_cast<double>(waves(layout)) * busy;
    const double chained = 2.0 / static_cast<double>(layout.teams);
    return std::max(all, chained) + std::min(all, chained) / 4;
  }

  Layout staged(Layout layout) const {
    const bool all_copied = feeds_[0].copied && feeds_[1].copied;
    const std::int64_t each = layout.teams * (layout.rows + layout.columns) * factor_bytes;
    const std::int64_t bytes = all_copied ? 32 << 10 : layout.teams * layout.threads * 64;
    layout.step = std::clamp<std::int64_t>(std::bit_floor<std::uint64_t>(bytes / each), 16, 256);
    layout.step = std::min(layout.step, std::max<std::int64_t>(power_of_two_from(terms_), 16));
    const bool large = waves(layout) == 1 && target_.device.compute_capability.major == 9;
    const std::int64_t room = large ? 2 * portable_shared_bytes : portable_shared_bytes;
    layout.ahead = std::clamp<std::int64_t>(room / layout.stage_bytes() - 1, 1, all_copied ? 8 : 1);
    return layout;
  }

  const Target& target_;
  const Problem& problem_;
  std::array<Feed, 2> feeds_;
  std::int64_t terms_ = problem_.terms.most();
};

// The longest runs that can be copied, or else those that are best computed.
Feed feed_for(const Body& body, const Problem& problem, std::size_t which, const GpuTile& tile) {
  Reading reading(body, problem, which, 8);
  if (!reading.along_k && (which == 0 ? problem.m : problem.n).most() <= 8) {
    reading.along_k = true;  // The other layout needs 16 rows.
    reading.lanes = 1;
  }
  for (Reading shorter = reading; shorter.lanes > 1; shorter.lanes /= 2) {
    if (tile.can_copy(which, shorter)) return {shorter, true};
  }
  return {reading, false};
}

std::array<Feed, 2> feeds_for(Body scratch, const Problem& problem) {
  const GpuTile tile(scratch, problem, {16, 16}, ceiling(problem.terms, 16) * 16);
  return {feed_for(scratch, problem, 0, tile), feed_for(scratch, problem, 1, tile)};
}

}  // namespace

Part mma_product(Body body) {
  const Problem problem(body);
  const std::array<Feed, 2> feeds = feeds_for(body, problem);
  Layout layout = Planner(body.target, problem, feeds).best();
  const auto [rows, columns, down, across, threads, teams, step, ahead] = layout;
  const std::int64_t chain = math::tensor_chain_length / step;
  const bool chains = body.target.exact() && problem.terms.most() > math::tensor_chain_length;
  const Extent turns = chains && teams > 1 ? chain : ceiling(problem.terms, teams * step);

  GpuTile writer(body, problem, {rows, columns}, turns * teams * step);
  std::array<std::string, 2> factors;
  for (const std::size_t which : {0, 1}) {
    const auto& [reading, copied] = feeds[which];
    factors[which] =
        text("mma::Factor<{}, {}, {}, {}, {}, {}, {}>", problem.factor_dtype,
             which == 0 ? rows : columns, step, reading.lanes, reading.along_k, copied, threads);
    copied ? writer.write_copy(which, reading)
           : writer.write_fetch(which, reading, problem.factor_dtype);
  }
  const std::int64_t share = power_of_two_from(ceiling(rows * columns, teams * threads));
  const std::int64_t lanes =
      std::gcd(std::min<std::int64_t>({share, columns, 8}), multiple_of(problem.n));
  writer.write_finish(lanes);
  body.line(
      text("mma::multiply<{}, {}, {}, {}, {}, {}, {}, {}>(shared, {}, fetch0, fetch1, finish);",
           factors[0], factors[1], down, across, teams, std::min(ahead, turns.most()),
           chains && teams == 1 ? chain : 0, lanes, body.code(turns)));

  const std::int64_t shared_bytes =
      std::max(std::min(ahead + 1, turns.most()) * layout.stage_bytes(),
               teams * rows * (std::max<std::int64_t>(columns, 16) + 8) * 4);
  const bool alone =
      shared_bytes > portable_shared_bytes || teams > 1 || (chains && rows * columns > 64 * 128);
  Function geometry{.blocks = problem.tiles(rows, columns),
                    .threads = teams * threads,
                    .shared_bytes = shared_bytes,
                    .header = "product/mma.cuh",
                    .resident = shared_bytes <= static_shared_bytes ? 0
                                : alone                             ? 1
                                                                    : 2};
  return std::move(body).finish(geometry, problem.title());
}

}  // namespace outlive::detail::codegen
