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

namespace {

// The names, and their types, each with commas between.
std::pair<std::string, std::string> ids_and_types(std::span<const Name> names) {
  std::string ids;
  std::string types;
  for (const Name& name : names) {
    const char* comma = ids.empty() ? "" : ", ";
    ids += comma + name.id;
    types += comma + spelled(name.type);
  }
  return {ids, types};
}

}  // namespace

Name Block::add(std::string_view op, std::span<const Name> operands, const Type& type,
                const std::string& attributes, const std::string& region) {
  return add_all(op, operands, {&type, 1}, attributes, region)[0];
}

std::vector<Name> Block::add_all(std::string_view op, std::span<const Name> operands,
                                 std::span<const Type> types, const std::string& attributes,
                                 const std::string& region) {
  std::vector<Name> results;
  for (const Type& type : types) results.push_back({text("%{}", count_++), type});
  const auto [taken, taken_types] = ids_and_types(operands);
  const auto [made, made_types] = ids_and_types(results);
  lines_ += text(R"(    {} = "{}{}"({}){}{} : ({}) -> {})", made,
                 op.find('.') == std::string_view::npos ? "stablehlo." : "", op, taken,
                 region.empty() ? "" : " (" + region + ")",
                 attributes.empty() ? "" : " {" + attributes + "}", taken_types,
                 results.size() == 1 ? made_types : '(' + made_types + ')');
  lines_ += '\n';
  return results;
}

std::string Block::region(std::span<const Type> arguments, const Writer& write) {
  std::vector<Name> names;
  std::string header;
  for (const Type& type : arguments) {
    names.push_back({text("%{}", count_++), type});
    header += text("{}{}: {}", header.empty() ? "" : ", ", names.back().id, spelled(type));
  }
  std::string outer = std::exchange(lines_, header.empty() ? "" : text("    ^bb0({}):\n", header));
  const auto [ids, types] = ids_and_types(write(names));
  return text("{{\n{}    \"stablehlo.return\"({}) : ({}) -> ()\n    }}",
              std::exchange(lines_, std::move(outer)), ids, types);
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
  const Type element{dtype, {}};
  return region(std::array{element, element},
                [&](std::span<const Name> pair) { return std::vector{add(op, pair, element)}; });
}

}  // namespace outlive::detail::mlir
