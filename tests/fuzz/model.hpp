#pragma once

#include <fstream>

#include "fuzz/harness.hpp"
#include "llm/models/architecture.hpp"
#include "os/process.hpp"

namespace outlive::fuzz {

// The first byte picks a folder with weights, which run.py has made in OUTLIVE_FUZZ_MODELS. The
// rest is its config.json. The model is recorded as the engine does, and may only be refused.
inline void fuzz_model(std::string_view input) try {
  namespace llm = detail::llm;
  if (input.empty()) return;
  const std::filesystem::path folder =
      std::filesystem::path(detail::environment("OUTLIVE_FUZZ_MODELS")) /
      (input.front() % 2 == 0 ? "llama" : "gpt2");
  std::ofstream(folder / "config.json") << input.substr(1);
  llm::Model model(folder);
  llm::Trace trace(model.weights, DType::f32);
  const Value integers = trace.input("integers", DType::i32, {1});
  const llm::Batch batch{integers, integers, integers, integers, reshape(integers, {1, 1}), {}, 2};
  const llm::Architecture& architecture = *model.architecture;
  const Value logits = architecture.logits(trace, architecture.hidden_states(trace, batch));
  model.weights.require_all_used();
  require(logits.size() == architecture.sizes.vocabulary, "there is a logit for each token");
} catch (const Error& error) {
  require(error.kind() == ErrorKind::invalid_data || error.kind() == ErrorKind::unsupported,
          "a bad setting is invalid_data or unsupported", error.what());
}

}  // namespace outlive::fuzz
