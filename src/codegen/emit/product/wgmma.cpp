// A product on Hopper's tensor cores, by the loops of kernels/product/wgmma.cuh. The copy engine
// fetches the factors, so this writes only what becomes of the sums.

#include "codegen/tiling/wgmma.hpp"

#include "codegen/emit/product/problem.hpp"

namespace outlive::detail::codegen {
namespace {

constexpr std::int64_t lanes = wgmma::chunk_columns;

// The arrays in memory of which the epilogue reads each element where it writes one.
std::set<Id> streams_of(const Body& body) {
  const Group& group = body.group;
  std::set<Id> streams;
  for (const Id id : group.roots) {
    for (const auto& [source, place] : body.fused.roots.all.at(id).accesses) {
      if (!std::ranges::binary_search(group.roots, source) && place == element(group.size))
        streams.insert(source);
    }
  }
  return streams;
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
  for (const Id id : body.group.roots) {
    if (id != problem.id) work.cost += body.fused.roots.all.at(id).cost;
  }
  for (const Id id : streams_of(body))
    work.bytes += static_cast<int>(element_size(body.ir[id].dtype));
  return work;
}

std::string code_of(const wgmma::Tiling& tiling) {
  return text(
      "{{.rows = {}, .columns = {}, .down = {}, .across = {}, .helpers = {}, .pieces = {}, "
      ".strip = {}, .chain_steps = {}, .stages = {}, .a = {{{}, {}}}, .b = {{{}, {}}}}}",
      tiling.rows, tiling.columns, tiling.down, tiling.across, tiling.helpers, tiling.pieces,
      tiling.strip, tiling.chain_steps, tiling.stages, tiling.a.along_k, tiling.a.batched,
      tiling.b.along_k, tiling.b.batched);
}

// The map of a factor, of which a tile has `size` rows or columns, and so many blocks share each
// load.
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
      Expr::variable("row", covered(problem.m, std::int64_t{tiling.rows} * tiling.down));
  const Expr first =
      Expr::variable("pair", covered(problem.n, std::int64_t{tiling.columns} * tiling.across) / 2) *
      2;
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
  StripEpilogue(Body& body, const Problem& problem, const Workload& work,
                const wgmma::Tiling& tiling)
      : body_(body),
        problem_(problem),
        height_(tiling.strip),
        strips_(tiling.patch_rows() / tiling.strip),
        strip_(Expr::variable("strip", ceiling(problem.m, tiling.patch_rows()) * strips_)),
        column_(Expr::variable("chunk", ceiling(problem.n, tiling.patch_columns()) *
                                            (tiling.patch_columns() / lanes)) *
                lanes),
        together_(work.band > 0 ? std::min(tiling.strip, 4) : tiling.strip) {}

  void write() {
    body_.lanes = lanes;
    body_.open(
        text("const auto output = [&](const I member, const I strip, const I chunk, "
             "const wgmma::Strip<{}, tiling.rows>& staged)",
             type_name(problem_.factor_dtype)));
    const std::int64_t turns = height_ / together_;
    for (const Id id : body_.stored([](const Node& node) { return node.is<kind::Columns>(); })) {
      running_[id] = body_.fresh('c');
      body_.line(text("Running<{}, {}> {}[{}];", type_name(body_.ir[id].dtype),
                      body_.target.exact() ? turns : 0, running_[id], lanes));
    }
    if (turns > 1) body_.line("UNROLL(1)");
    write_turn(turns > 1 ? body_.loop(turns) : 0);
    if (turns > 1) body_.close();
    for (const auto& [id, name] : running_) write_band(id, name);
    body_.close(";");
  }

 private:
  // `line` is a row of the strip.
  Expr row_at(const Expr& line) const { return strip_ * height_ + line; }

  Expr start_of(const Expr& line) const {
    return (Expr::variable("member", problem_.batch) * problem_.m +
            row_at(line).inside(problem_.m)) *
           problem_.n;
  }

  Expr place(const Expr& line, std::int64_t lane) const {
    return start_of(line) + (column_ + lane).inside(problem_.n);
  }

  // The rounded sum at a place in this row.
  std::string staged(const Expr& line, const Expr& at) {
    const Expr column = at - start_of(line);
    const std::optional<std::int64_t> lane = column.steady_remainder(lanes);
    return text("{}.at[{}]",
                body_.let("auto", text("staged.read<{}>({}, {})", lane ? lanes : 1,
                                       body_.code(line), body_.code(column - lane.value_or(0)))),
                lane.value_or(0));
  }

  void write_turn(const Expr& turn) {
    // The compiler would not move a load up past a store.
    for (const Id source : streams_of(body_)) {
      for (std::int64_t i = 0; i < together_ * lanes; ++i)
        body_.value(source, place(turn * together_ + i / lanes, i % lanes));
    }
    std::map<std::pair<Id, std::int64_t>, std::vector<std::string>> terms;
    for (std::int64_t i = 0; i < together_; ++i) {
      const Expr line = turn * together_ + i;
      body_.bind(problem_.id, [this, line](const Expr& at) { return staged(line, at); });
      for (const auto& [id, name] : running_) {
        for (std::int64_t lane = 0; lane < lanes; ++lane)
          terms[{id, lane}].push_back(term(body_.ir[id], line, lane));
      }
      body_.store_elements(
          [&](std::int64_t lane) { return place(line, lane); }, lanes,
          [&](std::int64_t lane) {
            return body_.all_inside({{row_at(line), problem_.m}, {column_ + lane, problem_.n}});
          });
    }
    for (const auto& [key, column] : terms) {
      const Node& node = body_.ir[key.first];
      body_.line(text("{}[{}].take(combine::{}(), {}, {});", running_[key.first], key.second,
                      node.combine(), body_.code(turn), body_.pairwise(node, column)));
    }
  }

  std::string term(const Node& node, const Expr& line, std::int64_t lane) {
    std::string value = body_.value(node.inputs[0], place(line, lane));
    const std::string exists = body_.all_inside({{row_at(line), problem_.m}});
    if (exists.empty()) return value;
    return body_.let(type_name(node.dtype),
                     text("{} ? {} : {}", exists, value, Body::identity(node)));
  }

  // A patch is as high as a band, and its first strip stores the results.
  void write_band(Id id, const std::string& running) {
    const Node& node = body_.ir[id];
    std::vector<std::string> totals(lanes);
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      totals[lane] = body_.let(
          type_name(node.dtype),
          text("wgmma::down_patch(combine::{}(), {}[{}].result())", node.combine(), running, lane));
    }
    body_.store(id, strip_ / strips_ * problem_.n + column_, totals,
                body_.all_inside({{strip_ % strips_, 1}, {column_, problem_.n}}));
  }

  Body& body_;
  const Problem& problem_;
  std::int64_t height_;
  std::int64_t strips_;  // Down a patch.
  Expr strip_;
  Expr column_;            // The first.
  std::int64_t together_;  // So many rows have their loads in flight at once.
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
  const std::string first = map_of(body, factors[0], a, tiling.rows, tiling.across);
  const std::string second = map_of(body, factors[1], b, tiling.columns, tiling.down);
  body.line(text("constexpr wgmma::Tiling tiling{};", code_of(tiling)));
  if (tiling.pieces == 0) {
    write_parts(body, problem, tiling);
  } else {
    StripEpilogue(body, problem, work, tiling).write();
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
                          .cluster = tiling.cluster()};
  return std::move(body).finish(geometry, text("{} on wgmma, in tiles of {} x {}", problem.title(),
                                               tiling.rows, tiling.columns));
}

}  // namespace outlive::detail::codegen
