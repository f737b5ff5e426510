#pragma once

#include "llm/scheduling/step.hpp"
#include "llm/steps/sizing.hpp"
#include "llm/steps/stage.hpp"

namespace outlive::detail::llm {

// The bounds of all dynamic extents. They are compiled into kernels, so they follow the context and
// the size of the cache only loosely, and engines that differ in those share their kernels.
struct Bounds : StepLimits {
  Bounds(const Device& device, const ModelSizes& sizes, const EngineInfo& info);

  // Of the table of pages.
  std::int64_t width() const { return (context - 1) / page_size + 1; }

  std::int64_t context;
  std::int64_t cache_pages;   // With the one for padding.
  std::int64_t alternatives;  // For each draw.
  bool stores_scores;
};

// All the plans that steps run. The arrays that they pass on are named beside each.
struct Stages {
  // Returns while the compilers work. Throws if the weights do not suit the architecture.
  Stages(const Compiler& compiler, Model& model, const EngineInfo& info, const Bounds& bounds);

  void wait_for_compilers() const;

  // From "tokens", "positions", "slots", "lengths" and "pages" to "hidden", adding to the cache.
  // The second takes several tokens of a sequence, by "starts".
  Stage decode;
  Stage prefill;

  Stage head;  // From the "picks" among the rows of "hidden" to "logits".

  // Both change "scores", by the "settings". The first also reads the "history".
  Stage penalize;
  Stage truncate;

  // To "drawn" and "logprobs", from "logits" alone and from "scores".
  Stage draw;
  Stage draw_from_scores;

  Stage alternatives;  // From "logits" to "alternatives" and "their_logprobs".

  Stage checksum;  // From the "checked" pages of the "cache" to their "checksums".
};

}  // namespace outlive::detail::llm
