// A product on Hopper's tensor cores, by the loops of kernels/product/wgmma.cuh. The copy engine
// fetches the factors, so this writes only what becomes of the sums.

#include "codegen/tiling/wgmma.hpp"

#include "codegen/emit/product/problem.hpp"

namespace outlive::detail::codegen {
namespace {

// The most that a thread loads ahead, for one strip.
constexpr std::int64_t max_fetched_bytes = 160;

// What the epilogue reads from memory in whole chunks, the largest arrays first.
std::vector<Access> streams_of(const Body& body, std::int64_t lanes) {
  const Group& group = body.group;
  std::vector<Access> streams;
  if (multiple_of(group.size) % lanes != 0) return streams;
  const Expr chunk = Expr::variable("chunk", group.size / lanes) * lanes;
  const auto reads_chunks = [&](const Access& access) {
    if (!access.place) return false;
    const Expr first = access.place->at(chunk);
    const Expr last = access.place->at(chunk + (lanes - 1));
    return first.steady_remainder(lanes) == 0 && last == first + (lanes - 1) &&
           last.is_inside(body.ir[access.source].size).empty();
  };
  for (const Id id : group.roots) {
    for (const Access& access : body.fused.roots.all.at(id).accesses) {
      const auto is_same = [&](const Access& other) {
        return other.source == access.source && other.place == access.place;
      };
      if (!std::ranges::binary_search(group.roots, access.source) && reads_chunks(access) &&
          std::ranges::none_of(streams, is_same)) {
        streams.push_back(access);
      }
    }
  }
  std::multimap<std::int64_t, Access, std::greater<>> by_size;
  for (const Access& each : streams) by_size.emplace(body.ir[each.source].size.most(), each);
  streams.clear();
  for (const auto& [size, each] : by_size) streams.push_back(each);
  return streams;
}

// Of the nodes that the group computes for `id`, other than those that have been `seen`.
int cost_of(const Body& body, Id id, std::set<Id>& seen) {
  const Node& node = body.ir[id];
  const bool elsewhere =
      body.fused.roots.all.contains(id) && !std::ranges::binary_search(body.group.roots, id);
  if (elsewhere || node.is_leaf() || node.is<kind::Product>() || !seen.insert(id).second) return 0;
  int cost = node.is<kind::View>() ? 0 : own_cost(node);
  for (const Id input : node.inputs) cost += cost_of(body, input, seen);
  return cost;
}

Workload workload_of(const Body& body, const Problem& problem, wgmma::Layout a, wgmma::Layout b) {
  Workload work{.batch = problem.batch.most(),
                .m = problem.m.most(),
                .k = problem.k.most(),
                .n = problem.n.most(),
                .part_length = problem.part_length,
                .a = a,
                .b = b,
                .band = body.group.band,
                .run = body.group.run};
  std::set<Id> seen;
  for (const Id id : body.group.roots) work.cost += cost_of(body, id, seen);
  const auto is_wide = [&](const Node& node) {
    return body.group.per_element(node) && element_size(node.dtype) > 2;
  };
  work.wide = !body.stored(is_wide).empty();
  for (const auto& [source, place] : streams_of(body, wgmma::Tiling().chunk)) {
    if (body.ir[source].size.most() > work.n)
      work.bytes += static_cast<int>(element_size(body.ir[source].dtype));
  }
  return work;
}

std::string code_of(const wgmma::Tiling& tiling) {
  return text(
      "{{.rows = {}, .columns = {}, .finishers = {}, .pieces = {}, .cluster = {}, .chunk = {}, "
      ".strip = {}, .turns = {}, .chain_steps = {}, .stages = {}, "
      ".a = {{{}, {}}}, .b = {{{}, {}}}}}",
      tiling.rows, tiling.columns, tiling.finishers, tiling.pieces, tiling.cluster, tiling.chunk,
      tiling.strip, tiling.turns, tiling.chain_steps, tiling.stages, tiling.a.along_k,
      tiling.a.batched, tiling.b.along_k, tiling.b.batched);
}

// A tile has `size` rows or columns of the factor, and so many `sharers` each load a box of them.
std::string map_of(Body& body, Id factor, const MappedFactor& mapped, int size, int sharers) {
  const std::int64_t rows = (mapped.layout.along_k ? size : wgmma::depth) / sharers;
  return body.tensor_map(
      body.ir.base(factor), /*written=*/false,
      {mapped.window, mapped.layout.batched ? Shape{1, rows, wgmma::panel_columns}
                                            : Shape{rows, wgmma::panel_columns}});
}

// The parts of a long sum go from the registers to memory, in pairs.
void write_parts(Body& body, const Problem& problem, const wgmma::Tiling& tiling) {
  body.open(
      "const auto output = [&](const I part, const I member, const I row, const I pair, "
      "const f32 sum0, const f32 sum1)");
  const auto covered = [](const Extent& extent, std::int64_t unit) {
    return ceiling(extent, unit) * unit;
  };
  const Expr row =
      Expr::variable("row", covered(problem.m, std::int64_t{tiling.rows} * tiling.cluster));
  const Expr first = Expr::variable("pair", covered(problem.n, tiling.columns) / 2) * 2;
  body.store_elements(
      [&](std::int64_t lane) {
        return ravel(
            {Expr::variable("part", problem.parts), Expr::variable("member", problem.batch),
             row.inside(problem.m), (first + lane).inside(problem.n)},
            {problem.parts, problem.batch, problem.m, problem.n});
      },
      2,
      [&](std::int64_t lane) {
        return body.all_inside({{row, problem.m}, {first + lane, problem.n}});
      },
      [&](std::int64_t lane) { body.bind(problem.id, text("sum{}", lane)); });
  body.close(";");
}

// What one thread does with its strip of rows, each of which has a chunk of columns.
class StripEpilogue {
 public:
  StripEpilogue(Body& body, const Problem& problem, const wgmma::Tiling& tiling)
      : body_(body),
        problem_(problem),
        lanes_(tiling.chunk),
        height_(tiling.strip),
        turns_(tiling.turns),
        strips_(tiling.patch_rows() / tiling.strip),
        strip_(Expr::variable("strip", ceiling(problem.m, tiling.patch_rows()) * strips_)),
        column_(Expr::variable("chunk", ceiling(problem.n, tiling.patch_columns()) *
                                            (tiling.patch_columns() / lanes_)) *
                lanes_) {}

