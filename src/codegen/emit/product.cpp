// A block takes one tile of a product. The loops are those of kernels/gpu_product.cuh and
// cpu_product.cuh; this writes the functions that fetch the factors and finish the results.

#include <numeric>

#include "autodiff/sums.hpp"
#include "codegen/emit/body.hpp"

namespace outlive::detail::codegen {
namespace {

Id product_in(const Body& body) {
  return *std::ranges::find_if(body.group.roots,
                               [&](Id id) { return body.ir[id].is<kind::Product>(); });
}

// What both backends need to know.
struct Problem : kind::Product {
  Problem(const Body& body, Id root)
      : kind::Product(body.ir[root].as<kind::Product>()), id(root), node(body.ir[root]) {}

  Id id;
  const Node& node;
  Extent terms = parts != 1 ? chain_length : k;  // For one block, at most.
  std::string type = type_name(node.dtype);

  Extent tiles(std::int64_t rows, std::int64_t columns) const {
    return parts * batch * ceiling(m, rows) * ceiling(n, columns);
  }

  // The block's part, member of the batch, and tile down and across.
  std::vector<Expr> locate(Body& body, std::int64_t rows, std::int64_t columns) const {
    std::vector<Expr> at = unravel(body.variable("block", tiles(rows, columns)),
                                   {parts, batch, ceiling(m, rows), ceiling(n, columns)});
    for (Expr& each : at) each = body.named(each);
    return at;
  }

  // Of a or b. `outer` is a row of a, or a column of b.
  Expr place(std::size_t which, const Expr& member, const Expr& outer, const Expr& term) const {
    return which == 0 ? (member * m + outer) * k + term : (member * k + term) * n + outer;
  }

  std::string title() const {
    return text("{}{}[{}, {}] by [{}, {}]{} ({})",
                batch != 1 ? text("{} products ", batch) : "product ", type, m, k, k, n,
                parts != 1 ? text(" in {} parts", parts) : "", reason);
  }
};

// Where the first thing that `id` reads lies in its memory.
Expr first_load(const Body& body, Id id, Expr at) {
  while (!body.fused.homes.contains(id) && !body.ir[id].inputs.empty() && !at.unwieldy()) {
    const Node& node = body.ir[id];
    if (const Expr* place = node.place()) at = place->at(at);
    id = node.inputs[0];
  }
  return at;
}

// The same for one element, with every extent at its bound.
std::int64_t first_load(const Body& body, Id id, std::int64_t at) {
  for (; !body.fused.homes.contains(id) && !body.ir[id].inputs.empty();
       id = body.ir[id].inputs[0]) {
    if (const Expr* place = body.ir[id].place()) at = place->at_bounds(at);
  }
  return at;
}

// How a factor is best read: in runs of `lanes` along k, or along its other axis.
struct Reading {
  Reading(const Body& body, const Problem& problem, std::size_t which, std::int64_t most) {
    const Id factor = problem.node.inputs[which];
    const Extent& extent = which == 0 ? problem.m : problem.n;
    const auto load_of = [&](std::int64_t outer, std::int64_t term) {
      return first_load(body, factor, problem.place(which, 0, outer, term).at_bounds(0));
    };
    // From the middle, since the first elements of an unfolded image are padding.
    const auto step = [&](std::int64_t outer, std::int64_t term) {
      const std::int64_t row = (at_bounds(extent) - outer) / 3;
      const std::int64_t column = (at_bounds(problem.k) - term) / 3;
      const std::int64_t distance =
          std::abs(load_of(row + outer, column + term) - load_of(row, column));
      return distance == 0 ? INT64_MAX : distance;
    };
    along_k = extent == 1 || (problem.k != 1 && step(0, 1) < step(1, 0));
    const Extent& length = along_k ? problem.k : extent;
    const Expr run = element(length);
    const Expr place = along_k ? problem.place(which, 0, 0, run) : problem.place(which, 0, run, 0);
    lanes = std::gcd(most, first_load(body, factor, place).period(multiple_of(length)));
  }

