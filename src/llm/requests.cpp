#include "llm/requests.hpp"

#include <random>

#include "core/format.hpp"
#include "llm/steps/sampling.hpp"

namespace outlive::detail::llm {
namespace {

using outlive::llm::EngineInfo;

void require_within(std::string_view name, double value, double least, double most) {
  if (value >= least && value <= most) return;
  refuse("{} is {}, but must be from {} to {}", name, value, least, most);
}

void require_tokens(std::string_view name, std::span<const Token> tokens, std::int64_t vocabulary) {
  for (const Token token : tokens) {
    if (token < 0 || token >= vocabulary)
      refuse("{} has the token {}, but the model's are from 0 to {}", name, token, vocabulary - 1);
  }
}

// Within these bounds no finite logit becomes a NaN.
void require_sound(const outlive::llm::Sampling& sampling) {
  require_within("temperature", sampling.temperature, 0, 1000);
  require_within("top_p", sampling.top_p, 0, 1);
  require_within("presence_penalty", sampling.presence_penalty, -100, 100);
  require_within("frequency_penalty", sampling.frequency_penalty, -100, 100);
  require_within("repetition_penalty", sampling.repetition_penalty, 0.01, 100);
  if (sampling.top_k < 0) refuse("top_k is {}, but must not be negative", sampling.top_k);
}

// It has 53 bits, which is what a number in JSON is sure to keep.
std::uint64_t fresh_seed() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>(0, (std::uint64_t{1} << 53) - 1)(source);
}

}  // namespace

SequencePointer sequence_for(Request request, const EngineInfo& info) {
  const std::int64_t room = info.context - std::ssize(request.prompt);
  if (request.prompt.empty()) refuse("the prompt is empty, and needs at least one token");
  if (request.max_tokens && *request.max_tokens < 1)
    refuse("max_tokens is {}, but must be at least 1", *request.max_tokens);
  if (request.max_tokens.value_or(1) > room) {
    refuse("the prompt has {} tokens and the answer needs room for {}, but the context holds {}",
           request.prompt.size(), request.max_tokens.value_or(1), info.context);
  }
  require_tokens("the prompt", request.prompt, info.vocabulary);
  require_tokens("stop_tokens", request.stop_tokens, info.vocabulary);
  require_sound(request.sampling);
  require_within("the number of alternatives", static_cast<double>(request.alternatives), 0,
                 most_alternatives);

  request.max_tokens = request.max_tokens.value_or(room);
  if (!request.sampling.seed) request.sampling.seed = fresh_seed();
  std::vector<Token>& stops = request.stop_tokens;
  if (!request.ignore_end)
    stops.insert(stops.end(), info.end_tokens.begin(), info.end_tokens.end());
  std::ranges::sort(stops);
  return std::make_shared<Sequence>(Sequence{std::move(request)});
}

SequencePointer sequence_for(Request request, std::span<const Token> answer,
                             const EngineInfo& info) {
  if (answer.empty()) refuse("the answer is empty, so there is nothing to replay");
  require_tokens("the answer", answer, info.vocabulary);
  SequencePointer sequence = sequence_for(std::move(request), info);
  if (std::ssize(answer) < sequence->draws) {
    sequence->draws = std::ssize(answer);
    sequence->at_last_draw = Finish::cancelled;
  }
  sequence->tokens.insert(sequence->tokens.end(), answer.begin(),
                          answer.begin() + sequence->draws - 1);
  return sequence;
}

}  // namespace outlive::detail::llm
