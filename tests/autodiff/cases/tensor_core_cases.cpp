// Cases whose bits show each part of the rule of `exact_tensor_core`.

#include "autodiff/cases/table.hpp"

namespace outlive::test {
namespace {

// Rounding to 16 bits would hide what a sum has cut. So each term comes again in reverse order with
// the other sign, and what was cut is nearly all that is left.
Value twice(const Value& x, std::int64_t axis, double sign) {
  return concatenate({x, flip(x, axis) * sign}, axis);
}

Value cancelling_product(const Values& x) { return matmul(twice(x[0], 1, -1), twice(x[1], 0, 1)); }

}  // namespace

std::vector<OpCase> tensor_core_cases() {
  cases::Table table;
  const auto spread = [](const Value& x) { return x * x * x * x * x; };
  const auto spread_product = [=](const Values& x) {
    return cancelling_product({spread(x[0]), spread(x[1])});
  };
  table.add("one chain", {table.any({9, 45}), table.any({45, 11})}, spread_product);
  table.add("three chains", {table.any({3, 4200}), table.any({4200, 5})}, cancelling_product);
  table.add("convolution", {table.any({2, 7, 6, 5}), table.any({4, 7, 3, 2})},
            [=](const Values& x) {
              return convolution(twice(spread(x[0]), 1, -1), twice(spread(x[1]), 1, 1),
                                 {.padding = {1, 0}, .stride = {2, 1}});
            });
  table.add("attention in two blocks",
            {table.any({1, 2, 140, 16}), table.any({1, 1, 140, 16}), table.any({1, 1, 140, 8})},
            OF(attention(x[0], x[1], x[2], {.causal = true})));
  table.add("attention in three spans",
            {table.any({1, 1, 5, 8}), table.any({1, 1, 2100, 8}), table.any({1, 1, 2100, 8}),
             table.any({2100})},
            OF(attention(x[0], x[1], x[2], {.mask = x[3], .scale = 0.7})));
  return std::move(table.cases);
}

}  // namespace outlive::test
