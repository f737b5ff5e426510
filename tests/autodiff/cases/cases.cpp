#include "autodiff/cases/table.hpp"

namespace outlive::test {
namespace {

using cases::indices;
using cases::inf;
using cases::nan;
using cases::Table;

void add_elementwise(Table& table) {
  const Tensor edges = std::vector{0.0,   -0.0, 1.0,   -1.0,   0.5,     -2.5, 2.0,  3.0,
                                   1e-10, 15.0, -30.0, 1000.0, -1000.0, inf,  -inf, nan};
  const std::map<std::string, Value (*)(const Value&)> unary{{"negate", operator- },
                                                              {"abs", abs},
                                                              {"exp", exp},
                                                              {"expm1", expm1},
                                                              {"log", log},
                                                              {"log1p", log1p},
                                                              {"sqrt", sqrt},
                                                              {"tanh", tanh},
                                                              {"sin", sin},
                                                              {"cos", cos},
                                                              {"erf", erf},
                                                              {"relu", relu},
                                                              {"gelu", gelu},
                                                              {"gelu_tanh", gelu_tanh},
                                                              {"sigmoid", sigmoid},
                                                              {"silu", silu},
                                                              {"softplus", softplus}};
  for (const auto& [name, function] : unary) {
    const bool positive = name.starts_with("log") || name == "sqrt";
    table.add(name, {positive ? table.positive({3, 5}) : table.any({3, 5})},
              [call = function](const Values& x) { return call(x[0]); }, {edges});
  }
  const std::map<std::string, Value (*)(const Term&, const Term&)> binary{
      {"add", operator+ },
       {"subtract", operator- },
        {"multiply", operator* },
         {"divide", operator/ }, {"power", power}, {"maximum", maximum}, {"minimum", minimum},
          {"equal", equal}, {"not_equal", not_equal},
          {"less", operator<},
           {"less_equal", operator<= }, {"greater", operator> }, {"greater_equal", operator>= } };
  for (const auto& [name, function] : binary) {
    table.add(name, {table.positive({2, 1, 3}), table.positive({4, 1})},
              [call = function](const Values& x) { return cast(call(x[0], x[1]), x[0].dtype()); });
    // Each pair by itself, since a sum of gradients would hide all behind one NaN.
    std::vector<double> left;
    std::vector<double> right;
    for (const double a : edges.to<double>()) {
      for (const double b : edges.to<double>()) {
        left.push_back(a);
        right.push_back(b);
      }
    }
    table.cases.push_back({name + "@edges", {left, right}, table.cases.back().function, true});
  }
  table.add("where", {table.any({3, 1}), table.any({4})},
            OF(where(((x[0] > 0) & (x[1] < 1)) | ~(x[1] > -1), x[0], 2 * x[1])),
            {edges.reshape({16, 1}), edges});
  table.add("integers", {table.any({9})},
            OF(x[0] * cast(abs(maximum(cast(x[0] * 4, DType::i32) * 3 - 2, -9)) +
                               -cast(x[0] > 0, DType::i32),
                           x[0].dtype())));
}

void add_reductions(Table& table) {
  const Tensor edges(
      std::vector{1.0, 3.0, 3.0, 0.0,  2.0,  5.0,  0.0, 0.0, 4.0, -inf,   1.0,    2.0,
                  inf, 1.0, 2.0, -inf, -inf, -inf, 1.0, nan, 2.0, 1000.0, 1000.0, -1000.0},
      {8, 3});
  const std::map<std::string, Value (*)(const Value&, const Axes&, bool)> all{
      {"sum", sum}, {"mean", mean},           {"prod", prod},    {"max", max},
      {"min", min}, {"logsumexp", logsumexp}, {"argmax", argmax}};
  for (const auto& [name, function] : all) {
    const auto over = [call = function](const Axes& axes, bool keep) {
      return [=](const Values& x) { return cast(call(x[0], axes, keep), x[0].dtype()); };
    };
    table.add(name, {table.any({4, 7})}, over(-1, false), {edges});
    table.add(name + "_outer", {table.any({3, 2, 3})}, over({2, 0}, true));
    table.add(name + "_all", {table.any({2, 3})}, over({}, false));
  }
  table.add("softmax", {table.any({2, 5, 3})}, OF(softmax(x[0], 1)), {edges});
  table.add("log_softmax", {table.any({2, 5, 3})}, OF(log_softmax(x[0], 1)), {edges});
  table.add("cross_entropy", {table.any({2, 2, 5}), indices({4, 0, 1, 1}, {2, 2})},
            OF(cast(nn::cross_entropy(x[0], x[1]), x[0].dtype())),
            {Tensor(std::vector{1.0, -inf, 1000.0}, {1, 1, 3}), indices({0}, {1, 1})});
  table.add("squared_error", {table.any({3, 2}), table.any({3, 2})},
            OF(cast(nn::squared_error(x[0], x[1]), x[0].dtype())));
}

void add_shapes(Table& table) {
  table.add("reshape", {table.any({2, 6})}, OF(reshape(x[0], {3, -1, 2})));
  table.add("permute", {table.any({2, 3, 4})}, OF(permute(x[0], {2, 0, -2})));
  table.add("broadcast", {table.any({3, 1})}, OF(broadcast(x[0], {2, 3, 4})));
  table.add("slice", {table.any({2, 9})}, OF(slice(x[0], 1, 1, 7, 4)));
  table.add("pad", {table.any({2, 3})}, OF(pad(pad(x[0], 0, 1, 2), 1, 2, 0, 1.5)));
  table.add("concatenate", {table.any({2, 1}), table.any({2, 0}), table.any({2, 3})},
            OF(concatenate(x, -1)));
  table.add("stack", {table.any({2, 3}), table.any({2, 3})}, OF(stack(x, 1)));
  table.add("unfold", {table.any({8, 2})}, OF(unfold(x[0], 0, 3, 2)));
  table.add("fold", {table.any({2, 3, 3})}, OF(fold(x[0], 1, 8, 2)));
  table.add("gather", {table.any({2, 4, 3}), indices({3, 0, 3, 1, 1, 1}, {2, 3})},
            OF(gather(x[0], x[1], 1)));
  table.add("gather_batch", {table.any({2, 3, 4, 2}), indices({3, 0, 3, 1, 2, 1}, {2, 3})},
            OF(gather(x[0], x[1], 2, 1)));
  table.add("scatter_add", {table.any({2, 4}), indices({3, 0, 3}, {3}), table.any({2, 3})},
            OF(scatter_add(x[0], x[1], x[2], 1)));
  table.add("scatter", {table.any({2, 4, 2}), indices({3, 0, 1, 2}, {2, 2}), table.any({2, 2, 2})},
            OF(scatter(x[0], x[1], x[2], 1, 1)));
  table.add("dynamic_slice", {table.any({2, 6}), indices({3}, {})},
            OF(dynamic_slice(x[0], 1, x[1], 3)));
  table.add("dynamic_update", {table.any({5, 2}), indices({1}, {}), table.any({2, 2})},
            OF(dynamic_update(x[0], 0, x[1], x[2])));
  table.add("empty", {table.any({0, 3}), table.any({3, 0})},
            OF(matmul(x[1], x[0]) + sum(x[0], 0) + prod(x[1], 1)));
}

void add_products(Table& table) {
  const Table::Function product = OF(matmul(x[0], x[1]));
  table.add("matmul", {table.any({2, 300}), table.any({300, 3})}, product);
  table.add("matmul_batches", {table.any({2, 1, 3, 4}), table.any({3, 4, 2})}, product);
  table.add("matmul_rows", {table.any({2, 3, 4}), table.any({4, 2})}, product);
  table.add("matmul_left_vector", {table.any({4}), table.any({2, 4, 3})}, product);
  table.add("matmul_vectors", {table.any({4}), table.any({4})}, product);
  table.add("convolution_1d", {table.any({2, 2, 9}), table.any({3, 2, 3})},
            OF(convolution(x[0], x[1], {.padding = {3}, .stride = {4}})));
  table.add(
      "convolution_2d", {table.any({2, 4, 7, 6}), table.any({6, 2, 3, 2})},
      OF(convolution(x[0], x[1], {.padding = {1, 0}, .stride = {2, 3}, .dilation = {2, 1}}, 2)));
  table.add("convolution_3d", {table.any({1, 2, 3, 4, 3}), table.any({2, 1, 2, 2, 2})},
            OF(convolution(x[0], x[1], {}, 2)));
  const Tensor ties(std::vector{1.0, 1.0, 0.0, nan, 2.0, 2.0, -inf, -inf, -inf, inf, 0.0, 0.0},
                    {1, 1, 1, 12});
  table.add("max_pool", {table.any({2, 2, 5, 7})},
            OF(max_pool(x[0], {2, 3}, {.padding = {1}, .stride = {1, 2}, .dilation = {2, 1}})));
  table.add("max_pool_rows", {table.any({1, 2, 2, 6})}, OF(max_pool(x[0], {1, 3})), {ties});
  table.add("average_pool", {table.any({2, 2, 5, 6})},
            OF(average_pool(x[0], {3}, {.padding = {1}, .stride = {2}})));
  const std::vector heads{table.any({2, 4, 3, 5}), table.any({2, 2, 4, 5}),
                          table.any({2, 2, 4, 3})};
  table.add("attention", heads, OF(attention(x[0], x[1], x[2], {.causal = true})));
  table.add("attention_bias", {heads[0], heads[1], heads[2], table.any({4, 1, 4})},
            OF(attention(x[0], x[1], x[2], {.mask = x[3], .scale = 0.3})));
  table.add("attention_blind",
            {heads[0], heads[1], heads[2], indices({1, 0, 1, 1, 0, 0, 0, 0, 0, 1, 0, 0}, {3, 4})},
            OF(attention(x[0], x[1], x[2], {.mask = x[3] > 0})));
}

}  // namespace

Tensor drawn(std::mt19937& random, const Shape& shape, double low, double high) {
  std::vector<double> values(Tensor::filled(DType::u8, shape).size());
  for (double& value : values) value = low + (high - low) * static_cast<double>(random()) * 0x1p-32;
  return {values, shape};
}

std::vector<OpCase> op_cases() {
  std::vector<OpCase> all = basic_cases();
  std::ranges::move(further_cases(), std::back_inserter(all));
  return all;
}

std::vector<OpCase> basic_cases() {
  Table table;
  add_elementwise(table);
  add_reductions(table);
  add_shapes(table);
  add_products(table);
  return std::move(table.cases);
}

}  // namespace outlive::test
