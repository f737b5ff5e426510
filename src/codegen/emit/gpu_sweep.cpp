// A thread keeps its elements of a row in registers from one reduction to the next, or else reads
// them again from the cache or from shared memory. See `SweepGeometry` for who has which.

#include "codegen/emit/sweep_geometry.hpp"

namespace outlive::detail::codegen {
namespace {

class GpuSweep {
 public:
  explicit GpuSweep(Body& body) : body_(body), ir_(body.ir), shape_(body) {}

  Function write() {
    body_.lanes = shape_.lanes;
    const Expr block = body_.variable("block", shape_.blocks_across * shape_.blocks_down());
    thread_ = body_.variable("threadIdx.x", shape_.threads());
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
            .threads = shape_.threads(),
            .shared_bytes = std::max(shared_bytes_, band_bytes_),
            .resident = shape_.stashes ? 2 : 0};
  }

 private:
  static constexpr std::int64_t warp = SweepGeometry::warp;

  // One thread's elements of one trip.
  struct Chunk {
    Expr trip;
    Expr column;  // Of its first element.
    std::vector<Expr> places;
    std::vector<std::string> in_row;
  };

  Chunk chunk_at(const Expr& trip) {
    const Expr number = shape_.by_warps
                            ? (member_ / warp * shape_.trips + trip) * warp + member_ % warp
                            : (across_ * shape_.trips + trip) * shape_.team + member_;
    const bool whole = multiple_of(shape_.columns) % shape_.lanes == 0;
    const Expr safe = whole ? body_.named(number.inside(shape_.columns / shape_.lanes)) : number;
    Chunk chunk{trip, safe * shape_.lanes, {}, {}};
    for (std::int64_t lane = 0; lane < shape_.lanes; ++lane) {
      chunk.places.push_back(row_ * shape_.columns + (chunk.column + lane).inside(shape_.columns));
      chunk.in_row.push_back(body_.all_inside({{number * shape_.lanes + lane, shape_.columns}}));
    }
    return chunk;
  }

  void for_each_chunk(const std::function<void(const Chunk&)>& write) {
    if (!shape_.looped()) {
      for (std::int64_t trip = 0; trip < shape_.trips.value(); ++trip) write(chunk_at(trip));
      return;
    }
    // A stashed row is short enough to unroll, but not with the long functions of `exact`.
    body_.line(text("UNROLL({})", shape_.stashes && !body_.target.exact() ? 16 : 4));
    const Chunk chunk = chunk_at(body_.loop(shape_.trips));
    read_stashes(chunk);
    write(chunk);
    body_.close();
  }

  static std::string both(const std::string& a, const std::string& b) {
    return a.empty() || b.empty() ? a + b : a + " && " + b;
  }

  std::string term(const Node& node, const Expr& place, const std::string& condition) {
    return or_identity(node, body_.value(node.inputs[0], place), condition);
  }

  std::string or_identity(const Node& node, const std::string& value,
                          const std::string& condition) {
    if (condition.empty()) return value;
    return body_.let(type_name(node.dtype),
                     text("{} ? {} : {}", condition, value, Body::identity(node)));
  }

  void write_row() {
    const Expr row = (down_ * shape_.teams + thread_ / shape_.team) * shape_.depth + turn_;
    const std::string exists = body_.all_inside({{row, shape_.rows}});
    row_ = body_.named(row.inside(shape_.rows));
    if (!shape_.looped()) for_each_chunk([&](const Chunk& chunk) { load_ahead(chunk); });
    if (shape_.stashes) stash_row();
    for (const std::vector<Id>& round : body_.rounds()) write_round(round);

    body_.store_row(row_, both(exists, body_.all_inside({{member_, 1}})));
    if (body_.group.picks_before_storing) body_.line("__syncthreads();");

    for_each_chunk([&](const Chunk& chunk) {
      for (const auto& [id, name] : running_) {
        for (std::int64_t lane = 0; lane < shape_.lanes; ++lane) {
          const std::string value = term(ir_[id], chunk.places[lane], exists);
          body_.line(text("{}[{}].take(combine::{}(), {}, {});", name,
                          chunk.trip.constant().value() * shape_.lanes + lane, ir_[id].combine(),
                          body_.code(turn_), value));
        }
      }
      body_.store_elements([&](std::int64_t lane) { return chunk.places[lane]; }, shape_.lanes,
                           [&](std::int64_t lane) { return both(exists, chunk.in_row[lane]); });
    });
  }

  // The compiler would not move a load up past a barrier or a store.
  void load_ahead(const Chunk& chunk) {
    for (const Id id : shape_.streams) {
      for (const Expr& at : chunk.places) body_.value(id, at);
    }
  }

