#include "core/format.hpp"
#include "llm/models/architecture.hpp"
#include "llm/models/rotary.hpp"

namespace outlive::detail::llm {
namespace {

ModelSizes llama_sizes(const Config& config) {
  const std::int64_t width = config.size("hidden_size");
  const std::int64_t heads = config.size("num_attention_heads");
  const ModelSizes sizes{
      .vocabulary = config.size("vocab_size"),
      .width = width,
      .layers = config.size("num_hidden_layers"),
      .heads = heads,
      .key_heads = config.size("num_key_value_heads", heads),
      .features =
          config.size("head_dim", config.word("model_type") == "qwen3" ? 128 : width / heads),
      .context = config.size("max_position_embeddings")};
  if (heads % sizes.key_heads != 0)
    config.reject("num_key_value_heads", "a divisor of num_attention_heads");
  if (sizes.features == 0 || sizes.features % 2 != 0) config.reject("head_dim", "even");
  return sizes;
}

// The layers in which a token sees only so many of the latest tokens.
class SlidingWindows {
 public:
  SlidingWindows(const Config& config, std::int64_t layers) {
    const std::string type = config.word("model_type");
    const bool is_qwen = type.starts_with("qwen");
    if ((is_qwen ? !config.flag("use_sliding_window", false) : type != "mistral") ||
        config.is_null("sliding_window"))
      return;
    size_ = config.size("sliding_window", 4096);
    if (!is_qwen) return;
    const std::vector<std::int64_t> first = config.integers("max_window_layers");
    first_ = first.empty() ? 28 : first.front();
    kinds_ = config.words("layer_types");
    if (!kinds_.empty() && std::ssize(kinds_) != layers)
      config.reject("layer_types", "a list with an entry for each layer");
  }

  std::optional<std::int64_t> of(std::int64_t layer) const {
    const bool slides = kinds_.empty() ? layer >= first_ : kinds_[layer] == "sliding_attention";
    return slides ? size_ : std::nullopt;
  }

 private:
  std::optional<std::int64_t> size_;
  std::int64_t first_ = 0;
  std::vector<std::string> kinds_;
};

class Llama final : public Architecture {
 public:
  Llama(const Config& config, Weights& weights)
      : Architecture(llama_sizes(config)),
        inner_(config.size("intermediate_size")),
        epsilon_(config.number("rms_norm_eps", 1e-6)),
        rotary_(config, sizes.features),
        windows_(config, sizes.layers),
        norms_heads_(config.word("model_type") == "qwen3"),
        output_bias_(config.flag("attention_bias", false)),
        input_bias_(output_bias_ || config.word("model_type") == "qwen2"),
        mlp_bias_(config.flag("mlp_bias", false)),
        tied_(has_tied_head(config, /*by_default=*/false, weights, "embed_tokens.weight")) {
    if (config.word("hidden_act", "silu") != "silu") config.lack("hidden_act", "silu");
  }

  Value hidden_states(Trace& trace, const Batch& batch) const override {
    const Rotary::Turns turns = rotary_.at(batch.positions);
    Value x = gather(table(trace, "embed_tokens"), batch.tokens);
    for (std::int64_t layer = 0; layer < sizes.layers; ++layer) {
      const std::string name = text("layers.{}.", layer);
      x = x + self_attention(trace, batch, layer, turns, norm(trace, name + "input_layernorm", x));
      x = x + mlp(trace, name + "mlp.", norm(trace, name + "post_attention_layernorm", x));
    }
    return x;
  }

  Value logits(Trace& trace, const Value& hidden) const override {
    return matmul(norm(trace, "norm", hidden),
                  transpose(table(trace, tied_ ? "embed_tokens" : "lm_head")));
  }

 private:
  // The name of a linear layer, and the number of its outputs.
  using Projection = std::pair<std::string, std::int64_t>;

  Value table(Trace& trace, const std::string& name) const {
    return trace.weight(name + ".weight", {sizes.vocabulary, sizes.width});
  }

