#pragma once

// What the files of ops/ share. An op has, in this order:
//
//   name
//   ValueType infer(Types)               its shape rule, which refuses what does not suit it
//   Tensor value(Tensors, const Type&)   its definition; it may take the Sizes, and then the
//   Numerics Value derivative(const Pullback&)    in terms of ops; linear in the cotangent; empty
//   for zero
//
// An op with several results has `infer_all`, `values` and `derivatives` in their place, and may
// say by `needs` which inputs some of its results need. An op with fields has `attributes()` for
// listings, and `extents()` for those of its fields that its type does not show.

#include "autodiff/recording.hpp"
#include "autodiff/sums.hpp"

namespace outlive::detail {

using Types = std::span<const ValueType>;
using Tensors = std::span<const Tensor>;
using Values = std::vector<Value>;

// One flag for each input, or for each result.
using Flags = std::vector<bool>;

// What the interpreter asks of an op with several results. It reads only those that are wanted.
struct Evaluation {
  std::span<const Type> types;
  const Flags& wanted;
  const Sizes& sizes;
  Numerics numerics;
};

// What is asked of its `derivatives`: a cotangent for each input that is wanted. An empty Value
// stands for zero, among the cotangents that it is given and among those that it returns.
struct Pullbacks {
  Values inputs;
  Values outputs;
  Values cotangents;
  Flags wanted;
};

inline constexpr DTypeSet float_dtypes{DType::f64, DType::f32, DType::f16, DType::bf16};
inline constexpr DTypeSet number_dtypes{DType::f64, DType::f32, DType::f16, DType::bf16,
                                        DType::i8,  DType::u8,  DType::i32, DType::u32,
                                        DType::i64, DType::u64};
inline constexpr DTypeSet tape_dtypes{DType::f64, DType::f32, DType::f16,    DType::bf16,
                                      DType::i8,  DType::u8,  DType::i32,    DType::u32,
                                      DType::i64, DType::u64, DType::boolean};

void require_among(std::string_view operation, const ValueType& type, DTypeSet dtypes);

// The type that all of `in` have, whose dtype is one of `dtypes`.
ValueType alike(std::string_view operation, Types in, DTypeSet dtypes);

// Appends a node. If its op has several results, a node for each of them follows it.
Values append_all(const Open& tape, std::shared_ptr<const Op> op, std::span<const Value> inputs);

// The same for one result. These two are defined in ops/all.hpp, which knows every op.
template <class Kind>
Value apply(const Open& tape, Kind op, std::span<const Value> inputs = {});
template <class Kind>
Values apply_all(const Open& tape, Kind op, std::span<const Value> inputs);

template <class Kind>
Value apply(Kind op, std::initializer_list<Value> inputs) {
  return detail::apply(tape_of(inputs, Kind::name), std::move(op), inputs);
}

inline const ValueType& type_of(const Value& value) { return node_of(value).type; }
std::vector<ValueType> types_of(std::span<const Value> values);

inline Value zeros_like(const Value& x) { return filled(x, x.dtype(), x.extents()); }

// The elements of `head`, and then those of the others.
template <class T, class... Rest>
std::vector<T> chained(std::vector<T> head, const Rest&... tails) {
  (head.insert(head.end(), tails.begin(), tails.end()), ...);
  return head;
}

// `most` elements from `skip` on, or all that are left.
template <class Range>
auto part_of(const Range& all, std::size_t skip, std::size_t most = SIZE_MAX) {
  const auto begin = all.begin() + static_cast<std::ptrdiff_t>(skip);
  return std::vector<std::ranges::range_value_t<Range>>(
      begin, begin + static_cast<std::ptrdiff_t>(std::min(most, all.size() - skip)));
}

// The elements whose flag is set; and the reverse, with empty elements between them.
template <class Range>
auto flagged(const Range& all, const Flags& flags) {
  std::vector<std::ranges::range_value_t<Range>> some;
  for (std::size_t i = 0; i < flags.size(); ++i) {
    if (flags[i]) some.push_back(all[i]);
  }
  return some;
}

template <class T>
std::vector<T> spread(const std::vector<T>& some, const Flags& flags) {
  std::vector<T> all(flags.size());
  for (std::size_t i = 0, next = 0; i < flags.size(); ++i) {
    if (flags[i]) all[i] = some[next++];
  }
  return all;
}

// `shape` with another extent along one axis, and with other axes in place of that one.
inline Extents with_extent(Extents shape, std::size_t axis, const Extent& extent) {
  shape[axis] = extent;
  return shape;
}
Extents spliced(const Extents& shape, std::size_t axis, std::span<const Extent> others);

inline Extents ones_like(const Extents& shape) {
  return Extents(std::vector<Extent>(shape.size(), 1));
}

// `shape` with one more axis in front, and without its first.
Extents preceded(const Extent& first, const Extents& shape);
inline Extents without_first(const Extents& shape) { return spliced(shape, 0, {}); }

// Axes that a reduction removes, in rising order.
struct Reduced {
  Shape axes;

  bool has(std::size_t axis) const {
    return std::ranges::count(axes, static_cast<std::int64_t>(axis)) > 0;
  }
  Extents removed_from(const Extents& shape) const;
  Extents kept_in(Extents shape) const;  // With an extent of 1 for each.
  Extent count_in(const Extents& shape) const;

  // The order that moves them to the end.
  Shape last_in(std::size_t rank) const;

  // Repeats a result of the reduction over what was reduced.
  Value spread(const Value& result, const Extents& shape) const;
};

Window permuted(const Extents& shape, const Shape& order);

// With the axis `from` at the place `to`, and the others in their order.
Value move_axis(const Value& x, std::size_t from, std::size_t to);

}  // namespace outlive::detail
