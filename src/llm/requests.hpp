#pragma once

#include "llm/scheduling/step.hpp"

namespace outlive::detail::llm {

// Checks a request against an engine's limits, and fills in what it leaves open.
SequencePointer sequence_for(Request request, const outlive::llm::EngineInfo& info);

// The same for one whose answer is given, and is only to be drawn again.
SequencePointer sequence_for(Request request, std::span<const Token> answer,
                             const outlive::llm::EngineInfo& info);

}  // namespace outlive::detail::llm
