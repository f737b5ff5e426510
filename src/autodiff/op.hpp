#pragma once

// What the files of ops/ share. An op has, in this order:
//
//   name
//   Type infer(Types)                    its shape rule, which refuses what does not suit it
//   Tensor value(Tensors, const Type&)   its definition in `exact`
//   Value derivative(const Pullback&)    in terms of ops; linear in the cotangent; empty for zero
//
// and, if it has fields, `attributes()` for listings. Operands of an elementwise op have one shape.

#include "autodiff/recording.hpp"
#include "autodiff/sums.hpp"

namespace outlive::detail {

using Types = std::span<const Type>;
using Tensors = std::span<const Tensor>;

inline constexpr DTypeSet float_dtypes{DType::f64, DType::f32, DType::f16, DType::bf16};
inline constexpr DTypeSet index_dtypes = integer_dtypes;
inline constexpr DTypeSet number_dtypes{DType::f64, DType::f32, DType::f16, DType::bf16,
                                        DType::i8,  DType::u8,  DType::i32, DType::u32,
                                        DType::i64, DType::u64};
inline constexpr DTypeSet tape_dtypes{DType::f64, DType::f32, DType::f16,    DType::bf16,
                                      DType::i8,  DType::u8,  DType::i32,    DType::u32,
                                      DType::i64, DType::u64, DType::boolean};

void require_among(std::string_view operation, const Type& type, DTypeSet dtypes);

// The type that all of `in` have, whose dtype is one of `dtypes`.
Type alike(std::string_view operation, Types in, DTypeSet dtypes);

// These append a node. The second is defined in ops/all.hpp, which knows every op.
Value append(const Open& tape, std::shared_ptr<const Op> op, std::span<const Value> inputs);

template <class Kind>
Value apply(const Open& tape, Kind op, std::span<const Value> inputs = {});

template <class Kind>
Value apply(Kind op, std::initializer_list<Value> inputs) {
  return detail::apply(tape_of(inputs, Kind::name), std::move(op), inputs);
}

// `shape` with another extent along one axis, and with other axes in place of that one.
inline Shape with_extent(Shape shape, std::size_t axis, std::int64_t extent) {
  shape[axis] = extent;
  return shape;
}
Shape spliced(const Shape& shape, std::size_t axis, std::span<const std::int64_t> others);

// Axes that a reduction removes, in rising order.
struct Reduced {
  Shape axes;

  bool has(std::size_t axis) const {
    return std::ranges::count(axes, static_cast<std::int64_t>(axis)) > 0;
  }
  Shape removed_from(const Shape& shape) const;
  Shape kept_in(Shape shape) const;  // With an extent of 1 for each.
  std::int64_t count_in(const Shape& shape) const;

  // The order that moves them to the end.
  Shape last_in(std::size_t rank) const;

  // Repeats a result of the reduction over what was reduced.
  Value spread(const Value& result, const Shape& shape) const;
};

Window permuted(const Shape& shape, const Shape& order);

}  // namespace outlive::detail
