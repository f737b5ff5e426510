#include "llm/models/architecture.hpp"

#include <algorithm>

#include "core/format.hpp"

namespace outlive::detail::llm {
namespace {

struct Family {
  std::string_view type;
  std::string_view with_head;  // The class that transformers loads it into.
  std::unique_ptr<Architecture> (*read)(const Config&, Weights&);
};

constexpr std::array families{
    Family{"gpt2", "GPT2LMHeadModel", gpt2},        Family{"llama", "LlamaForCausalLM", llama},
    Family{"mistral", "MistralForCausalLM", llama}, Family{"qwen2", "Qwen2ForCausalLM", llama},
    Family{"qwen3", "Qwen3ForCausalLM", llama},
};

// The draws add up their weights exactly for at most so many tokens.
constexpr std::int64_t max_vocabulary = 1 << 20;

std::filesystem::path config_in(const std::filesystem::path& folder) {
  if (!std::filesystem::exists(folder / "config.json"))
    raise(ErrorKind::unavailable, "{} is no folder with a config.json", folder.string());
  return folder / "config.json";
}

const Family& family_of(const Config& config) {
  const auto* const found = std::ranges::find(families, config.word("model_type"), &Family::type);
  if (found == families.end()) config.lack("model_type", "gpt2, llama, mistral, qwen2 and qwen3");
  const std::vector<std::string> classes = config.words("architectures");
  if (!classes.empty() && std::ranges::count(classes, found->with_head) == 0)
    config.lack("architectures", found->with_head);
  if (config.has("quantization_config"))
    config.lack("quantization_config", "weights of bf16, f16 and f32");
  if (config.has("auto_map")) config.lack("auto_map", "no code of a model's own");
  return *found;
}

// As in transformers, generation_config.json has the last word.
std::vector<std::int64_t> end_tokens_in(const std::filesystem::path& folder, const Config& config) {
  const std::filesystem::path generation = folder / "generation_config.json";
  if (std::filesystem::exists(generation)) {
    if (const Config own(generation); own.has("eos_token_id")) return own.integers("eos_token_id");
  }
  return config.integers("eos_token_id");
}

}  // namespace

std::string type_of_model(const std::filesystem::path& folder) {
  return std::string(family_of(Config(config_in(folder))).type);
}

bool has_tied_head(const Config& config, bool by_default, Weights& weights,
                   const std::string& embeddings) {
  if (!config.flag("tie_word_embeddings", by_default)) return false;
  weights.drop_if_same("lm_head.weight", embeddings);
  return !weights.has("lm_head.weight");
}

Model::Model(const std::filesystem::path& folder)
    : config(config_in(folder)),
      type(family_of(config).type),
      weights(folder),
      architecture(family_of(config).read(config, weights)) {
  const std::int64_t vocabulary = architecture->sizes.vocabulary;
  if (vocabulary > max_vocabulary) config.lack("vocab_size", text("up to {}", max_vocabulary));
  for (const std::int64_t token : end_tokens_in(folder, config)) {
    if (token >= 0 && token < vocabulary)
      end_tokens.push_back(static_cast<outlive::llm::Token>(token));
  }
}

}  // namespace outlive::detail::llm
