#pragma once

// A command that no vendor's library serves whole is decomposed into maps and reductions, whose
// element functions are written in the tape's operations, and into matrix products. The
// decomposition is the same on both backends, which each supply a Runner.

#include <memory>
#include <optional>

#include <outlive/blas.hpp>
#include <outlive/ops.hpp>

#include "codegen/strided/loops.hpp"
#include "command/wire.hpp"

namespace outlive::detail {

using Arguments = std::span<const Value>;
using Values = std::vector<Value>;
using LoopOperands = std::vector<codegen::LoopOperand>;

// 16-bit floats are computed in f32.
inline Value widened(const Value& x) {
  return x.dtype() == DType::f16 || x.dtype() == DType::bf16 ? cast(x, DType::f32) : x;
}

// Returns `count` of an element function's arguments, widened, for a structured binding.
template <std::size_t count>
std::array<Value, count> unpack(Arguments arguments, std::size_t first = 0) {
  std::array<Value, count> values;
  for (std::size_t i = 0; i < count; ++i) values[i] = widened(arguments[first + i]);
  return values;
}

inline Value filled_like(const Value& x, double value) {
  return filled(x, x.dtype(), x.shape(), value);
}

inline Value is_nan(const Value& x) { return not_equal(x, x); }

// The element functions that leave their arguments as they are, and that add two states.
Values unchanged(Arguments arguments);
Values added(Arguments states);

// A number in the dtype that elements of `dtype` are computed in.
Scalar computed_as(DType dtype, double value);

// The same as codegen::ReductionArrays, but it owns its lists.
struct ReductionLoop {
  Shape shape;
  Shape axes;
  LoopOperands operands{};
  LoopOperands finish_operands{};
  std::vector<View> results{};
  std::vector<View> applied{};
};

// Serves one command. Its steps run in the order in which they are called.
class Runner {
 public:
  // Operands that `stage` gives are aligned to this many bytes.
  static constexpr std::int64_t alignment = 16;

  virtual ~Runner() = default;

  // Aligned memory that is not zeroed. It is good for the steps that are called while it lives.
  virtual std::shared_ptr<void> reserve(std::int64_t bytes) = 0;

  // A row-major array of such memory, which lasts as long as the runner.
  View allocate(DType dtype, const Shape& shape);

  // Whether a loop over so many elements, in aligned vectors, goes by codegen/strided/tiles.hpp.
  // Neighbours then share the work that is the same for them.
  virtual bool tiles(std::int64_t /*elements*/) const { return false; }

  virtual void convert(const View& from, const View& to) = 0;
  virtual void fill(const View& to, std::int64_t value) = 0;
  virtual void multiply(const blas::Gemm& product) = 0;

  // These are the loops of codegen/strided/loops.hpp. A reduction takes its terms in the order in
  // which its first applied result lies in memory, or else its first operand.
  void map(const codegen::Map& what, const LoopOperands& operands,
           const std::vector<View>& results);
  void reduce(const codegen::Reduction& what, ReductionLoop loop);

  // Sums along each axis that `to` would have to be broadcast along.
  void sum(const View& terms, const View& to);

  // Fills an output that is a sum of nothing.
  void clear(const std::optional<View>& output) {
    if (output) fill(*output, 0);
  }

  // A dense, aligned operand for a library or a Table: the view itself if it is one, or else a
  // stand-in. By default it is row-major and keeps its dtype.
  View stage(const View& view, Access access, const std::optional<Shape>& order = {},
             std::optional<DType> dtype = {});

  // Copies the stand-ins of outputs back.
  void finish();

 private:
  virtual void run(const codegen::Map& what, std::span<const codegen::LoopOperand> operands,
                   std::span<const View> results) = 0;
  virtual void run(const codegen::Reduction& what, const codegen::ReductionArrays& arrays) = 0;

  // Whether a reduction in the order of `to` would read `from` so slowly that a copy pays.
  virtual bool is_worth_transposing(const View& /*from*/, const View& /*to*/) const {
    return false;
  }

  void store_like(const View& model, LoopOperands& operands);

  std::vector<std::shared_ptr<void>> memory_;
  std::vector<std::pair<View, View>> outputs_;
};

}  // namespace outlive::detail
