// Rounding, bits, ordering, more scatters, and the operations that take functions.

#include "autodiff/cases/table.hpp"

namespace outlive::test {
namespace {

using cases::indices;
using cases::inf;
using cases::nan;
using cases::Table;

void add_rounding(Table& table) {
  const Tensor edges =
      std::vector{0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 1e-10, 1000.0, inf, -inf, nan};
  table.add("floor", {table.any({9})}, OF(floor(x[0] * 3) + x[0]), {edges});
  table.add("ceil", {table.any({9})}, OF(ceil(x[0] * 3) + x[0]), {edges});
  table.add("round", {table.any({9})}, OF(round(x[0]) * x[0]), {edges});
  table.add("floor_divide", {table.any({4, 1}), table.any({5})},
            OF(floor_divide(x[0], x[1]) + x[0]));
  table.add("remainder", {table.any({4, 1}), table.any({5})}, OF(x[0] % x[1]));
  table.add("atan2", {table.any({6, 1}), table.any({7})}, OF(atan2(x[0], x[1])));
  table.add(
      "bits",
      {table.any({6}), indices({0, 5, -7, 100, -128, 9}, {6}), indices({3, -2, 2, 1, 4, 7}, {6})},
      [](const Values& x) {
        const Value a = cast(x[1], DType::i32);
        const Value b = cast(x[2], DType::i32);
        const Value mixed = (shift_left(a, b & 3) ^ (shift_right(a, b & 7) | ~b)) % 7 +
                            floor_divide(a, b) % 5 + power(b, a & 1);
        return x[0] * cast(mixed, x[0].dtype());
      });
  table.add(
      "bitcast", {table.any({7})},
      OF(x[0] * cast(shift_right(bitcast(cast(x[0], DType::f32), DType::u32), 31), x[0].dtype())));
}

void add_orders(Table& table) {
  const Tensor ties(std::vector{1.0, nan, -inf, 1.0, 0.0, -0.0, inf, 1.0, 2.0, 0.0, 0.0, -3.0},
                    {2, 6});
  table.add("flip", {table.any({3, 4, 2})}, OF(flip(x[0], 1)));
  table.add("cumulative_sum", {table.any({2, 11, 3})}, OF(cumulative_sum(x[0], 1)));
  table.add("cumulative_prod", {table.any({2, 7})}, OF(cumulative_prod(x[0])),
            {Tensor(std::vector{2.0, 0.0, 3.0, 0.0, 0.0, 1.0, 2.0, 4.0}, {2, 4})});
  table.add("sort", {table.any({5, 3})}, OF(sort(x[0], 0).values));
  table.add("sort_rows", {table.any({2, 6})}, OF(sort(x[0], 1, /*descending=*/true).values),
            {ties});
  table.add("top_k", {table.any({3, 9})},
            OF(top_k(x[0], 2).values * cast(top_k(x[0], 2).indices, x[0].dtype())));
}

void add_scatters(Table& table) {
  const std::vector operands{table.any({2, 4}), indices({3, 0, 3, 3}, {4}), table.any({2, 4})};
  const Tensor level(std::vector{1.0, 0.0, 1.0, 1.0, 0.0, 2.0, 0.0, 3.0}, {2, 4});
  const std::vector ties{level, operands[1], level};
  table.add("scatter_multiply", operands, OF(scatter_multiply(x[0], x[1], x[2], 1)), ties);
  table.add("scatter_max", operands, OF(scatter_max(x[0], x[1], x[2], 1)), ties);
  table.add("scatter_min", operands, OF(scatter_min(x[0], x[1], x[2], 1)), ties);
  // The first has few indices for its size, and the second many. In both, one comes twice.
  table.add("scatter_few", {table.any({6, 3}), indices({4, 1, 4}, {3}), table.any({3, 3})},
            OF(scatter(x[0] * 2, x[1], x[2])));
  table.add("scatter_many", {table.any({3}), indices({2, 1, 2}, {3}), table.any({3})},
            OF(scatter(x[0], x[1], x[2])));
}

Value recurrence(const Values& x, bool reverse) {
  const auto turn = [&](const Values& carried, const Values& each) {
    const Value state = tanh(matmul(carried[0], x[2]) + each[0]);
    return Scanned{{state, carried[1] + 1}, {state * cast(carried[1], state.dtype())}};
  };
  const Scanned all =
      scan(turn, {x[0], filled(x[0], DType::i32, {})}, {x[1]}, {.reverse = reverse});
  return all.outputs[0] + all.carried[0];
}

void add_functions(Table& table) {
  const Table::Function choice = [](const Values& x) {
    return cond(
        x[2] > 0, [&] { return Values{sin(x[0]) * x[1]}; }, [&] { return Values{x[1] * x[1]}; })[0];
  };
  table.add("cond_true", {table.any({4}), table.any({4}), indices({1}, {})}, choice);
  table.add("cond_false", {table.any({4}), table.any({4}), indices({0}, {})}, choice);
  const std::vector sequence{table.any({3}), table.any({4, 3}), table.any({3, 3})};
  table.add("scan", sequence, OF(recurrence(x, false)));
  table.add("scan_reverse", sequence, OF(recurrence(x, true)));
  table.add("remat", {table.any({2, 3}), table.any({3, 3})}, [](const Values& x) {
    const Value before = sin(x[0]);
    return remat(before, [&] { return Values{tanh(matmul(before, x[1])) * before}; })[0];
  });
  table.add("custom_vjp", {table.any({5})}, [](const Values& x) {
    return custom_vjp([](const Values& in) { return Values{sin(in[0])}; },
                      [](const Values& in) { return Values{cos(in[0])}; },
                      [](const Values& kept) { return Values{kept[0] * kept[1]}; }, x)[0];
  });
}

}  // namespace

std::vector<OpCase> further_cases() {
  Table table;
  add_rounding(table);
  add_orders(table);
  add_scatters(table);
  add_functions(table);
  return std::move(table.cases);
}

}  // namespace outlive::test
