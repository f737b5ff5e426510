#pragma once

#include "llm/scheduling/channel.hpp"
#include "llm/scheduling/page_pool.hpp"

namespace outlive::detail::llm {

// A step is sent before the one ahead of it has ended, so the host may not know a sequence's latest
// token yet. A negative number then stands for the draw in this row of the step ahead.
constexpr Token pending_token(std::int64_t row) { return static_cast<Token>(-1 - row); }

// One request while it is served. The host has all of its tokens, so its pages are only a cache.
struct Sequence {
  Request request;  // With its seed, its `max_tokens` and all of its stop tokens.
  std::shared_ptr<Channel> channel = std::make_shared<Channel>();

  // The prompt, and then the answer as far as it is given, drawn or pending.
  std::vector<Token> tokens = request.prompt;

  // The most draws that it gets, and how it ends if it gets them all.
  std::int64_t draws = request.max_tokens.value_or(1);
  Finish at_last_draw = Finish::length;

  std::uint64_t arrival = 0;   // Its place in the order of all requests.
  std::int64_t known = 0;      // The tokens that are not pending.
  std::int64_t computed = 0;   // The tokens that steps have been sent for, since it got its pages.
  std::int64_t scheduled = 0;  // The draws that steps have been sent for.
  std::int64_t delivered = 0;  // Those that have come back.
  PageTable table{};
  bool has_started = false;
  int failures = 0;  // The steps with it that have failed since its latest draw.
  std::optional<std::int64_t> lost_at{};  // Where one of its own last met a death with no cause.

  // The position whose logits the next draw needs.
  std::int64_t next_draw() const { return std::ssize(request.prompt) - 1 + scheduled; }
};

using SequencePointer = std::shared_ptr<Sequence>;

// One pass through the model.
struct Step {
  // The tokens of one sequence from `begin` up to, but not, `end`.
  struct Chunk {
    SequencePointer sequence;
    std::int64_t begin;
    std::int64_t end;
  };

  struct Draw {
    SequencePointer sequence;
    std::int64_t position;  // Of the token before it, in the sequence.
    std::int64_t row;       // Of that token, among those of the step.
  };

  bool decodes = false;  // Each chunk is one token.
  std::vector<Chunk> chunks{};
  std::vector<Draw> draws{};
  std::int64_t tokens = 0;
  std::vector<FullPage> checked{};  // At its end it takes the checksums of these.
};

// What one step may hold.
struct StepLimits {
  std::int64_t batch;    // The sequences of a step that decodes, and the draws of any.
  std::int64_t chunk;    // The tokens of one that does not.
  std::int64_t prompts;  // Its sequences.

  // The pages whose checksums it takes. They are left to gather, since a launch costs more than a
  // page does.
  std::int64_t least_checked = 1;
  std::int64_t most_checked = 1024;
};

}  // namespace outlive::detail::llm