  void write() {
    body_.lanes = lanes_;
    for (const Id id : body_.stored([](const Node& node) { return node.is<kind::Columns>(); })) {
      running_[id] = body_.fresh('c');
      body_.line(text("Running<{}, {}> {}[{}];", type_name(body_.ir[id].dtype),
                      body_.target.exact() ? turns_ : 0, running_[id], lanes_));
    }
    write_fetch();
    body_.open(
        text("const auto finish = [&](const I member, const I strip, const I chunk, "
             "const wgmma::Strip<{}, tiling.rows>& staged, const Fetched& fetched)",
             type_name(problem_.factor_dtype)));
    unpack_fetched();
    write_rows();
    if (!running_.empty()) {
      body_.open(text("if ({} == {})", body_.code(strip_ % turns_), turns_ - 1));
      for (const auto& [id, name] : running_) write_band(id, name);
      body_.close();
    }
    body_.close(";");
    body_.line("const wgmma::Epilogue<decltype(fetch), decltype(finish)> output{fetch, finish};");
  }

 private:
  // `line` is a row of the strip.
  Expr row_at(std::int64_t line) const { return strip_ * height_ + line; }

  Expr start_of(std::int64_t line) const {
    return (Expr::variable("member", problem_.batch) * problem_.m +
            row_at(line).inside(problem_.m)) *
           problem_.n;
  }

  Expr place(std::int64_t line, std::int64_t lane) const {
    return start_of(line) + (column_ + lane).inside(problem_.n);
  }

  // The rounded sum at a place in this row.
  std::string staged(std::int64_t line, const Expr& at) {
    const Expr column = at - start_of(line);
    const std::optional<std::int64_t> lane = column.steady_remainder(lanes_);
    return text("{}.at[{}]",
                body_.let("auto", text("staged.read<{}>({}, {})", lane ? lanes_ : 1, line,
                                       body_.code(column - lane.value_or(0)))),
                lane.value_or(0));
  }

  // The chunks that are loaded ahead, each with its first place.
  std::vector<std::pair<Id, Expr>> chunks_ahead() const {
    std::vector<std::pair<Id, Expr>> chunks;
    if (multiple_of(problem_.n) % lanes_ != 0) return chunks;
    std::int64_t bytes = 0;
    for (const Access& stream : streams_of(body_, lanes_)) {
      for (std::int64_t line = 0; line < height_; ++line) {
        const std::pair chunk(stream.source, stream.place->at(place(line, 0)));
        if (std::ranges::count(chunks, chunk) > 0) continue;
        bytes += lanes_ * element_size(body_.ir[stream.source].dtype);
        if (bytes <= max_fetched_bytes) chunks.push_back(chunk);
      }
    }
    return chunks;
  }

  // They stay in words, since to take them apart would be to wait for them.
  void write_fetch() {
    std::vector<std::string> members;
    std::vector<std::string> loads;
    for (const auto& [source, first] : chunks_ahead()) {
      const std::int64_t bytes = lanes_ * element_size(body_.ir[source].dtype);
      members.push_back(text("Words<{}> at{};", bytes, members.size()));
      loads.push_back(text("load_words<{}>({} + ({}))", bytes,
                           body_.pointer(source, /*written=*/false), body_.code(first)));
    }
    body_.line(text("struct Fetched {{ {} }};", joined(members, " ")));
    body_.open("const auto fetch = [&](const I member, const I strip, const I chunk)");
    body_.line(text("return Fetched{{{}}};", joined(loads, ", ")));
    body_.close(";");
  }