  // Each thread copies the elements that it will read, so no barrier is needed.
  void stash_row() {
    std::map<Id, std::string> stashes;
    for (const Id id : shape_.streams) {
      stashes[id] = body_.let("auto", text("reinterpret_cast<{}*>(shared + {})",
                                           type_name(ir_[id].dtype), shared_bytes_));
      shared_bytes_ += shape_.columns.value() * element_size(ir_[id].dtype);
    }
    for_each_chunk([&](const Chunk& chunk) {
      for (const auto& [id, stash] : stashes) {
        body_.line_if(chunk.in_row[0],
                      text("stash({} + ({}), {} + ({}));", stash, body_.code(chunk.column),
                           body_.pointer(id, /*written=*/false), body_.code(chunk.places[0])));
      }
    });
    body_.line("await_stashes();");
    stashes_ = std::move(stashes);
  }

  void read_stashes(const Chunk& chunk) {
    for (const auto& [id, stash] : stashes_) {
      const std::string pack = body_.let(
          "auto", text("load<{}>({} + ({}))", shape_.lanes, stash, body_.code(chunk.column)));
      for (std::int64_t lane = 0; lane < shape_.lanes; ++lane)
        body_.provide(id, chunk.places[lane], text("{}.at[{}]", pack, lane));
    }
  }

  // Whether a warp combines each trip's terms at once, which the pairwise order then asks for.
  bool combines_each_trip(Id id) const {
    const Primitive combine = ir_[id].combine();
    return shape_.by_warps && combine != Primitive::maximum && combine != Primitive::minimum;
  }

  void add_chunk(Id id, const std::string& sum, const Chunk& chunk) {
    const Node& node = ir_[id];
    const bool alike = chunk.in_row.front() == chunk.in_row.back();
    std::vector<std::string> terms(shape_.lanes);
    for (std::int64_t lane = 0; lane < shape_.lanes; ++lane)
      terms[lane] = term(node, chunk.places[lane], alike ? "" : chunk.in_row[lane]);
    const std::string part = body_.pairwise(node, terms);
    const std::string exists = alike ? chunk.in_row[0] : "";
    if (combines_each_trip(id)) {
      body_.line(text("{0}.take(combine::{1}(), {2}, across_warp<32>(combine::{1}(), {3}));", sum,
                      node.combine(), body_.code(chunk.trip), or_identity(node, part, exists)));
    } else {
      body_.line_if(exists, text("{0} = op::{1}({0}, {2});", sum, node.combine(), part));
    }
  }

  // Gives each warp's result, or each team's if that is smaller.
  std::map<Id, std::string> combine_in_warps(const std::vector<Id>& round) {
    std::map<Id, std::string> sums;
    for (const Id id : round) {
      const std::string type = type_name(ir_[id].dtype);
      sums[id] = body_.fresh('r');
      body_.line(combines_each_trip(id)
                     ? text("Running<{}, {}> {};", type, shape_.trips, sums[id])
                     : text("{} {} = {};", type, sums[id], Body::identity(ir_[id])));
    }
    for_each_chunk([&](const Chunk& chunk) {
      for (const auto& [id, sum] : sums) add_chunk(id, sum, chunk);
    });
    for (auto& [id, sum] : sums) {
      sum = body_.let(type_name(ir_[id].dtype),
                      combines_each_trip(id)
                          ? text("{}.result()", sum)
                          : text("across_warp<{}>(combine::{}(), {})", std::min(shape_.team, warp),
                                 ir_[id].combine(), sum));
    }
    return sums;
  }

  void write_round(const std::vector<Id>& round) {
    // Turns use two sets of slots alternately, so that one barrier in a round is enough.
    std::map<Id, std::string> slots;
    for (const auto& [id, sum] : combine_in_warps(round)) {
      body_.bind(id, sum);
      if (shape_.team <= warp) continue;
      const std::int64_t bytes = shape_.threads() / warp * 8;
      slots[id] = text("shared + ({})", body_.code(turn_ % 2 * bytes + shared_bytes_));
      shared_bytes_ += 2 * bytes;
      body_.line(text("post({}, {});", slots[id], sum));
    }
    if (!slots.empty()) body_.line("__syncthreads();");
    for (const auto& [id, place] : slots) {
      body_.bind(id, body_.let(type_name(ir_[id].dtype),
                               text("across_team<{}>(combine::{}(), {}, {})", shape_.team / warp,
                                    ir_[id].combine(), place, Body::identity(ir_[id]))));
    }
  }

  void write_band(Id id) {
    const Node& node = ir_[id];
    const std::string type = type_name(node.dtype);
    band_bytes_ = std::max(band_bytes_, shape_.teams * shape_.span() * element_size(node.dtype));
    body_.line(text("post_columns<{}, {}, {}>(shared, {});", shape_.team, shape_.lanes,
                    shape_.trips, running_[id]));
    body_.line("UNROLL(1)");
    const Expr local =
        body_.loop(ceiling(shape_.span(), shape_.threads())) * shape_.threads() + thread_;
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
  SweepGeometry shape_;
  Expr thread_;
  Expr member_;  // Of its team.
  Expr down_;    // The block's place.
  Expr across_;
  Expr turn_;
  Expr row_;
  std::map<Id, std::string> running_;
  std::map<Id, std::string> stashes_;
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
