#include "backend/cpu/strided/interpreter.hpp"

#include <algorithm>
#include <cstring>

#include <outlive/ops.hpp>

#include "autodiff/elements.hpp"
#include "backend/cpu/parallel.hpp"
#include "backend/strides.hpp"
#include "codegen/ir/ir.hpp"

namespace outlive::detail::cpu {
namespace {

using codegen::ceiling;
using Tensors = std::vector<Tensor>;
using Offsets = std::vector<std::int64_t>;

// So many elements are interpreted at once. It is a power of two, so that the terms of a chunk are
// a subtree of the pairwise order.
constexpr std::int64_t chunk_size = 1 << 14;

// Interpreting a chunk is worth a core.
constexpr std::int64_t chunk_cost = INT32_MAX;

struct Range {
  std::int64_t first = 0;
  std::int64_t count = 1;
};

Range part_of(std::int64_t count, std::int64_t size, std::int64_t index) {
  return {index * size, std::min(size, count - index * size)};
}

// Of a range of the elements of `shape`, in row-major order.
Offsets offsets_of(const Shape& shape, const Shape& strides, Range range) {
  Offsets offsets(range.count);
  for (std::int64_t i = 0; i < range.count; ++i) {
    std::int64_t rest = range.first + i;
    for (std::size_t axis = shape.size(); rest > 0 && axis-- > 0; rest /= shape[axis])
      offsets[i] += rest % shape[axis] * strides[axis];
  }
  return offsets;
}

// Some terms of some rows of a loop. Its arguments are [terms, rows], and a map's rows have one
// term.
struct Chunk {
  Shape rows_shape;
  Range rows;
  Shape terms_shape{};
  Range terms{};

  Shape shape() const { return {terms.count, rows.count}; }

  Offsets offsets(const Shape& strides) const {
    const Offsets of_rows = offsets_of(rows_shape, strides, rows);
    Offsets all;
    all.reserve(terms.count * rows.count);
    for (const std::int64_t term : offsets_of(terms_shape, strides, terms)) {
      for (const std::int64_t row : of_rows) all.push_back(term + row);
    }
    return all;
  }

  // Calls `visit(dtype, first, step, offsets)` for the view, or for each part of a complex one.
  void for_each_part(const View& view, const auto& visit) const {
    const DType dtype = real_of(view.dtype());
    const std::int64_t step = element_size(view.dtype());
    const Offsets places = offsets(view.strides());
    for (std::int64_t start = 0; start < step; start += element_size(dtype))
      visit(dtype, address(view) + start, step, places);
  }

  void store(const Tensors& values, std::span<const View> results) const {
    auto value = values.begin();
    for (const View& result : results) {
      if (result.size() == 0) {
        ++value;
        continue;
      }
      for_each_part(result,
                    [&](DType dtype, char* first, std::int64_t step, const Offsets& places) {
                      const Tensor stored = value++->cast(dtype);
                      const std::size_t size = size_of(dtype);
                      const std::byte* from = stored.bytes().data();
                      for (std::size_t i = 0; i < places.size(); ++i)
                        std::memcpy(first + places[i] * step, from + i * size, size);
                    });
    }
  }
};

// The operands of a loop, as the arguments of any of its chunks.
class LoopReader {
 public:
  LoopReader(std::span<const codegen::LoopOperand> operands, const Shape& shape)
      : operands_(operands), shape_(shape), whole_(operands.size()) {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (const auto* number = std::get_if<Scalar>(&operands[i]))
        whole_[i] = Tensor::filled(number->dtype(), {}, *number);
      if (const auto* table = std::get_if<codegen::Table>(&operands[i])) {
        const View& view = table->view;
        const auto* first = reinterpret_cast<const std::byte*>(address(view));
        whole_[i] = Tensor(view.dtype(), {view.size()},
                           {first, first + checked_bytes(view.dtype(), view.shape())});
      }
    }
  }

  void append_to(Tensors& arguments, const Chunk& chunk) const {
    const auto load = [&](DType dtype, const char* first, std::int64_t step,
                          const Offsets& places) {
      const std::size_t size = size_of(dtype);
      std::vector<std::byte> bytes(places.size() * size);
      for (std::size_t i = 0; i < places.size(); ++i)
        std::memcpy(&bytes[i * size], first + places[i] * step, size);
      arguments.emplace_back(dtype, chunk.shape(), std::move(bytes));
    };
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      if (const auto* view = std::get_if<View>(&operands_[i])) {
        chunk.for_each_part(view->broadcast(shape_), load);
      } else if (const auto* counter = std::get_if<codegen::Counter>(&operands_[i])) {
        Offsets counts = chunk.offsets(counter->strides);
        for (std::int64_t& count : counts) count += counter->first;
        arguments.emplace_back(counts, chunk.shape());
      } else {
        arguments.push_back(whole_[i]);
      }
    }
  }

 private:
  std::span<const codegen::LoopOperand> operands_;
  Shape shape_;
  Tensors whole_;  // Of each Scalar and Table.
};

