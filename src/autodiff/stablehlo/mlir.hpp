#pragma once

#include <functional>
#include <span>
#include <string>

#include "autodiff/elements.hpp"

namespace outlive::detail::mlir {

struct Name {
  std::string id;
  Type type;
};

std::string spelled(const Type& type);

// As in "1, 2, 3"; and as an attribute.
std::string listed(std::span<const std::int64_t> numbers);
std::string array(std::span<const std::int64_t> numbers);

// The numbers from `first` up to `last`.
Shape counting(std::size_t first, std::size_t last);

// `shape` with another extent along one axis.
inline Shape resized(Shape shape, std::size_t axis, std::int64_t extent) {
  shape[axis] = extent;
  return shape;
}

// The body of a function. Ops are in MLIR's generic form, which no release of StableHLO changes.
class Block {
 public:
  Name add(std::string_view op, std::span<const Name> operands, const Type& type,
           const std::string& attributes = {}, const std::string& region = {});
  Name add(std::string_view op, std::initializer_list<Name> operands, const Type& type,
           const std::string& attributes = {}, const std::string& region = {}) {
    return add(op, std::span(operands), type, attributes, region);
  }

  // For an op with several results.
  std::vector<Name> add_all(std::string_view op, std::span<const Name> operands,
                            std::span<const Type> types, const std::string& attributes = {},
                            const std::string& region = {});

  // The text of a region, whose ops `write` adds to this block. It gets the region's arguments, and
  // gives what the region returns.
  using Writer = std::function<std::vector<Name>(std::span<const Name>)>;
  std::string region(std::span<const Type> arguments, const Writer& write);

  Name constant(const Tensor& tensor);
  Name filled(const Tensor& element, const Shape& shape);
  Name broadcast(const Name& x, const Shape& shape);  // By NumPy's rule.
  Name convert(const Name& x, DType dtype);
  Name reshape(const Name& x, const Shape& shape);
  Name transpose(const Name& x, const Shape& order);
  Name slice(const Name& x, std::size_t axis, std::int64_t begin, std::int64_t count,
             std::int64_t step = 1);

  // The region of a reduction or a scatter, which applies `op` to two elements.
  std::string combining(std::string_view op, DType dtype);

  const std::string& lines() const { return lines_; }

 private:
  std::string lines_;
  std::int64_t count_ = 0;
};

}  // namespace outlive::detail::mlir
