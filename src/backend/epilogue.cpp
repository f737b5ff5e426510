#include "backend/epilogue.hpp"

#include "backend/strides.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace {

constexpr int mask_bits = 8;  // So many columns share a byte of a ReLU's aux.

codegen::LoopOperand operand_or(const std::optional<View>& view, const Scalar& absent) {
  return view ? codegen::LoopOperand(*view) : absent;
}

// A scale has one element, and any rank.
codegen::LoopOperand scale_or_one(const std::optional<View>& scale, DType dtype) {
  return scale ? codegen::LoopOperand(restrided(*scale, {}, {})) : computed_as(dtype, 1);
}

// Counts `step` for each column of an array of `shape`, and `row_step` for each row of any member.
codegen::Counter count_over(const Shape& shape, std::int64_t row_step, std::int64_t step) {
  return {shape.size() == 2 ? Shape{row_step, step} : Shape{shape[1] * row_step, row_step, step}};
}

void write_relu_mask(Runner& runner, const View& inputs, const View& mask) {
  const auto byte_of = [](Arguments arguments) {
    const auto [row, first, columns, table] = unpack<4>(arguments);
    Value byte = filled(row, DType::u8, row.shape());
    for (int bit = 0; bit < mask_bits; ++bit) {
      const Value input = gather(table, row + minimum(first + bit, columns - 1));
      byte = where((first + bit < columns) & (input >= 0), byte + (1 << bit), byte);
    }
    return Values{byte};
  };
  const std::int64_t columns = inputs.shape()[inputs.rank() - 1];
  runner.map({"relu mask", byte_of},
             {count_over(mask.shape(), columns, 0), count_over(mask.shape(), 0, mask_bits),
              Scalar(columns), codegen::Table{inputs.view({inputs.size()})}},
             {mask});
}

// A tape has no fp8, so `values` are scaled and saturated in place, and then converted.
void write_fp8(Runner& runner, const FusedProduct& command, const View& values) {
  if (command.d_max) {
    const auto magnitude = [](Arguments y) { return Values{where(is_nan(y[0]), 0, abs(y[0]))}; };
    const auto greater = [](Arguments pair) { return Values{maximum(pair[0], pair[1])}; };
    runner.reduce({"greatest magnitude", magnitude, greater, unchanged},
                  {.shape = {values.size()},
                   .axes = {0},
                   .operands = {values.view({values.size()})},
                   .results = {restrided(*command.d_max, {1}, {1})}});
  }
  const auto saturate = [](Arguments arguments) {
    const auto [y, scale, largest] = unpack<3>(arguments);
    return Values{minimum(maximum(y * scale, -largest), largest)};
  };
  runner.map({"saturate", saturate},
             {values, scale_or_one(command.scales.d, DType::f32),
              Scalar(command.d.dtype() == DType::f8e4m3 ? 448.0F : 57344.0F)},
             {values});
  runner.convert(values, command.d);
}

void run_forward(Runner& runner, const FusedProduct& command, const View& product) {
  const DType dtype = product.dtype();
  const bool writes_mask = command.aux && command.activation == blaslt::Activation::relu;
  const bool to_fp8 = is_fp8(command.d.dtype());
  std::vector<View> results{command.d};
  if (to_fp8) results[0] = writes_mask ? runner.allocate(dtype, product.shape()) : product;
  if (command.aux) results.push_back(writes_mask ? product : *command.aux);
  const auto finish = [&](Arguments arguments) {
    const auto [sum, alpha, a_scale, b_scale, c, beta, bias] = unpack<7>(arguments);
    const Value z = alpha * a_scale * b_scale * sum + beta * c + bias;
    Values values{z};
    if (command.activation == blaslt::Activation::relu) values[0] = relu(z);
    if (command.activation == blaslt::Activation::gelu_tanh) values[0] = gelu_tanh(z);
    if (command.aux) values.push_back(z);
    return values;
  };
  const Scalar zero = computed_as(dtype, 0);
  runner.map({text("epilogue {}", static_cast<int>(command.activation)), finish},
             {product, computed_as(dtype, command.alpha), scale_or_one(command.scales.a, dtype),
              scale_or_one(command.scales.b, dtype), operand_or(command.c, zero),
              computed_as(dtype, command.beta), operand_or(command.bias, zero)},
             results);
  if (writes_mask) write_relu_mask(runner, product, *command.aux);
  if (to_fp8) write_fp8(runner, command, results[0]);
}

// For a gradient of the bias, it also leaves its result in `product`, unrounded.
void run_input_gradient(Runner& runner, const FusedProduct& command, const View& product) {
  std::vector<View> results{command.d};
  if (command.dbias) results.push_back(product);
  const auto through_gelu = [&](Arguments arguments) {
    const auto [gradient, z] = unpack<2>(arguments);
    return Values(results.size(), vjp({gelu_tanh(z)}, {z}, {gradient}).front());
  };
  const auto through_relu = [&](Arguments arguments) {
    const auto [gradient, row, column, mask] = unpack<4>(arguments);
    const Value byte = gather(mask, row + shift_right(column, 3));
    const Value bit = shift_right(byte, cast(column & (mask_bits - 1), DType::u8)) & 1;
    return Values(results.size(), where(equal(bit, 0), 0, gradient));
  };
  if (!command.aux) return runner.convert(product, command.d);
  if (command.activation == blaslt::Activation::gelu_tanh)
    return runner.map({"epilogue through gelu", through_gelu}, {product, *command.aux}, results);
  const View mask = runner.stage(*command.aux, Access::read);
  runner.map({"epilogue through relu", through_relu},
             {product, count_over(product.shape(), mask.shape()[1], 0),
              count_over(product.shape(), 0, 1), codegen::Table{mask.view({mask.size()})}},
             results);
}

}  // namespace

void run_epilogue(Runner& runner, const FusedProduct& command, const View& product) {
  const bool backward = command.pass == FusedProduct::Pass::input_gradient;
  if (product.size() == 0) {
    runner.clear(command.d_max);
  } else {
    backward ? run_input_gradient(runner, command, product) : run_forward(runner, command, product);
  }
  if (command.dbias) runner.sum(backward ? product : command.b, *command.dbias);
}

}  // namespace outlive::detail
