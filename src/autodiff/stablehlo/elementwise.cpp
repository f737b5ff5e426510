#include "autodiff/stablehlo/elementwise.hpp"

namespace outlive::detail::mlir {
namespace {

bool is_unsigned(DType dtype) { return to_string(dtype).starts_with('u'); }

// StableHLO divides toward zero, and leaves a division of integers by zero open.
Name floored(Block& block, Primitive function, const Name& a, const Name& b) {
  const Type& type = a.type;
  const auto number = [&](int value) {
    return block.filled(Tensor::filled(type.dtype, {}, value), type.shape);
  };
  const auto select = [&](const Name& mask, const Name& yes, const Name& no) {
    return block.add("select", {mask, yes, no}, type);
  };
  const Name zero = number(0);
  const Name rest = block.add("remainder", {a, b}, type);
  const Name signs_differ =
      compare(block, "NE", compare(block, "LT", rest, zero), compare(block, "LT", b, zero));
  const Name wraps =
      block.add("and", {compare(block, "NE", rest, zero), signs_differ}, signs_differ.type);
  const Name by_zero = compare(block, "EQ", b, zero);
  if (function == Primitive::remainder) {
    const Name result = select(wraps, block.add("add", {rest, b}, type), rest);
    return is_float(type.dtype) ? result : select(by_zero, zero, result);
  }
  const Name whole = block.add("divide", {block.add("subtract", {a, rest}, type), b}, type);
  const Name result = select(wraps, block.add("subtract", {whole, number(1)}, type), whole);
  if (!is_float(type.dtype)) return select(by_zero, zero, result);
  return select(by_zero, block.add("divide", {a, b}, type),
                block.add("round_nearest_even", {result}, type));
}

}  // namespace

Name compare(Block& block, const char* direction, const Name& a, const Name& b) {
  return block.add("compare", {a, b}, {DType::boolean, a.type.shape},
                   text("comparison_direction = #stablehlo<comparison_direction {}>", direction));
}

Name elementwise(Block& block, Primitive function, std::span<const Name> operands) {
  const Name& a = operands.front();
  const Name& b = operands.back();
  switch (function) {
    case Primitive::same: return a;
    case Primitive::equal: return compare(block, "EQ", a, b);
    case Primitive::less: return compare(block, "LT", a, b);
    case Primitive::less_equal: return compare(block, "LE", a, b);
    case Primitive::floor_divide:
    case Primitive::remainder: return floored(block, function, a, b);
    case Primitive::shift_right:
      return block.add(is_unsigned(a.type.dtype) ? "shift_right_logical" : "shift_right_arithmetic",
                       operands, a.type);
    default: return block.add(facts_of(function).stablehlo, operands, b.type);
  }
}

// The low half of a 32-bit integer is the first of the two 16-bit floats that it holds.
Name bitcast(Block& block, const Name& x, DType dtype) {
  const Shape& shape = x.type.shape;
  const std::int64_t count = count_of(shape);
  if (element_size(dtype) == element_size(x.type.dtype))
    return block.add("bitcast_convert", {x}, {dtype, shape});
  if (element_size(dtype) == 2) {
    const Name halves =
        block.add("bitcast_convert", {block.reshape(x, {count})}, {dtype, {count, 2}});
    return block.reshape(block.slice(halves, 1, 0, 1), shape);
  }
  const Name zeros = block.filled(Tensor::filled(x.type.dtype, {}), {count, 1});
  const Name halves = block.add("concatenate", {block.reshape(x, {count, 1}), zeros},
                                {x.type.dtype, {count, 2}}, "dimension = 1 : i64");
  return block.reshape(block.add("bitcast_convert", {halves}, {dtype, {count}}), shape);
}

}  // namespace outlive::detail::mlir
