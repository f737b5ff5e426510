#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

// The operands of attention, in their order in a Composite. Only the first three are always there.
enum class AttentionOperand : std::uint8_t {
  q,
  k,
  v,
  mask,
  query_lengths,
  key_lengths,
  query_starts,
  key_starts,
  pages,
  cotangent,  // In a gradient.
};

// What a Composite knows of attention, besides its operands. See AttentionOptions.
struct Attention {
  double scale = 1;
  bool causal = false;
  bool from_end = false;
  std::int64_t window = 0;                 // 0 for none.
  std::vector<AttentionOperand> others{};  // Those that follow q, k and v.

  bool has(AttentionOperand operand) const { return std::ranges::count(others, operand) > 0; }

  // With at most a mask and causality from the top left. The decomposition of any other attention
  // holds one that is dense, and so only these need a definition in `exact_tensor_core`.
  bool is_dense() const {
    return !from_end && window == 0 && others.size() == (has(AttentionOperand::mask) ? 1 : 0);
  }

  // Where an operand that it has is among the inputs of the Composite.
  std::size_t input(AttentionOperand operand) const {
    if (operand <= AttentionOperand::v) return 1 + static_cast<std::size_t>(operand);
    return 4 + (std::ranges::find(others, operand) - others.begin());
  }

  // From the inputs of a dense one, by the rule of `exact_tensor_core`.
  Tensor result_by_rule(Tensors in) const;
  Tensor gradient_by_rule(Tensors in, std::size_t operand) const;

  // Records this attention again, of other operands.
  Value recorded(std::span<const Value> operands) const;
};

}  // namespace outlive::detail::ops