// Each result has `shape`, even one that depends only on numbers.
Tensors evaluate(const codegen::ElementFunction& function, const Tensors& arguments,
                 const Shape& shape) {
  Tape tape;
  std::vector<Value> inputs;
  inputs.reserve(arguments.size());
  for (const Tensor& argument : arguments) inputs.push_back(constant(tape, argument));
  std::vector<Value> outputs = function(inputs);
  for (Value& output : outputs) output = broadcast(output, shape);
  return std::move(tape).finish().interpret(outputs, {});
}

// Puts the terms of `more` after those of `states`. Each is [terms, rows].
void append_terms(Tensors& states, const Tensors& more) {
  for (std::size_t i = 0; i < states.size(); ++i) {
    std::vector<std::byte> bytes(states[i].bytes().begin(), states[i].bytes().end());
    bytes.insert(bytes.end(), more[i].bytes().begin(), more[i].bytes().end());
    const Shape shape{states[i].shape()[0] + more[i].shape()[0], states[i].shape()[1]};
    states[i] = Tensor(states[i].dtype(), shape, std::move(bytes));
  }
}

// From states of [terms, rows] to one of [1, rows], in the pairwise order of `exact`.
Tensors combine_terms(const codegen::ElementFunction& combine, Tensors states) {
  const std::int64_t rows = states.front().shape()[1];
  for (std::int64_t terms = states.front().shape()[0]; terms > 1; terms -= terms / 2) {
    const auto append_every_other = [&](Tensors& taken, std::int64_t first, std::int64_t count) {
      for (const Tensor& state : states)
        taken.push_back(take(state, {{count, rows}, {2 * rows, 1}, first * rows}));
    };
    Tensors pairs;
    append_every_other(pairs, 0, terms / 2);
    append_every_other(pairs, 1, terms / 2);
    Tensors odd_one;
    append_every_other(odd_one, terms - 1, terms % 2);
    states = evaluate(combine, pairs, {terms / 2, rows});
    if (terms % 2 != 0) append_terms(states, odd_one);
  }
  return states;
}

// Calls `visit(index)` for each index up to `count`, on all cores.
void for_each_chunk(std::int64_t count, const std::function<void(std::int64_t)>& visit) {
  parallel_for(count, chunk_cost, [&](std::int64_t first, std::int64_t last) {
    for (std::int64_t index = first; index < last; ++index) visit(index);
  });
}

}  // namespace

void interpret(const codegen::Map& what, std::span<const codegen::LoopOperand> operands,
               std::span<const View> results) {
  const Shape& shape = results.front().shape();
  const std::int64_t count = results.front().size();
  const LoopReader reader(operands, shape);
  for_each_chunk(ceiling(count, chunk_size), [&](std::int64_t index) {
    const Chunk chunk{shape, part_of(count, chunk_size, index)};
    Tensors arguments;
    reader.append_to(arguments, chunk);
    chunk.store(evaluate(what.function, arguments, chunk.shape()), results);
  });
}

void interpret(const codegen::Reduction& what, const codegen::ReductionArrays& arrays) {
  const Shape rows_shape = reduced_shape(arrays.shape, arrays.axes);
  Shape terms_shape = reduced_shape(arrays.shape, axes_between(0, arrays.shape.size()));
  for (const std::int64_t axis : arrays.axes) terms_shape[axis] = arrays.shape[axis];
  const std::int64_t rows = count_of(rows_shape);
  const std::int64_t terms = count_of(terms_shape);
  const std::int64_t rows_at_once = std::max<std::int64_t>(chunk_size / terms, 1);
  const std::int64_t parts = ceiling(terms, chunk_size);
  const LoopReader reader(arrays.operands, arrays.shape);
  const LoopReader finish_reader(arrays.finish_operands, rows_shape);

  for_each_chunk(ceiling(rows, rows_at_once), [&](std::int64_t index) {
    const Chunk whole{rows_shape, part_of(rows, rows_at_once, index)};
    const auto chunk_at = [&](std::int64_t part) {
      return Chunk{rows_shape, whole.rows, terms_shape, part_of(terms, chunk_size, part)};
    };
    std::vector<Tensors> of_parts(parts);
    for_each_chunk(parts, [&](std::int64_t part) {
      const Chunk chunk = chunk_at(part);
      Tensors arguments;
      reader.append_to(arguments, chunk);
      of_parts[part] = combine_terms(what.combine, evaluate(what.term, arguments, chunk.shape()));
    });
    for (std::int64_t part = 1; part < parts; ++part) append_terms(of_parts[0], of_parts[part]);
    Tensors state = combine_terms(what.combine, of_parts[0]);
    finish_reader.append_to(state, whole);
    const Tensors finished = evaluate(what.finish, state, whole.shape());
    whole.store(finished, arrays.results);
    if (!what.apply) return;
    for_each_chunk(parts, [&](std::int64_t part) {
      const Chunk chunk = chunk_at(part);
      Tensors arguments;
      for (const Tensor& each : finished) arguments.push_back(take(each, {chunk.shape(), {0, 1}}));
      reader.append_to(arguments, chunk);
      chunk.store(evaluate(what.apply, arguments, chunk.shape()), arrays.applied);
    });
  });
}

}  // namespace outlive::detail::cpu
