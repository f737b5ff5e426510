#include "codegen/emit/product/problem.hpp"

#include <numeric>

namespace outlive::detail::codegen {
namespace {

Id product_in(const Body& body) {
  return *std::ranges::find_if(body.group.roots,
                               [&](Id id) { return body.ir[id].is<kind::Product>(); });
}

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

}  // namespace

Problem::Problem(const Body& body) : Problem(body.ir, product_in(body)) {}

Problem::Problem(const Ir& ir, Id root)
    : kind::Product(ir[root].as<kind::Product>()),
      id(root),
      node(ir[root]),
      factor_dtype(ir[node.inputs[0]].dtype) {}

std::vector<Expr> Problem::locate(Body& body, std::int64_t rows, std::int64_t columns) const {
  std::vector<Expr> at = unravel(body.variable("block", tiles(rows, columns)),
                                 {parts, batch, ceiling(m, rows), ceiling(n, columns)});
  for (Expr& each : at) each = body.named(each);
  return at;
}

std::string Problem::widened(Body& body, std::size_t which, const Expr& at) const {
  const std::string value = body.value(node.inputs[which], at);
  return factor_dtype == node.dtype ? value : text("op::convert<{}>({})", type, value);
}

std::string Problem::title() const {
  return text("{}{}[{}, {}] by [{}, {}]{} ({})",
              batch != 1 ? text("{} products ", batch) : "product ", factor_dtype, m, k, k, n,
              parts != 1 ? text(" in {} parts", parts) : "", reason);
}

Reading::Reading(const Body& body, const Problem& problem, std::size_t which, std::int64_t most) {
  const Id factor = problem.node.inputs[which];
  const Extent& extent = which == 0 ? problem.m : problem.n;
  const auto load_of = [&](std::int64_t outer, std::int64_t term) {
    return first_load(body, factor, problem.place(which, 0, outer, term).at_bounds(0));
  };
  // From the middle, since the first elements of an unfolded image are padding. Of two steps in a
  // row, one stays within a run of neighbours.
  const auto step = [&](std::int64_t outer, std::int64_t term) {
    std::int64_t row = (at_bounds(extent) - outer) / 3;
    std::int64_t column = (at_bounds(problem.k) - term) / 3;
    std::int64_t least = INT64_MAX;
    for (int turn = 0; turn < 2 && row >= 0 && column >= 0; ++turn, row -= outer, column -= term) {
      const std::int64_t distance =
          std::abs(load_of(row + outer, column + term) - load_of(row, column));
      if (distance != 0) least = std::min(least, distance);
    }
    return least;
  };
  along_k = extent == 1 || (problem.k != 1 && step(0, 1) < step(1, 0));
  const Extent& length = along_k ? problem.k : extent;
  const Expr run = element(length);
  const Expr place = along_k ? problem.place(which, 0, 0, run) : problem.place(which, 0, run, 0);
  lanes = std::gcd(most, first_load(body, factor, place).period(multiple_of(length)));
}

}  // namespace outlive::detail::codegen
