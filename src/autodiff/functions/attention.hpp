#pragma once

// The decompositions of attention. They take operands that have been checked, a scale, and a mask
// with all the axes of the scores.

#include <outlive/ops.hpp>

namespace outlive::detail {

// With at most a mask, and causality from the top left.
Value dense_attention(const Value& q, const Value& k, const Value& v,
                      const AttentionOptions& options);

// Any other, by a dense one.
Value attention_in_sequences(const Value& q, const Value& k, const Value& v,
                             const AttentionOptions& options);

}  // namespace outlive::detail
