#pragma once

// From logits to tokens, as operations on a tape. Each row is one draw, and depends on no other.
// Probabilities are cut to whole multiples of 2^-32 of the greatest, so that their sums are exact
// in any order.

#include <array>

#include <outlive/llm.hpp>
#include <outlive/ops.hpp>

namespace outlive::detail::llm {

// The columns of the table of settings, which has a row of f64 for each draw.
enum class Setting : std::uint8_t {
  inverse_temperature,
  fraction,  // The random number, in [0, 1).
  top_k,
  top_p,
  presence_penalty,
  frequency_penalty,
  repetition_penalty,
  prompt_length,
  length,  // Of the prompt and the answer so far.
};

using Settings = std::array<double, static_cast<std::size_t>(Setting::length) + 1>;

inline constexpr std::int64_t most_alternatives = 20;

// For the token after `position`. The request has its seed.
Settings settings_for(const outlive::llm::Request& request, std::int64_t position,
                      std::int64_t vocabulary);

// Where these are false, `penalized` and `truncated` would not change the draw.
bool has_penalties(const outlive::llm::Sampling& sampling);
bool truncates(const outlive::llm::Sampling& sampling, std::int64_t vocabulary);

// Scores are f32 [rows, vocabulary]. `history` has each row's tokens so far, and then any tokens.
Value penalized(const Value& scores, const Value& history, const Value& settings);

// With -inf for the tokens that `top_k` and `top_p` leave out.
Value truncated(const Value& scores, const Value& settings);

struct Chosen {
  Value tokens;    // Of i32.
  Value logprobs;  // From the logits. They are NaN if the greatest of those is not finite.
};

Chosen drawn(const Value& logits, const Value& scores, const Value& settings);

// The `count` likeliest tokens of each row.
Chosen likeliest(const Value& logits, std::int64_t count);

}  // namespace outlive::detail::llm
