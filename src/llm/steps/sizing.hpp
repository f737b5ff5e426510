#pragma once

#include "llm/models/architecture.hpp"

namespace outlive::detail::llm {

using outlive::llm::EngineInfo;
using outlive::llm::EngineOptions;

// Checks the options, and fills in their defaults for this model and device.
EngineInfo sized_for(const Device& device, const Model& model, const EngineOptions& options);

std::int64_t most_cache_tokens(const ModelSizes& sizes);

// Whether attention is its decomposition, whose memory and work follow the width of the table of
// pages and not the lengths.
bool stores_scores(const Device& device, const EngineInfo& info);

}  // namespace outlive::detail::llm