  bool along_k;
  std::int64_t lanes;
};

struct Tile {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t down;  // A thread's share.
  std::int64_t across;
  double cycles;  // For each term, alone on a multiprocessor.
};

Tile gpu_tile(const Problem& problem, std::int64_t multiprocessors) {
  constexpr std::array tiles{Tile{128, 64, 8, 4, 72}, Tile{64, 64, 4, 4, 40},
                             Tile{64, 32, 4, 4, 24},  Tile{32, 64, 4, 4, 24},
                             Tile{32, 32, 2, 2, 18},  Tile{16, 16, 1, 1, 10}};
  const auto time = [&](const Tile& tile) {
    return tile.cycles * static_cast<double>(ceiling(problem.tiles(tile.rows, tile.columns).most(),
                                                     multiprocessors));
  };
  return std::ranges::min(tiles, {}, time);
}

// Terms in shared memory at once: a divisor of a chain, or all that there are.
std::int64_t gpu_step(const Problem& problem, const Tile& tile) {
  const std::int64_t room =
      (36 << 10) / element_size(problem.node.dtype) / (tile.rows + tile.columns) - 4;
  const std::int64_t all = ceiling(problem.terms.most(), 4) * 4;
  const std::int64_t most = tile.down > 2 ? 32 : tile.down == 2 ? 64 : chain_length;
  if (all <= std::min(room, most)) return all;
  return std::min(most, static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(room)));
}

}  // namespace

Part gpu_product(Body body) {
  const Problem problem(body, product_in(body));
  const Tile tile = gpu_tile(problem, std::max(body.target.device.multiprocessors, 1));
  const std::int64_t step = gpu_step(problem, tile);
  const Extent steps = ceiling(problem.terms, step);
  const std::vector<Expr> at = problem.locate(body, tile.rows, tile.columns);
  const std::int64_t threads = tile.rows / tile.down * tile.columns / tile.across;

  std::array<std::string, 2> factors;
  for (const std::size_t which : {0, 1}) {
    const auto [size, extent] =
        which == 0 ? std::pair(tile.rows, problem.m) : std::pair(tile.columns, problem.n);
    const Reading reading(body, problem, which, 4);
    const std::int64_t lanes = body.lanes = reading.lanes;
    factors[which] =
        text("OperandTile<{}, {}, {}, {}, {}, {}, {}>", problem.type, size,
             which == 0 ? tile.down : tile.across, step, lanes, reading.along_k, threads);
    body.open(
        text("const auto fetch{} = [&](const I outer, const I term, {}* to)", which, problem.type));
    const Expr outer = Expr::variable("outer", reading.along_k ? size : size / lanes);
    const Expr term = Expr::variable("term", steps * step / (reading.along_k ? lanes : 1));
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      const Expr row = at[2 + which] * size + (reading.along_k ? outer : outer * lanes + lane);
      const Expr column = at[0] * chain_length + (reading.along_k ? term * lanes + lane : term);
      const std::string value =
          body.value(problem.node.inputs[which],
                     problem.place(which, at[1], row.inside(extent), column.inside(problem.k)));
      const std::string exists = body.all_inside({{column, problem.k}});
      body.line(
          text("to[{}] = {};", lane, exists.empty() ? value : text("{} ? {} : 0", exists, value)));
    }
    body.close(";");
  }

  body.lanes = tile.across;
  body.open(
      text("const auto finish = [&](const I down, const I across, const {}* sums)", problem.type));
  const Expr row = at[2] * tile.rows + Expr::variable("down", tile.rows);
  const Expr first =
      at[3] * tile.columns + Expr::variable("across", tile.columns / tile.across) * tile.across;
  body.store_elements(
      [&](std::int64_t lane) {
        return ravel({at[0], at[1], row.inside(problem.m), (first + lane).inside(problem.n)},
                     {problem.parts, problem.batch, problem.m, problem.n});
      },
      tile.across,
      [&](std::int64_t lane) {
        return body.all_inside({{row, problem.m}, {first + lane, problem.n}});
      },
      [&](std::int64_t lane) { body.bind(problem.id, text("sums[{}]", lane)); });
  body.close(";");
  const std::int64_t chain =
      body.target.exact() && problem.terms.most() > chain_length ? chain_length / step : 0;
  body.line(text("multiply<{}, {}, {}>(shared, {}, fetch0, fetch1, finish);", factors[0],
                 factors[1], chain, body.code(steps)));
  const Function geometry{
      .blocks = problem.tiles(tile.rows, tile.columns),
      .threads = threads,
      .shared_bytes = ((tile.rows + tile.columns) * (step + 4)) * element_size(problem.node.dtype),
      .header = "gpu_product.cuh"};
  return std::move(body).finish(geometry, problem.title());
}

