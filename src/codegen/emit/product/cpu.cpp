// A product on the CPU. A block takes one tile, by the loops of kernels/cpu_product.cuh, or of
// cpu_tensor_product.cuh for the tensor cores' rule.

#include <numeric>

#include "codegen/emit/product/problem.hpp"

namespace outlive::detail::codegen {
namespace {

// The rows and columns of the largest tile that leaves work for a few cores. They are multiples of
// every run that is fetched or finished at once.
std::array<std::int64_t, 2> cpu_tile(const Problem& problem, bool emulated) {
  // Only the fused multiply-adds need whole blocks of registers.
  const auto side = [&](const Extent& extent, std::int64_t block) {
    return std::min<std::int64_t>(
        emulated && extent.most() < block ? extent.most() : ceiling(extent.most(), block) * block,
        128);
  };
  std::int64_t rows = side(problem.m, 16);
  const std::int64_t columns = side(problem.n, 32);
  while (rows % 64 == 0 && problem.tiles(rows, columns).most() < 32 &&
         rows * columns * problem.terms.most() > 1 << 19)
    rows /= 2;
  return {rows, columns};
}

}  // namespace

Part cpu_product(Body body) {
  const Problem problem(body);
  const bool emulated = problem.kernel == kind::Product::Kernel::emulated;
  const auto [rows, columns] = cpu_tile(problem, emulated);
  const std::vector<Expr> at = problem.locate(body, rows, columns);

  const auto for_each_lane = [&](std::int64_t lanes,
                                 const std::function<void(const Expr&)>& write) {
    body.line("INDEPENDENT");
    write(body.loop(lanes));
    body.close();
  };
  std::array<std::string, 2> factors;
  bool may_have_few_rows = problem.m.least() <= 4;
  for (const std::size_t which : {0, 1}) {
    // GCC widens a run of 16 halves as two half vectors, which a whole one is then slow to load.
    const Reading reading(body, problem, which, 32);
    const std::int64_t lanes = std::gcd(reading.lanes, emulated || reading.along_k ? 32 : 16);
    may_have_few_rows = may_have_few_rows && reading.along_k && lanes >= 16;
    const Extent& extent = which == 0 ? problem.m : problem.n;
    factors[which] =
        text("OperandTile<{}, {}, {}>", which == 0 ? rows : columns, lanes, reading.along_k);
    body.open(text("const auto fetch{} = [&](const I outer, const I term, {}* __restrict__ to)",
                   which, problem.type));
    const Expr outer = Expr::variable("outer", extent / (reading.along_k ? 1 : lanes));
    const Expr term = Expr::variable("term", problem.k / (reading.along_k ? lanes : 1));
    for_each_lane(lanes, [&](const Expr& lane) {
      const std::string value = problem.widened(
          body, which,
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
  const std::string first = body.code(at[0] * problem.part_length);
  body.line(
      text("{}<{}, {}, {}, {}, I>({}, {}, {}, lesser<I>({} + {}, {}), fetch0, fetch1, finish);",
           emulated            ? "multiply_as_tensor_cores"
           : may_have_few_rows ? "multiply_few"
                               : "multiply",
           type_name(problem.factor_dtype), factors[0], factors[1], lanes,
           span_of(at[2], rows, problem.m), span_of(at[3], columns, problem.n), first, first,
           body.code(problem.terms), body.code(problem.k)));
  return std::move(body).finish({.blocks = problem.tiles(rows, columns),
                                 .header = emulated ? "cpu_tensor_product.cuh" : "cpu_product.cuh"},
                                problem.title());
}

}  // namespace outlive::detail::codegen
