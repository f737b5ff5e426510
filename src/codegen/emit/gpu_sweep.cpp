// A team of threads takes a row. Each thread has `lanes` neighbouring elements, `trips` times over,
// and keeps them in registers from one reduction to the next. A block has several teams, and for
// sums of columns each team takes `depth` rows in turn, so that the block covers a band.

#include "codegen/emit/body.hpp"

namespace outlive::detail::codegen {
namespace {

constexpr std::int64_t warp = 32;
constexpr std::int64_t usual_threads = 256;

// Longer rows are read again by each round, from the cache.
constexpr std::int64_t max_trips_in_registers = 4;

struct Geometry {
  Extent rows = 1;
  Extent columns = 0;
  Extent trips = 1;
  Extent blocks_across = 1;
  std::int64_t lanes = 1;
  std::int64_t team = usual_threads;
  std::int64_t teams = 1;
  std::int64_t depth = 1;

  // Of a row, in one block. Only a row that is too long for the registers has no fixed span.
  std::int64_t span() const { return team * lanes * trips.value(); }
  Extent blocks_down() const { return ceiling(rows, teams * depth); }
};

// As many as make a load of 16 bytes, while that leaves work for enough threads.
std::int64_t lanes_for(const Body& body, const Extent& columns) {
  std::int64_t lanes = 4;
  int cost = 0;
  const auto note = [&](Id id) {
    if (body.fused.homes.contains(id) && body.ir[id].size.most() >= body.group.size.most() &&
        element_size(body.ir[id].dtype) <= 2)
      lanes = 8;
  };
  for (const Id id : body.group.roots) {
    const Root& root = body.fused.roots.all.at(id);
    note(id);
    cost += root.cost;
    for (const Access& access : root.accesses) {
      if (body.ir[access.source].is<kind::Search>()) return 1;  // Each lane would have a loop.
      note(access.source);
    }
  }
  if (cost > 300) lanes /= 2;
  while (lanes > 1 && (multiple_of(columns) % lanes != 0 || body.group.size.most() < lanes * 8192))
    lanes /= 2;
  return lanes;
}

// Of a group that reduces rows: how many threads share one, and how many trips each makes.
void choose_team(const Body& body, Geometry& shape) {
  const Group& group = body.group;
  const std::int64_t longest = shape.columns.most();
  // In `exact` a thread's elements are one subtree, so they are neighbours.
  const std::int64_t most = group.band > 0 ? usual_threads : 1024;
  while (body.target.exact() && ceiling(longest, shape.lanes) > most) shape.lanes *= 2;
  const std::int64_t chunks = ceiling(longest, shape.lanes);
  const std::int64_t trips =
      body.target.exact() ? 1 : std::min(ceiling(chunks, usual_threads), max_trips_in_registers);
  const std::int64_t team = ceiling(chunks, trips);
  // A lone row gets the usual block, so that it can share a launch.
  const bool rounded = team <= warp || (shape.rows == 1 && team <= usual_threads);
  shape.team = rounded ? power_of_two_from(team) : ceiling(team, warp) * warp;
  shape.trips = trips;
  if (!shape.columns.fixed() && team > usual_threads && !body.target.exact()) {
    shape.team = shape.rows.most() > body.target.device.multiprocessors ? usual_threads : 1024;
    shape.trips = ceiling(shape.columns, shape.lanes * shape.team);
  } else if (shape.team > 512 && !body.target.exact()) {
    shape.team = trips * 1024 < chunks ? 1024 : 512;
    shape.trips = ceiling(chunks, shape.team);
  }
}

Geometry geometry_of(const Body& body) {
  const Group& group = body.group;
  Geometry shape{.columns = group.columns != 0 ? group.columns : group.size};
  shape.rows = group.size / shape.columns;
  shape.lanes = lanes_for(body, shape.columns);
  const std::int64_t longest = shape.columns.most();
  if (group.reduces_rows) {
    choose_team(body, shape);
  } else if (group.band > 0) {
    shape.team = std::min(power_of_two_from(ceiling(longest, shape.lanes)), warp);
  }
  if (group.band > 0) shape.team = std::max(shape.team, usual_threads / group.band);
  shape.teams = static_cast<std::int64_t>(
      std::bit_floor<std::uint64_t>(std::max<std::int64_t>(usual_threads / shape.team, 1)));
  if (group.band > 0) shape.depth = group.band / shape.teams;
  if (!group.reduces_rows) shape.blocks_across = ceiling(shape.columns, shape.span());
  return shape;
}

class GpuSweep {
 public:
  explicit GpuSweep(Body& body) : body_(body), ir_(body.ir), shape_(geometry_of(body)) {}

