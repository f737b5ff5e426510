#pragma once

#include <bit>
#include <deque>
#include <unordered_map>

#include "codegen/ir/node.hpp"

namespace outlive::detail::codegen {

// Inputs come before their users, and equal nodes are one.
class Ir {
 public:
  const Node& operator[](Id id) const { return nodes_[id]; }
  Id size() const { return static_cast<Id>(nodes_.size()); }

  Id add(Node node);
  Id add_distinct(Node node);

  Id literal(const Tensor& element, const Extent& size);
  Id literal(DType dtype, Scalar value, const Extent& size) {
    return literal(Tensor::filled(dtype, {}, value), size);
  }

  Id constant(const Tensor& tensor);
  Id index(const Extent& size, const Expr& place);
  Id number(const Extent& size, const Extent& value);  // As an i64 in every element.
  Id copy(Id x);

  Id view(Id x, const Extent& size, const Expr& place);
  Id view(Id x, const Window& window);

  // Of the dtype of its last input, unless another is given.
  Id map(Primitive function, std::vector<Id> inputs, std::optional<DType> dtype = {});
  Id convert(Id x, DType dtype);
  Id widen(Id x);  // From 16 bits to f32.

  // x at `place` where all guards hold, and `otherwise` elsewhere.
  Id guarded(Id x, const Expr& place, std::vector<Guard> guards, Id otherwise);

  // What lies under a view, and the view's place in it.
  Id base(Id x) const { return nodes_[x].is<kind::View>() ? base(nodes_[x].inputs[0]) : x; }

  // x as an array of `shape` in the memory of its base, if strides can say that.
  std::optional<Window> window(Id x, const Extents& shape) const;

 private:
  std::deque<Node> nodes_;
  std::unordered_map<std::string, Id> known_;
};

using detail::ceiling;

constexpr std::int64_t ceiling(std::int64_t count, std::int64_t unit) {
  return (count + unit - 1) / unit;
}

constexpr std::int64_t power_of_two_from(std::int64_t count) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)));
}

}  // namespace outlive::detail::codegen
