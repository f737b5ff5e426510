#pragma once

// What an architecture records its operations on.

#include <outlive/ops.hpp>

#include "llm/models/weights.hpp"

namespace outlive::detail::llm {

// The tokens of a page of the cache.
inline constexpr std::int64_t page_size = 16;

// A tape, and the entry that is being written on it. Each input is the array of that name on the
// device, weights included.
class Trace {
 public:
  Trace(Weights& weights, DType dtype) : weights_(weights), dtype_(dtype) {}

  DType dtype() const { return dtype_; }

  Value input(const std::string& name, DType dtype, const Extents& shape);
  Value weight(const std::string& name, const Shape& shape) { return joined({{name, shape}}); }
  Value joined(const std::vector<Weights::Part>& parts);

  // The result goes into the array of this name.
  void output(const std::string& name, const Value& value);
  void update(const Value& input, const Value& value) { entry.updates.push_back({input, value}); }

  Tape tape;
  Entry entry;
  std::vector<std::string> output_names;

 private:
  Weights& weights_;
  DType dtype_;
};

// The tokens of one step, from any number of sequences, and where their keys and values are.
struct Batch {
  Value tokens;     // [tokens]
  Value positions;  // [tokens]: within each one's sequence.
  Value slots;      // [tokens]: the rows of the cache that they fill.
  Value lengths;    // [sequences]: with the tokens of this step.
  Value pages;      // [sequences, pages]

  // Where each sequence's tokens start, and where the last one's end. Without it each has one.
  std::optional<Value> starts{};

  Extent cache_pages{};
};

std::string cache_name(std::int64_t layer);

// Adds the keys and values to the layer's cache, and lets each query see its sequence so far. All
// three are [tokens, heads, features], and the result is [tokens, heads * features].
Value attend(Trace& trace, const Batch& batch, std::int64_t layer, const Value& q, const Value& k,
             const Value& v, std::optional<std::int64_t> window = {});

inline Value in_f32(const Value& x) { return cast(x, DType::f32); }

}  // namespace outlive::detail::llm