  Function write() {
    body_.lanes = shape_.lanes;
    const Expr block = body_.variable("block", shape_.blocks_across * shape_.blocks_down());
    thread_ = body_.variable("threadIdx.x", threads());
    member_ = body_.named(thread_ % shape_.team);
    down_ = body_.named(block / shape_.blocks_across);
    across_ = body_.named(block % shape_.blocks_across);
    const std::vector<Id> by_columns =
        body_.stored([](const Node& node) { return node.is<kind::Columns>(); });
    for (const Id id : by_columns) {
      running_[id] = body_.fresh('c');
      body_.line(text("Running<{}, {}> {}[{}];", type_name(ir_[id].dtype),
                      body_.target.exact() ? shape_.depth : 0, running_[id],
                      shape_.trips.value() * shape_.lanes));
    }
    if (shape_.depth > 1) {
      body_.line(text("UNROLL({})", body_.target.exact()       ? shape_.depth
                                    : body_.group.reduces_rows ? 1
                                                               : 4));
      turn_ = body_.loop(shape_.depth);
    }
    write_row();
    if (shape_.depth > 1) body_.close();
    for (const Id id : by_columns) write_band(id);
    return {.blocks = shape_.blocks_across * shape_.blocks_down(),
            .threads = threads(),
            .shared_bytes = std::max(shared_bytes_, band_bytes_)};
  }

 private:
  // One thread's elements of one trip.
  struct Chunk {
    std::int64_t trip;
    std::vector<Expr> places;
    std::vector<std::string> in_row;
  };

  std::int64_t threads() const { return shape_.team * shape_.teams; }
  bool looped() const {
    return !shape_.trips.fixed() || shape_.trips.value() > max_trips_in_registers;
  }

  Chunk chunk_at(const Expr& trip) {
    const Expr number = (across_ * shape_.trips + trip) * shape_.team + member_;
    const bool whole = multiple_of(shape_.columns) % shape_.lanes == 0;
    const Expr safe = whole ? body_.named(number.inside(shape_.columns / shape_.lanes)) : number;
    Chunk chunk{trip.constant().value(), {}, {}};
    for (std::int64_t lane = 0; lane < shape_.lanes; ++lane) {
      chunk.places.push_back(row_ * shape_.columns +
                             (safe * shape_.lanes + lane).inside(shape_.columns));
      chunk.in_row.push_back(body_.all_inside({{number * shape_.lanes + lane, shape_.columns}}));
    }
    return chunk;
  }

  void for_each_chunk(const std::function<void(const Chunk&)>& write) {
    if (!looped()) {
      for (std::int64_t trip = 0; trip < shape_.trips.value(); ++trip) write(chunk_at(trip));
      return;
    }
    body_.line("UNROLL(2)");
    write(chunk_at(body_.loop(shape_.trips)));
    body_.close();
  }

  static std::string both(const std::string& a, const std::string& b) {
    return a.empty() || b.empty() ? a + b : a + " && " + b;
  }

  std::string term(const Node& node, const Expr& place, const std::string& condition) {
    std::string value = body_.value(node.inputs[0], place);
    if (condition.empty()) return value;
    return body_.let(type_name(node.dtype),
                     text("{} ? {} : {}", condition, value, Body::identity(node)));
  }

  void write_row() {
    const Expr row = (down_ * shape_.teams + thread_ / shape_.team) * shape_.depth + turn_;
    const std::string exists = body_.all_inside({{row, shape_.rows}});
    row_ = body_.named(row.inside(shape_.rows));
    if (!looped()) for_each_chunk([&](const Chunk& chunk) { load_ahead(chunk); });
    for (const std::vector<Id>& round : body_.rounds()) write_round(round);

    body_.store_row(row_, both(exists, body_.all_inside({{member_, 1}})));
    if (body_.group.picks_before_storing) body_.line("__syncthreads();");

    for_each_chunk([&](const Chunk& chunk) {
      for (const auto& [id, name] : running_) {
        for (std::int64_t lane = 0; lane < shape_.lanes; ++lane) {
          const std::string value = term(ir_[id], chunk.places[lane], exists);
          body_.line(text("{}[{}].take(combine::{}(), {}, {});", name,
                          chunk.trip * shape_.lanes + lane, ir_[id].combine(), body_.code(turn_),
                          value));
        }
      }
      body_.store_elements([&](std::int64_t lane) { return chunk.places[lane]; }, shape_.lanes,
                           [&](std::int64_t lane) { return both(exists, chunk.in_row[lane]); });
    });
  }

