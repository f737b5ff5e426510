#include "core/format.hpp"
#include "llm/models/architecture.hpp"

namespace outlive::detail::llm {
namespace {

ModelSizes gpt2_sizes(const Config& config) {
  const std::int64_t width = config.size("n_embd");
  const std::int64_t heads = config.size("n_head");
  if (width % heads != 0) config.reject("n_head", "a divisor of n_embd");
  return {.vocabulary = config.size("vocab_size"),
          .width = width,
          .layers = config.size("n_layer"),
          .heads = heads,
          .key_heads = heads,
          .features = width / heads,
          .context = config.size("n_positions")};
}

class Gpt2 final : public Architecture {
 public:
  Gpt2(const Config& config, Weights& weights)
      : Architecture(gpt2_sizes(config)),
        inner_(config.size("n_inner", 4 * sizes.width)),
        epsilon_(config.number("layer_norm_epsilon", 1e-5)),
        tied_(has_tied_head(config, /*by_default=*/true, weights, "wte.weight")) {
    const std::string activation = config.word("activation_function", "gelu_new");
    if (activation != "gelu_new" && activation != "gelu_pytorch_tanh")
      config.lack("activation_function", "gelu_new");
    if (!config.flag("scale_attn_weights", true)) config.lack("scale_attn_weights", "true");
    for (const char* name : {"scale_attn_by_inverse_layer_idx", "add_cross_attention"}) {
      if (config.flag(name, false)) config.lack(name, "false");
    }
  }

  Value hidden_states(Trace& trace, const Batch& batch) const override {
    const Value words = gather(table(trace, "wte", sizes.vocabulary), batch.tokens);
    Value x = words + gather(table(trace, "wpe", sizes.context), batch.positions);
    for (std::int64_t layer = 0; layer < sizes.layers; ++layer) {
      const std::string name = text("h.{}.", layer);
      const Value all = reshape(
          linear(trace, name + "attn.c_attn", 3 * sizes.width, norm(trace, name + "ln_1", x)),
          {x.extents()[0], 3 * sizes.heads, sizes.features});
      const auto third = [&](std::int64_t which) {
        return slice(all, 1, which * sizes.heads, (which + 1) * sizes.heads);
      };
      x = x + linear(trace, name + "attn.c_proj", sizes.width,
                     attend(trace, batch, layer, third(0), third(1), third(2)));
      const Value inner = linear(trace, name + "mlp.c_fc", inner_, norm(trace, name + "ln_2", x));
      x = x + linear(trace, name + "mlp.c_proj", sizes.width, gelu_tanh(inner));
    }
    return x;
  }

  Value logits(Trace& trace, const Value& hidden) const override {
    return matmul(norm(trace, "ln_f", hidden),
                  transpose(table(trace, tied_ ? "wte" : "lm_head", sizes.vocabulary)));
  }

 private:
  Value table(Trace& trace, const std::string& name, std::int64_t rows) const {
    return trace.weight(name + ".weight", {rows, sizes.width});
  }

  // GPT-2 keeps its matrices as [inputs, outputs].
  static Value linear(Trace& trace, const std::string& name, std::int64_t outputs, const Value& x) {
    const Value product = matmul(x, trace.weight(name + ".weight", {x.extent(1), outputs}));
    return product + trace.weight(name + ".bias", {outputs});
  }

  Value norm(Trace& trace, const std::string& name, const Value& x) const {
    const Value weight = in_f32(trace.weight(name + ".weight", {sizes.width}));
    const Value bias = in_f32(trace.weight(name + ".bias", {sizes.width}));
    const Value centred = in_f32(x) - mean(in_f32(x), -1, /*keep=*/true);
    const Value scale = 1 / sqrt(mean(centred * centred, -1, /*keep=*/true) + epsilon_);
    return cast(centred * scale * weight + bias, x.dtype());
  }

  std::int64_t inner_;
  double epsilon_;
  bool tied_;
};

}  // namespace

std::unique_ptr<Architecture> gpt2(const Config& config, Weights& weights) {
  return std::make_unique<Gpt2>(config, weights);
}

}  // namespace outlive::detail::llm