Part cpu_product(Body body) {
  const Problem problem(body, product_in(body));
  // The largest tile that leaves work for a few cores. Sizes are multiples of every run below.
  std::int64_t rows = std::min<std::int64_t>(ceiling(problem.m.most(), 16) * 16, 128);
  const std::int64_t columns = std::min<std::int64_t>(ceiling(problem.n.most(), 32) * 32, 128);
  while (rows % 64 == 0 && problem.tiles(rows, columns).most() < 32 &&
         rows * columns * problem.terms.most() > 1 << 19)
    rows /= 2;
  const std::vector<Expr> at = problem.locate(body, rows, columns);

  const auto for_each_lane = [&](std::int64_t lanes,
                                 const std::function<void(const Expr&)>& write) {
    body.line("INDEPENDENT");
    write(body.loop(lanes));
    body.close();
  };
  std::array<std::string, 2> factors;
  for (const std::size_t which : {0, 1}) {
    const Reading reading(body, problem, which, 16);
    const std::int64_t lanes = reading.lanes;
    const Extent& extent = which == 0 ? problem.m : problem.n;
    factors[which] =
        text("OperandTile<{}, {}, {}>", which == 0 ? rows : columns, lanes, reading.along_k);
    body.open(text("const auto fetch{} = [&](const I outer, const I term, {}* __restrict__ to)",
                   which, problem.type));
    const Expr outer = Expr::variable("outer", extent / (reading.along_k ? 1 : lanes));
    const Expr term = Expr::variable("term", problem.k / (reading.along_k ? lanes : 1));
    for_each_lane(lanes, [&](const Expr& lane) {
      const std::string value =
          body.value(problem.node.inputs[which],
                     reading.along_k ? problem.place(which, at[1], outer, term * lanes + lane)
                                     : problem.place(which, at[1], outer * lanes + lane, term));
      body.line(text("to[{}] = {};", body.code(lane), value));
    });
    body.close(";");
  }

  const std::int64_t lanes =
      std::gcd(multiple_of(problem.n), 32) >= 16 ? std::gcd(multiple_of(problem.n), 32) : 1;
  body.open(text("const auto finish = [&](const I row, const I run, const {}* __restrict__ sums)",
                 problem.type));
  for_each_lane(lanes, [&](const Expr& lane) {
    const Expr column = Expr::variable("run", problem.n / lanes) * lanes + lane;
    body.bind(problem.id, text("sums[{}]", body.code(lane)));
    body.store_elements(
        [&](std::int64_t /*lane*/) {
          return ravel({at[0], at[1], Expr::variable("row", problem.m), column},
                       {problem.parts, problem.batch, problem.m, problem.n});
        },
        1, [](std::int64_t /*lane*/) { return ""; });
  });
  body.close(";");
  const auto span_of = [&](const Expr& tile, std::int64_t size, const Extent& extent) {
    return text("{{{}, {}}}", body.code(tile * size),
                multiple_of(extent) % size == 0
                    ? std::to_string(size)
                    : text("int(lesser<I>({}, {}))", size, body.code(Expr(extent) - tile * size)));
  };
  const std::string first = body.code(at[0] * chain_length);
  body.line(text(
      "multiply<{}, {}, {}, {}, I>({}, {}, {}, lesser<I>({} + {}, {}), fetch0, fetch1, finish);",
      problem.type, factors[0], factors[1], lanes, span_of(at[2], rows, problem.m),
      span_of(at[3], columns, problem.n), first, first, body.code(problem.terms),
      body.code(problem.k)));
  return std::move(body).finish(
      {.blocks = problem.tiles(rows, columns), .header = "cpu_product.cuh"}, problem.title());
}

}  // namespace outlive::detail::codegen
