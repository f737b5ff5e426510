#include "codegen/emit/sweep_geometry.hpp"

#include <numeric>

namespace outlive::detail::codegen {
namespace {

constexpr std::int64_t warp = SweepGeometry::warp;
constexpr std::int64_t max_trips = SweepGeometry::max_trips_in_registers;
constexpr std::int64_t usual_threads = 256;

// Shorter rows stay in the L1 cache, and two longer ones do not fit into a multiprocessor of
// Hopper.
constexpr std::int64_t min_stash_bytes = 56 << 10;
constexpr std::int64_t max_stash_bytes = 108 << 10;

std::vector<Id> streams_of(const Body& body) {
  const Group& group = body.group;
  std::vector<Id> found;
  for (const Id id : group.roots) {
    if (domain(body.ir, id) != group.size) continue;
    for (const auto& [source, place] : body.fused.roots.all.at(id).accesses) {
      if (!std::ranges::binary_search(group.roots, source) && place == element(group.size) &&
          std::ranges::count(found, source) == 0)
        found.push_back(source);
    }
  }
  return found;
}

// Up to `lanes`, as many as share their loop over the updates of each scatter that `id` computes.
std::int64_t lanes_of_scatters(const Body& body, Id id, std::int64_t lanes) {
  const Node& node = body.ir[id];
  if (const auto* segments = node.if_is<kind::Segments>())
    return std::gcd(lanes, multiple_of(segments->inner));
  for (const Id input : node.inputs) {
    if (!body.fused.roots.all.contains(input)) lanes = lanes_of_scatters(body, input, lanes);
  }
  return lanes;
}

// As many as make a load of 16 bytes, while that leaves work for enough threads.
std::int64_t lanes_for(const Body& body, const Extent& columns) {
  const Group& group = body.group;
  const auto is_whole = [&](Id id) {
    return body.fused.homes.contains(id) && body.ir[id].size.most() >= group.size.most();
  };
  const auto is_narrow = [&](Id id) { return element_size(body.ir[id].dtype) <= 2; };
  bool narrow = false;
  bool stores_wide = false;
  int cost = 0;
  for (const Id id : group.roots) {
    const Root& root = body.fused.roots.all.at(id);
    cost += root.cost;
    if (is_whole(id)) (is_narrow(id) ? narrow : stores_wide) = true;
    for (const Access& access : root.accesses)
      narrow = narrow || (is_whole(access.source) && is_narrow(access.source));
  }
  // Eight lanes of f32 take two stores, each of which fills only half of every sector. But `exact`
  // would answer four lanes with a team of twice the size, which costs more.
  std::int64_t lanes =
      narrow && (!stores_wide || (body.target.exact() && group.reduces_rows)) ? 8 : 4;
  if (cost > 300) lanes /= 2;
  while (lanes > 1 && (multiple_of(columns) % lanes != 0 || group.size.most() < lanes * 8192))
    lanes /= 2;
  for (const Id id : group.roots) lanes = lanes_of_scatters(body, id, lanes);
  return lanes;
}

// A thread's elements are one subtree of the pairwise order, and so are a warp's.
void choose_exact_team(const Body& body, SweepGeometry& shape) {
  const std::int64_t longest = shape.columns.most();
  const std::int64_t most = body.group.band > 0 ? usual_threads : 1024;
  shape.by_warps = longest > 4 * most && body.group.band == 0;
  if (!shape.by_warps) {
    while (ceiling(longest, shape.lanes) > most) shape.lanes *= 2;
    shape.team = ceiling(longest, shape.lanes);
    return;
  }
  // `Running` takes up to 32 terms.
  while (shape.lanes < 4 || ceiling(longest, shape.lanes) > 32 * most) shape.lanes *= 2;
  const std::int64_t chunks = ceiling(longest, shape.lanes);
  shape.trips = power_of_two_from(ceiling(chunks, most));
  shape.team = ceiling(chunks, shape.trips.value());
}

// Where rows are plenty, a small team pays less for its barriers and for what it computes once for
// a row. So this takes the most trips that leave no more threads idle and that the registers hold.
std::int64_t trips_for(const Body& body, const SweepGeometry& shape, std::int64_t chunks) {
  std::int64_t trips = std::min(ceiling(chunks, usual_threads), max_trips);
  const bool plenty = shape.rows.least() >= std::int64_t{32} * body.target.device.multiprocessors;
  if (!plenty || chunks > usual_threads * max_trips) return trips;
  const std::int64_t most = std::min((body.group.band > 0 ? 16 : 32) / shape.lanes, max_trips);
  const auto padded = [&](std::int64_t count) { return ceiling(chunks, warp * count) * count; };
  for (std::int64_t more = trips + 1; more <= most; ++more) {
    if (padded(more) <= padded(trips)) trips = more;
  }
  return trips;
}

bool should_stash(const Body& body, const SweepGeometry& shape) {
  if (!shape.columns.fixed() || !shape.looped() ||
      body.target.device.compute_capability.major != 9 ||
      shape.rows.least() < body.target.device.multiprocessors ||
      shape.columns.value() % shape.lanes != 0)
    return false;
  std::int64_t bytes = 0;
  for (const Id id : shape.streams) {
    if (shape.lanes * element_size(body.ir[id].dtype) != 16) return false;
    bytes += shape.columns.value() * element_size(body.ir[id].dtype);
  }
  const bool reads_again =
      body.rounds().size() > 1 ||
      !body.stored([&](const Node& node) { return body.group.per_element(node); }).empty();
  return reads_again && bytes > min_stash_bytes && bytes <= max_stash_bytes;
}

void choose_any_team(const Body& body, SweepGeometry& shape) {
  const std::int64_t chunks = ceiling(shape.columns.most(), shape.lanes);
  const std::int64_t trips = trips_for(body, shape, chunks);
  shape.team = ceiling(chunks, trips);
  shape.trips = trips;
  if (!shape.columns.fixed() && shape.team > usual_threads) {
    shape.team = shape.rows.most() > body.target.device.multiprocessors ? usual_threads : 1024;
    shape.trips = ceiling(shape.columns, shape.lanes * shape.team);
  } else if (shape.team > 512) {
    shape.trips = ceiling(chunks, 512);
    shape.team = trips * 1024 < chunks && !should_stash(body, shape) ? 1024 : 512;
    shape.trips = ceiling(chunks, shape.team);
  }
}

// Of a group that reduces rows: how many threads share one, and how many trips each makes.
void choose_team(const Body& body, SweepGeometry& shape) {
  body.target.exact() ? choose_exact_team(body, shape) : choose_any_team(body, shape);
  // A lone row gets the usual block, so that it can share a launch.
  const bool rounded = shape.team <= warp || (shape.rows == 1 && shape.team <= usual_threads);
  shape.team = rounded ? power_of_two_from(shape.team) : ceiling(shape.team, warp) * warp;
  shape.stashes = should_stash(body, shape);
}

}  // namespace

SweepGeometry::SweepGeometry(const Body& body)
    : columns(body.group.columns != 0 ? body.group.columns : body.group.size),
      lanes(lanes_for(body, columns)),
      streams(streams_of(body)) {
  const Group& group = body.group;
  rows = group.size / columns;
  if (group.reduces_rows) {
    choose_team(body, *this);
  } else if (group.band > 0) {
    team = std::min(power_of_two_from(ceiling(columns.most(), lanes)), warp);
  } else if (lanes == 4 && streams.size() > 2 && columns.least() >= 1 << 19) {
    trips = 2;  // Few threads of such a sweep fit on a multiprocessor, so each loads more.
  }
  if (group.band > 0) team = std::max(team, usual_threads / group.band);
  teams = static_cast<std::int64_t>(
      std::bit_floor<std::uint64_t>(std::max<std::int64_t>(usual_threads / team, 1)));
  if (group.band > 0) depth = group.band / teams;
  if (!group.reduces_rows) blocks_across = ceiling(columns, span());
}

}  // namespace outlive::detail::codegen
