#include "autodiff/stablehlo/mlir.hpp"

namespace outlive::detail::mlir {

std::string spelled(const Type& type) {
  std::string result = "tensor<";
  for (const std::int64_t extent : type.shape) result += text("{}x", extent);
  const std::string_view name = to_string(type.dtype);
  return result +
         (type.dtype == DType::boolean ? "i1"
          : name.starts_with('u')      ? text("ui{}", name.substr(1))
                                       : std::string(name)) +
         '>';
}

std::string listed(std::span<const std::int64_t> numbers) {
  std::string result;
  for (const std::int64_t number : numbers)
    result += text("{}{}", result.empty() ? "" : ", ", number);
  return result;
}

std::string array(std::span<const std::int64_t> numbers) {
  return numbers.empty() ? "array<i64>" : text("array<i64: {}>", listed(numbers));
}

Shape counting(std::size_t first, std::size_t last) {
  Shape numbers;
  for (; first < last; ++first) numbers.push_back(static_cast<std::int64_t>(first));
  return numbers;
}

Name Block::add(std::string_view op, std::span<const Name> operands, const Type& type,
                const std::string& attributes, const std::string& region) {
  std::string ids;
  std::string types;
  for (const Name& operand : operands) {
    const char* comma = ids.empty() ? "" : ", ";
    ids += comma + operand.id;
    types += comma + spelled(operand.type);
  }
  Name result{text("%{}", count_++), type};
  lines_ += text(R"(    {} = "{}{}"({}){}{} : ({}) -> {})", result.id,
                 op.find('.') == std::string_view::npos ? "stablehlo." : "", op, ids, region,
                 attributes.empty() ? "" : " {" + attributes + "}", types, spelled(type));
  lines_ += '\n';
  return result;
}

// In hex, so that every bit stays.
Name Block::constant(const Tensor& tensor) {
  if (tensor.dtype() == DType::boolean)
    return convert(constant(tensor.cast(DType::u8)), DType::boolean);
  const Type type{tensor.dtype(), tensor.shape()};
  std::string digits;
  for (const std::byte byte : tensor.bytes()) digits += text("{:02X}", static_cast<unsigned>(byte));
  return add(
      "constant", {}, type,
      text("value = dense<{}> : {}", digits.empty() ? "" : "\"0x" + digits + '"', spelled(type)));
}

Name Block::filled(const Tensor& element, const Shape& shape) {
  return broadcast(constant(element), shape);
}

Name Block::broadcast(const Name& x, const Shape& shape) {
  if (shape == x.type.shape) return x;
  return add("broadcast_in_dim", {x}, {x.type.dtype, shape},
             "broadcast_dimensions = " +
                 array(counting(shape.size() - x.type.shape.size(), shape.size())));
}

Name Block::convert(const Name& x, DType dtype) {
  return dtype == x.type.dtype ? x : add("convert", {x}, {dtype, x.type.shape});
}

Name Block::reshape(const Name& x, const Shape& shape) {
  return add("reshape", {x}, {x.type.dtype, shape});
}

Name Block::transpose(const Name& x, const Shape& order) {
  Shape shape;
  for (const std::int64_t axis : order) shape.push_back(x.type.shape[axis]);
  return add("transpose", {x}, {x.type.dtype, shape}, "permutation = " + array(order));
}

Name Block::slice(const Name& x, std::size_t axis, std::int64_t begin, std::int64_t count,
                  std::int64_t step) {
  Shape shape = x.type.shape;
  Shape limits = shape;
  std::vector<std::int64_t> starts(shape.size());
  std::vector<std::int64_t> steps(shape.size(), 1);
  shape[axis] = count;
  starts[axis] = begin;
  limits[axis] = count == 0 ? begin : begin + (count - 1) * step + 1;
  steps[axis] = step;
  return add("slice", {x}, {x.type.dtype, shape},
             text("start_indices = {}, limit_indices = {}, strides = {}", array(starts),
                  array(limits), array(steps)));
}

std::string Block::combining(std::string_view op, DType dtype) {
  return text(R"( ({{
    ^bb0(%a: {0}, %b: {0}):
      %c = "stablehlo.{1}"(%a, %b) : ({0}, {0}) -> {0}
      "stablehlo.return"(%c) : ({0}) -> ()
    }}))",
              spelled({dtype, {}}), op);
}

}  // namespace outlive::detail::mlir
