#pragma once

#include <functional>
#include <span>
#include <vector>

#include <outlive/plan.hpp>

#include "model.hpp"

namespace gpt2 {

struct Generated {
  std::vector<Token> tokens{};
  std::vector<float> logits{};  // If kept: a row after each token but the last, the prompt's too.
  double prefill_seconds = 0;   // Until the first token.
  double decode_seconds = 0;    // From then until the last.
};

// Continues one prompt with the likeliest token, again and again. The prompt is one plan and each
// later token another. They share the sealed weights, the cache of keys and values, and the latest
// token, so no step waits for the host.
class Decoder {
 public:
  struct Options {
    std::int64_t tokens = 1;  // The most to add.
    outlive::Numerics numerics = outlive::Numerics::repeatable;
    outlive::DType dtype = outlive::DType::f32;
    bool keep_logits = false;
  };

  // Throws if the prompt and the new tokens do not fit the model.
  Decoder(const outlive::Device& device, const Model& model, std::vector<Token> prompt,
          const Options& options);

  // Starts afresh, and calls `on_token` as each arrives. The token that ends a text is the last.
  Generated generate(const std::function<void(Token)>& on_token) const;

  std::string describe() const;

 private:
  struct Stage {
    outlive::Plan plan;
    outlive::Graph graph;
    std::vector<outlive::View> outputs;  // The token, and the logits if they are kept.
  };

  outlive::Device device_;
  Options options_;
  std::optional<Token> end_;
  std::int64_t prompt_size_ = 0;
  Stage prefill_;
  Stage step_;
};

}  // namespace gpt2
