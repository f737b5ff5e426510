#include "llm/models/trace.hpp"

#include "core/format.hpp"

namespace outlive::detail::llm {

Value Trace::input(const std::string& name, DType dtype, const Extents& shape) {
  if (const std::optional<Value> known = tape.find(name)) return *known;
  return entry.inputs.emplace_back(tape.input(name, dtype, shape));
}

Value Trace::joined(const std::vector<Weights::Part>& parts) {
  const auto [name, shape] = weights_.ask_for(parts);
  return input(name, dtype_, shape);
}

void Trace::output(const std::string& name, const Value& value) {
  output_names.push_back(name);
  entry.outputs.push_back(value);
}

std::string cache_name(std::int64_t layer) { return text("cache.{}", layer); }

// A row of the cache holds a token's keys and then its values, so one store writes both.
Value attend(Trace& trace, const Batch& batch, std::int64_t layer, const Value& q, const Value& k,
             const Value& v, std::optional<std::int64_t> window) {
  const Extent tokens = q.extents()[0];
  const std::int64_t heads = q.extent(1);
  const std::int64_t key_heads = k.extent(1);
  const std::int64_t features = k.extent(2);
  const Extents in_pages{batch.cache_pages, page_size, 2 * key_heads, features};
  const Value before = trace.input(cache_name(layer), trace.dtype(), in_pages);
  const Value rows = reshape(before, {batch.cache_pages * page_size, 2 * key_heads, features});
  const Value cache = reshape(scatter(rows, batch.slots, concatenate({k, v}, 1)), in_pages);
  trace.update(before, cache);

  const Value paged = permute(cache, {0, 2, 1, 3});
  const Value result =
      attention(batch.starts ? permute(q, {1, 0, 2}) : reshape(q, {tokens, heads, 1, features}),
                slice(paged, 1, 0, key_heads), slice(paged, 1, key_heads, 2 * key_heads),
                {.causal = true,
                 .corner = Corner::bottom_right,
                 .window = window,
                 .key_lengths = batch.lengths,
                 .query_starts = batch.starts,
                 .pages = batch.pages});
  return reshape(batch.starts ? permute(result, {1, 0, 2}) : result, {tokens, heads * features});
}

}  // namespace outlive::detail::llm