  // The compiler would not move a load up past a barrier or a store.
  void load_ahead(const Chunk& chunk) {
    const Group& group = body_.group;
    for (const Id id : group.roots) {
      if (domain(ir_, id) != group.size) continue;
      for (const auto& [source, place] : body_.fused.roots.all.at(id).accesses) {
        if (std::ranges::binary_search(group.roots, source) || place != element(group.size))
          continue;
        for (const Expr& at : chunk.places) body_.value(source, at);
      }
    }
  }

  void write_round(const std::vector<Id>& round) {
    std::map<Id, std::string> sums;
    for (const Id id : round) {
      sums[id] = body_.fresh('r');
      body_.line(text("{} {} = {};", type_name(ir_[id].dtype), sums[id], Body::identity(ir_[id])));
    }
    for_each_chunk([&](const Chunk& chunk) {
      const bool alike = chunk.in_row.front() == chunk.in_row.back();
      for (const Id id : round) {
        std::vector<std::string> terms(shape_.lanes);
        for (std::int64_t lane = 0; lane < shape_.lanes; ++lane)
          terms[lane] = term(ir_[id], chunk.places[lane], alike ? "" : chunk.in_row[lane]);
        const std::string sum = body_.pairwise(ir_[id], terms);
        body_.line(
            text("{3}{0} = op::{1}({0}, {2});", sums[id], ir_[id].combine(), sum,
                 alike && !chunk.in_row[0].empty() ? text("if ({}) ", chunk.in_row[0]) : ""));
      }
    });

    // Turns use two sets of slots alternately, so that one barrier in a round is enough.
    std::map<Id, std::string> slots;
    for (const Id id : round) {
      body_.line(text("{0} = across_warp<{1}>(combine::{2}(), {0});", sums[id],
                      std::min(shape_.team, warp), ir_[id].combine()));
      body_.bind(id, sums[id]);
      if (shape_.team <= warp) continue;
      const std::int64_t bytes = threads() / warp * 8;
      slots[id] = text("shared + ({})", body_.code(turn_ % 2 * bytes + shared_bytes_));
      shared_bytes_ += 2 * bytes;
      body_.line(text("post({}, {});", slots[id], sums[id]));
    }
    if (!slots.empty()) body_.line("__syncthreads();");
    for (const auto& [id, place] : slots) {
      body_.line(text("{} = across_team<{}>(combine::{}(), {}, {});", sums[id], shape_.team / warp,
                      ir_[id].combine(), place, Body::identity(ir_[id])));
    }
  }

  void write_band(Id id) {
    const Node& node = ir_[id];
    const std::string type = type_name(node.dtype);
    band_bytes_ = std::max(band_bytes_, shape_.teams * shape_.span() * element_size(node.dtype));
    body_.line(text("post_columns<{}, {}, {}>(shared, {});", shape_.team, shape_.lanes,
                    shape_.trips, running_[id]));
    body_.line("UNROLL(1)");
    const Expr local = body_.loop(ceiling(shape_.span(), threads())) * threads() + thread_;
    const Expr column = across_ * shape_.span() + local;
    const std::string sum = body_.let(
        type, text("across_teams<{}, {}, {}>(combine::{}(), shared, {})", type, shape_.teams,
                   shape_.span(), node.combine(), body_.code(local.inside(shape_.span()))));
    body_.store(id, down_ * shape_.columns + column, {sum},
                body_.all_inside({{local, shape_.span()}, {column, shape_.columns}}));
    body_.close();
  }

  Body& body_;
  const Ir& ir_;
  Geometry shape_;
  Expr thread_;
  Expr member_;  // Of its team.
  Expr down_;    // The block's place.
  Expr across_;
  Expr turn_;
  Expr row_;
  std::map<Id, std::string> running_;
  std::int64_t shared_bytes_ = 0;
  std::int64_t band_bytes_ = 0;
};

}  // namespace

Part gpu_sweep(Body body) {
  Function function = GpuSweep(body).write();
  const std::string title = body.group.title();
  return std::move(body).finish(std::move(function), title);
}

}  // namespace outlive::detail::codegen
