#pragma once

#include "codegen/emit/body.hpp"
#include "codegen/ir/attention.hpp"

namespace outlive::detail::codegen {

// What the emitters of all attention kernels share. Its constructor writes the statements that
// define `problem`, an `attention::Problem`.
class AttentionBody : public AttentionLaunch {
 public:
  explicit AttentionBody(Body& body);

  // The node whose memory an array lies in, or nothing if the launch lacks it or nothing reads it.
  std::optional<Id> node_of(AttentionArray array) const;
  const Window& window_of(AttentionArray array) const;

  // A `hopper::TensorMap` over [members, heads, tokens, features] of an input.
  std::string tensor_map(AttentionArray array, std::int64_t tokens, std::int64_t columns) const;

 private:
  void write_mask() const;
  std::string field(AttentionArray array) const;

  Body& body_;
  Id id_;
};

// One for each Kernel.
Part plain_attention(Body body);
Part cpu_attention(Body body);
Part exact_cpu_attention(Body body);
Part tiled_attention(Body body);
Part single_query_attention(Body body);
Part hopper_forward_attention(Body body);
Part hopper_attention_gradients(Body body);
Part mma_forward_attention(Body body);
Part merged_attention_spans(Body body);

}  // namespace outlive::detail::codegen