  struct Linear {
    Value weight;  // [outputs, inputs]
    std::optional<Value> bias;

    Value operator()(const Value& x) const {
      const Value product = matmul(x, transpose(weight));
      return bias ? product + *bias : product;
    }

    Linear outputs(std::int64_t begin, std::int64_t end) const {
      return {slice(weight, 0, begin, end),
              bias ? std::optional(slice(*bias, 0, begin, end)) : std::nullopt};
    }
  };

  // Several layers that read the same input are one.
  static Linear linear(Trace& trace, const std::vector<Projection>& layers, std::int64_t inputs,
                       bool bias) {
    std::vector<Weights::Part> matrices;
    std::vector<Weights::Part> biases;
    for (const auto& [name, outputs] : layers) {
      matrices.push_back({name + ".weight", {outputs, inputs}});
      biases.push_back({name + ".bias", {outputs}});
    }
    return {trace.joined(matrices), bias ? std::optional(trace.joined(biases)) : std::nullopt};
  }

  Value norm(Trace& trace, const std::string& name, const Value& x) const {
    const Value wide = in_f32(x);
    const Value scale = 1 / sqrt(mean(wide * wide, -1, /*keep=*/true) + epsilon_);
    return cast(wide * scale * in_f32(trace.weight(name + ".weight", {x.extent(-1)})), x.dtype());
  }

  Value self_attention(Trace& trace, const Batch& batch, std::int64_t layer,
                       const Rotary::Turns& turns, const Value& x) const {
    const std::string name = text("layers.{}.self_attn.", layer);
    const std::int64_t first_key = sizes.heads;
    const std::int64_t first_value = first_key + sizes.key_heads;
    const std::int64_t end = first_value + sizes.key_heads;
    const Value all = reshape(linear(trace,
                                     {{name + "q_proj", sizes.heads * sizes.features},
                                      {name + "k_proj", sizes.key_heads * sizes.features},
                                      {name + "v_proj", sizes.key_heads * sizes.features}},
                                     sizes.width, input_bias_)(x),
                              {x.extents()[0], end, sizes.features});
    const auto turned = [&](const char* its_norm, const Value& heads) {
      const Value normed = norms_heads_ ? norm(trace, name + its_norm, heads) : heads;
      return cast(turns(in_f32(normed)), x.dtype());
    };
    const Value q = turned("q_norm", slice(all, 1, 0, first_key));
    const Value k = turned("k_norm", slice(all, 1, first_key, first_value));
    const Value v = slice(all, 1, first_value, end);
    return linear(trace, {{name + "o_proj", sizes.width}}, sizes.heads * sizes.features,
                  output_bias_)(attend(trace, batch, layer, q, k, v, windows_.of(layer)));
  }

  Value mlp(Trace& trace, const std::string& name, const Value& x) const {
    const Linear both = linear(trace, {{name + "gate_proj", inner_}, {name + "up_proj", inner_}},
                               sizes.width, mlp_bias_);
    // Few rows gain by one launch, and many by having the gating as the second product's epilogue.
    const auto half = [&](std::int64_t first) {
      return x.extents()[0].most() <= 128 ? slice(both(x), 1, first, first + inner_)
                                          : both.outputs(first, first + inner_)(x);
    };
    const Value gate = half(0);
    const Value up = half(inner_);
    return linear(trace, {{name + "down_proj", sizes.width}}, inner_, mlp_bias_)(silu(gate) * up);
  }

  std::int64_t inner_;
  double epsilon_;
  Rotary rotary_;
  SlidingWindows windows_;
  bool norms_heads_;
  bool output_bias_;  // Of attention, as is the next.
  bool input_bias_;
  bool mlp_bias_;
  bool tied_;
};

}  // namespace

std::unique_ptr<Architecture> llama(const Config& config, Weights& weights) {
  return std::make_unique<Llama>(config, weights);
}

}  // namespace outlive::detail::llm
