#pragma once

// An architecture is a short file of ordinary operations. To add one, write such a file and give it
// a row in architecture.cpp.

#include <outlive/llm.hpp>

#include "llm/models/config.hpp"
#include "llm/models/trace.hpp"

namespace outlive::detail::llm {

struct ModelSizes {
  std::int64_t vocabulary;
  std::int64_t width;
  std::int64_t layers;
  std::int64_t heads;
  std::int64_t key_heads;
  std::int64_t features;  // Of each head.
  std::int64_t context;
};

class Architecture {
 public:
  explicit Architecture(const ModelSizes& of) : sizes(of) {}
  Architecture(const Architecture&) = delete;
  Architecture& operator=(const Architecture&) = delete;
  virtual ~Architecture() = default;

  // What the last layer gives for each token, as [tokens, width].
  virtual Value hidden_states(Trace& trace, const Batch& batch) const = 0;

  // From some of those rows to [rows, vocabulary].
  virtual Value logits(Trace& trace, const Value& hidden) const = 0;

  const ModelSizes sizes;
};

// Llama, and those that differ from it in a few settings: Mistral, Qwen2 and Qwen3.
std::unique_ptr<Architecture> llama(const Config& config, Weights& weights);
std::unique_ptr<Architecture> gpt2(const Config& config, Weights& weights);

// Whether the head is the table of embeddings. A file may hold it a second time as
// "lm_head.weight".
bool has_tied_head(const Config& config, bool by_default, Weights& weights,
                   const std::string& embeddings);

// Throws unless one of those above serves it.
std::string type_of_model(const std::filesystem::path& folder);

// All that a model's folder says, short of the weights' elements.
struct Model {
  explicit Model(const std::filesystem::path& folder);

  Config config;
  std::string type;
  Weights weights;
  std::unique_ptr<Architecture> architecture;
  std::vector<outlive::llm::Token> end_tokens;
};

}  // namespace outlive::detail::llm
