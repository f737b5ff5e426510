#include "service/batch_shapes.hpp"

#include <algorithm>
#include <cstring>

#include "core/format.hpp"

namespace outlive::detail {
namespace {

// A shorter row would run no faster, and would share its batches with fewer requests.
constexpr std::int64_t least_default_bucket = 16;

// Each bucket is recorded for each size, so many more would take minutes.
constexpr std::size_t max_buckets = 512;

Symbols symbols_of(const BatcherOptions& options) {
  Symbols symbols;
  for (const auto& port : options.inputs) {
    for (const Extent& extent : port.shape) {
      if (!extent.fixed() && (lone_symbol(extent) == nullptr || !known_to_host(extent))) {
        refuse("Batcher: an axis of an input must be a number or one dynamic extent, not {}",
               to_string(extent));
      }
      add_symbols(extent, symbols);
    }
  }
  return symbols;
}

void check_output(const BatcherOptions::Port& port, const Symbols& of_inputs) {
  if (port.padding) refuse("Batcher: only an input has padding");
  for (const Extent& extent : port.shape) {
    Symbols all = of_inputs;
    add_symbols(extent, all);
    if (all.size() > of_inputs.size())
      refuse("Batcher: an output has an axis of {}, which no input gives", to_string(extent));
    if (extent.least() < 0)
      refuse("Batcher: an output has an axis of {}, which can be negative", to_string(extent));
  }
}

std::vector<std::int64_t> default_buckets(const Symbol& symbol) {
  std::vector<std::int64_t> lengths;
  for (std::int64_t length = least_default_bucket; length < symbol.most; length *= 2) {
    if (length >= symbol.least) lengths.push_back(length);
  }
  return lengths;
}

std::vector<std::int64_t> completed(std::vector<std::int64_t> lengths, const Symbol& symbol) {
  for (const std::int64_t length : lengths) {
    if (length < symbol.least || length > symbol.most) {
      refuse("Batcher: {} has a bucket of {}, but is from {} to {}", symbol.name, length,
             symbol.least, symbol.most);
    }
  }
  lengths.push_back(symbol.most);
  std::ranges::sort(lengths);
  lengths.erase(std::ranges::unique(lengths).begin(), lengths.end());
  return lengths;
}

// Adds the lengths that input number `index` gives.
void add_lengths(std::size_t index, const Tensor& input, const BatcherOptions::Port& port,
                 Sizes& lengths) {
  const auto fits = [](const Extent& extent, std::int64_t length) {
    return !extent.fixed() || extent.value() == length;
  };
  if (input.dtype() != port.dtype || !std::ranges::equal(port.shape, input.shape(), fits)) {
    refuse("Batcher: input {} must be {}{}, but is {}{}", index, port.dtype, to_string(port.shape),
           input.dtype(), input.shape());
  }
  for (std::size_t axis = 0; axis < port.shape.size(); ++axis) {
    if (port.shape[axis].fixed()) continue;
    const Symbol& symbol = *lone_symbol(port.shape[axis]);
    const std::int64_t length = input.shape()[axis];
    if (length < symbol.least || length > symbol.most) {
      refuse("Batcher: input {} is too {}: its axis {} has {} elements, but {} is from {} to {}",
             index, length > symbol.most ? "long" : "short", axis, length, symbol.name,
             symbol.least, symbol.most);
    }
    if (const auto known = lengths.emplace(symbol.name, length).first->second; known != length)
      refuse("Batcher: a request gives {} as both {} and {}", symbol.name, known, length);
  }
}

// An extent such as `n % 4` does not grow with `n`.
void require_room(const BatcherOptions::Port& output, const RequestLengths& lengths) {
  for (const Extent& extent : output.shape) {
    if (extent.at(lengths.own) > extent.at(lengths.padded))
      refuse("Batcher: padding would shorten an output's axis of {}", to_string(extent));
  }
}

}  // namespace

std::map<std::string, std::vector<std::int64_t>> completed_buckets(const BatcherOptions& options) {
  const Symbols symbols = symbols_of(options);
  for (const auto& port : options.outputs) check_output(port, symbols);
  auto buckets = options.buckets;
  for (const auto& [name, lengths] : buckets) {
    if (!symbols.contains(name))
      refuse("Batcher: it has buckets for {}, which is no dynamic extent of an input", name);
  }
  std::size_t count = 1;
  for (const auto& [name, symbol] : symbols) {
    auto& lengths = buckets.try_emplace(name, default_buckets(*symbol)).first->second;
    lengths = completed(std::move(lengths), *symbol);
    count *= lengths.size();
    if (count > max_buckets)
      refuse("Batcher: its lengths make more than {} buckets; list fewer `buckets`", max_buckets);
  }
  return buckets;
}

std::vector<Bucket> all_buckets(const BatcherOptions& options) {
  std::vector<Bucket> all(1);
  for (const auto& [name, lengths] : options.buckets) {
    std::vector<Bucket> extended;
    for (const Bucket& bucket : all) {
      for (const std::int64_t length : lengths) extended.emplace_back(bucket)[name] = length;
    }
    all = std::move(extended);
  }
  return all;
}

RequestLengths lengths_of(std::span<const Tensor> inputs, const BatcherOptions& options) {
  if (inputs.size() != options.inputs.size())
    refuse("Batcher: a request has {} inputs, not {}", options.inputs.size(), inputs.size());
  RequestLengths lengths;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    add_lengths(i, inputs[i], options.inputs[i], lengths.own);
  for (const auto& [name, length] : lengths.own)
    lengths.padded[name] = *std::ranges::lower_bound(options.buckets.at(name), length);
  for (const auto& output : options.outputs) require_room(output, lengths);
  return lengths;
}

Shape shape_at(const Extents& extents, const Sizes& lengths) {
  Shape shape;
  for (const Extent& extent : extents) shape.push_back(extent.at(lengths));
  return shape;
}

void copy_overlap(DType dtype, const unsigned char* from, const Shape& from_shape,
                  unsigned char* to, const Shape& to_shape) {
  if (count_of(from_shape) == 0 || count_of(to_shape) == 0) return;
  const auto size = static_cast<std::int64_t>(size_of(dtype));
  if (from_shape == to_shape) {
    std::memcpy(to, from, count_of(from_shape) * size);
    return;
  }
  const auto inner = [](const Shape& shape) { return Shape(std::span(shape).subspan(1)); };
  const Shape from_inner = inner(from_shape);
  const Shape to_inner = inner(to_shape);
  const std::int64_t from_step = count_of(from_inner) * size;
  const std::int64_t to_step = count_of(to_inner) * size;
  const std::int64_t count = std::min(from_shape[0], to_shape[0]);
  if (from_inner == to_inner) {
    std::memcpy(to, from, count * from_step);
    return;
  }
  for (std::int64_t i = 0; i < count; ++i)
    copy_overlap(dtype, from + i * from_step, from_inner, to + i * to_step, to_inner);
}

}  // namespace outlive::detail
