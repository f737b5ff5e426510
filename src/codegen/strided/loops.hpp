#pragma once

// Maps and reductions over strided arrays. What they compute is written in the tape's own
// operations, for one element, so it has the bits of `exact`.

#include <optional>
#include <variant>
#include <vector>

#include <outlive/tape.hpp>

#include "codegen/strided/launcher.hpp"

namespace outlive::detail::codegen {

// It may use the elementwise operations, and `gather` from a Table. Numbers and tables apart, its
// arguments have one shape, which it must not depend on.
using ElementFunction = std::function<std::vector<Value>(std::span<const Value>)>;

// The function that `entry` computes, for a caller that has recorded it on a tape of its own.
OUTLIVE_API ElementFunction replaying(const Network& network, const Entry& entry);

// An i64 that is not in memory: `first`, plus each coordinate of the element times its stride.
struct Counter {
  Shape strides;
  std::int64_t first = 0;
};

// An array that the function gets as a vector, to gather from. An index counts from the element
// with the lowest address, and any gaps count too. One that is out of range reads inside that span.
struct Table {
  View view;

  // If set, this promises that each index is the element's coordinate along this axis of the loop,
  // plus a multiple of the axis's extent that does not depend on that coordinate. Neighbours may
  // then gather one vector.
  std::optional<std::size_t> axis{};
};

// A View broadcasts to the shape of the loop. A complex one is two arguments or two results: its
// real part, and then its imaginary part. A Scalar is passed at the launch, and compiles nothing.
using LoopOperand = std::variant<View, Scalar, Counter, Table>;

struct Map {
  // With the kinds and dtypes of the operands and results, it identifies the function.
  std::string name;
  ElementFunction function;
};

// Each element of each result, from the same element of the operands. The results have one shape,
// and one may be the very view that an operand is.
OUTLIVE_API void map(Launcher& launcher, const Map& what, std::span<const LoopOperand> operands,
                     std::span<const View> results);

// A state is one or more numbers. States are combined in the pairwise order of `exact`, over the
// reduced axes in row-major order.
struct Reduction {
  std::string name;
  ElementFunction term;     // From the operands to a state.
  ElementFunction combine;  // From an earlier state and a later one to a state.
  ElementFunction finish;   // From the whole state and the `finish_operands` to the results.

  // May be empty. From all that `finish` returns, and then the operands, to the `applied` results.
  // A short row is then read from memory once, as softmax and the norms need.
  ElementFunction apply{};
};

struct ReductionArrays {
  Shape shape;  // Of the loop. No reduced axis is empty.
  Shape axes;   // Those that are reduced, in rising order.
  std::span<const LoopOperand> operands{};

  // These two have an extent of 1 along each reduced axis. A result that is an empty View is
  // computed for `apply` alone.
  std::span<const LoopOperand> finish_operands{};
  std::span<const View> results{};

  std::span<const View> applied{};  // Of the loop's shape.
};

OUTLIVE_API void reduce(Launcher& launcher, const Reduction& what, const ReductionArrays& arrays);

}  // namespace outlive::detail::codegen