  void unpack_fetched() {
    for (int number = 0; const auto& [source, first] : chunks_ahead()) {
      const std::string chunk =
          body_.let("auto", text("unpacked<{}, {}>(fetched.at{})", lanes_,
                                 type_name(body_.ir[source].dtype), number++));
      for (std::int64_t lane = 0; lane < lanes_; ++lane)
        body_.provide(source, first + lane, text("{}.at[{}]", chunk, lane));
    }
  }

  void write_rows() {
    std::map<std::pair<Id, std::int64_t>, std::vector<std::string>> terms;
    for (std::int64_t line = 0; line < height_; ++line) {
      body_.bind(problem_.id, [this, line](const Expr& at) { return staged(line, at); });
      for (const auto& [id, name] : running_) {
        for (std::int64_t lane = 0; lane < lanes_; ++lane)
          terms[{id, lane}].push_back(term(body_.ir[id], line, lane));
      }
      body_.store_elements(
          [&](std::int64_t lane) { return place(line, lane); }, lanes_,
          [&](std::int64_t lane) {
            return body_.all_inside({{row_at(line), problem_.m}, {column_ + lane, problem_.n}});
          });
    }
    for (const auto& [key, column] : terms) {
      const Node& node = body_.ir[key.first];
      body_.line(text("{}[{}].take(combine::{}(), {}, {});", running_[key.first], key.second,
                      node.combine(), body_.code(strip_ % turns_), body_.pairwise(node, column)));
    }
  }

  std::string term(const Node& node, std::int64_t line, std::int64_t lane) {
    std::string value = body_.value(node.inputs[0], place(line, lane));
    const std::string exists = body_.all_inside({{row_at(line), problem_.m}});
    if (exists.empty()) return value;
    return body_.let(type_name(node.dtype),
                     text("{} ? {} : {}", exists, value, Body::identity(node)));
  }

  // A patch is as high as a band, and its first threads store the results.
  void write_band(Id id, const std::string& running) {
    const Node& node = body_.ir[id];
    std::vector<std::string> totals(lanes_);
    for (std::int64_t lane = 0; lane < lanes_; ++lane) {
      totals[lane] = body_.let(type_name(node.dtype),
                               text("wgmma::down_patch<{}>(combine::{}(), {}[{}].result())",
                                    wgmma::panel_columns / lanes_, node.combine(), running, lane));
    }
    body_.store(id, strip_ / strips_ * problem_.n + column_, totals,
                body_.all_inside({{strip_ % strips_, turns_}, {column_, problem_.n}}));
  }

  Body& body_;
  const Problem& problem_;
  std::int64_t lanes_;
  std::int64_t height_;
  std::int64_t turns_;
  std::int64_t strips_;  // Down a patch.
  Expr strip_;
  Expr column_;  // The first.
  std::map<Id, std::string> running_;
};

}  // namespace

Part wgmma_product(Body body) {
  const Problem problem(body);
  const std::vector<Id>& factors = problem.node.inputs;
  const MappedFactor a =
      mapped_factor(body.ir, factors[0], 0, {problem.batch, problem.m, problem.k}).value();
  const MappedFactor b =
      mapped_factor(body.ir, factors[1], 1, {problem.batch, problem.k, problem.n}).value();
  const Workload work = workload_of(body, problem, a.layout, b.layout);
  const wgmma::Tiling tiling = wgmma_tiling(body.target, work);
  const std::string first = map_of(body, factors[0], a, tiling.rows, 1);
  const std::string second = map_of(body, factors[1], b, tiling.columns, tiling.cluster);
  body.line(text("constexpr wgmma::Tiling tiling{};", code_of(tiling)));
  if (tiling.finishers == 0) {
    write_parts(body, problem, tiling);
  } else {
    StripEpilogue(body, problem, tiling).write();
  }
  std::vector<std::string> sizes;
  for (const Extent& size :
       {problem.parts, problem.batch, problem.m, problem.k, problem.n, Extent(problem.part_length)})
    sizes.push_back(text("int({})", body.code(size)));
  body.line(text("wgmma::multiply<{}, tiling>(shared, {{{}}}, {}, {}, output);",
                 type_name(problem.factor_dtype), joined(sizes, ", "), first, second));
  const Function geometry{.blocks = wgmma_blocks(body.target, work, tiling),
                          .threads = tiling.threads(),
                          .shared_bytes = tiling.shared_bytes(),
                          .header = "product/wgmma.cuh",
                          .resident = 1,
                          .cluster = tiling.cluster};
  return std::move(body).finish(
      geometry, text("{} on wgmma, in tiles of {} x {}{}", problem.title(), tiling.rows,
                     tiling.columns, tiling.cluster > 1 ? " and clusters" : ""));
}

}  // namespace outlive::detail::codegen
