#include "codegen/ir/attention.hpp"

#include "math/attention.hpp"

namespace outlive::detail::codegen {

std::int64_t AttentionLaunch::spans() const {
  return split == 0 ? 1 : std::max(split, ceiling(key_tokens, math::attention_span).most());
}

std::string AttentionLaunch::title() const {
  constexpr std::array passes{"attention", "attention's gradient for queries",
                              "attention's gradients for keys", "merged spans of attention"};
  std::string all = text("{} {}[{}, {}, {}, {}] over [{}, {}, {}], scale {}",
                         passes[static_cast<int>(pass)], dtype, sequences, heads, query_tokens,
                         features, heads / group, key_tokens, value_features, how.scale);
  if (how.causal) all += ", causal";
  if (how.window != 0) all += text(", window {}", how.window);
  if (how.from_end) all += " from the end";
  if (inputs.contains(AttentionArray::query_lengths)) all += ", lengths of queries";
  if (inputs.contains(AttentionArray::key_lengths)) all += ", lengths of keys";
  if (mask) all += key_mask ? ", a mask of keys" : ", a mask";
  if (packed()) all += ", packed";
  if (page_size != 0) all += text(", pages of {}", page_size);
  if (split != 0) all += text(", in up to {} spans", spans());
  return all;
}

}  // namespace outlive::detail::codegen
