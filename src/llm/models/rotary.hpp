#pragma once

#include <outlive/ops.hpp>

#include "llm/models/config.hpp"

namespace outlive::detail::llm {

// Rotary embedding: feature i of each head turns with feature i + features / 2, by an angle that
// grows with the token's position.
class Rotary {
 public:
  // The cosines and sines of one step, as [tokens, 1, features].
  struct Turns {
    // Of f32 [tokens, heads, features].
    Value operator()(const Value& x) const;

    Value cosines;
    Value sines;
  };

  Rotary(const Config& config, std::int64_t features);

  Turns at(const Value& positions) const;

 private:
  // Llama 3 slows only the pairs that turned fewer than `high` times in its first context, and in
  // full only those below `low`.
  struct Ramp {
    double low;
    double high;
    double context;
  };

  std::int64_t pairs_;
  double base_;
  double factor_ = 1;  // By which the pairs are slowed.
  std::optional<Ramp> ramp_;
};

}  // namespace outlive::detail::llm
