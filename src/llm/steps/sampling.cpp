#include "llm/steps/sampling.hpp"

#include <limits>

#include "math/philox.hpp"

namespace outlive::detail::llm {
namespace {

constexpr double infinite = std::numeric_limits<double>::infinity();

// A draw first finds its block of tokens, so that no running sum is as long as the vocabulary.
constexpr std::int64_t block_length = 256;

// As [rows, 1].
Value column(const Value& settings, Setting which, DType dtype = DType::f32) {
  const auto index = static_cast<std::int64_t>(which);
  return cast(slice(settings, 1, index, index + 1), dtype);
}

// Whole numbers of f64, in proportion to the probabilities. `top` is each row's greatest score.
Value weights_of(const Value& scores, const Value& top, const Value& settings) {
  const Value gap = scores - top;
  const Value weight = exp(gap * column(settings, Setting::inverse_temperature));
  return cast(floor(where(equal(gap, 0), 1, weight) * 0x1p32), DType::f64);
}

// How many of each row's flags are set, as an index of the row: [rows, 1].
Value index_after(const Value& flags) {
  return minimum(maximum(sum(cast(flags, DType::i32), 1, /*keep=*/true), 0), flags.extent(1) - 1);
}

// Element `index` of each row, where `index` is [rows, count].
Value picked(const Value& x, const Value& index) { return gather(x, index, 1, 1); }

// As `log_softmax` would give for these logits of the rows.
Value logprobs_of(const Value& chosen, const Value& logits) {
  const Value top = max(logits, 1, /*keep=*/true);
  return chosen - top - log(sum(exp(logits - top), 1, /*keep=*/true));
}

}  // namespace

Settings settings_for(const outlive::llm::Request& request, std::int64_t position,
                      std::int64_t vocabulary) {
  const outlive::llm::Sampling& how = request.sampling;
  const auto [word] = math::philox(*how.seed, position, 0);
  const std::uint64_t bits = (std::uint64_t{word[1]} << 32 | word[0]) >> 11;
  const bool greedy = how.temperature == 0;
  return {greedy ? infinite : 1 / how.temperature,
          greedy ? 0 : static_cast<double>(bits) * 0x1p-53,
          static_cast<double>(how.top_k == 0 ? vocabulary : std::min(how.top_k, vocabulary)),
          how.top_p,
          how.presence_penalty,
          how.frequency_penalty,
          how.repetition_penalty,
          static_cast<double>(request.prompt.size()),
          static_cast<double>(position + 1)};
}

bool has_penalties(const outlive::llm::Sampling& sampling) {
  return sampling.presence_penalty != 0 || sampling.frequency_penalty != 0 ||
         sampling.repetition_penalty != 1;
}

bool truncates(const outlive::llm::Sampling& sampling, std::int64_t vocabulary) {
  return sampling.temperature != 0 &&
         (sampling.top_p < 1 || (sampling.top_k != 0 && sampling.top_k < vocabulary));
}

// One scatter counts both parts of the history: the prompt's tokens in the high half of an integer,
// and the answer's in the low half.
Value penalized(const Value& scores, const Value& history, const Value& settings) {
  constexpr std::int64_t in_prompt = std::int64_t{1} << 32;
  const Value position = arange(history, history.extents()[1]);
  const Value counted = cast(position < column(settings, Setting::length, DType::i64), DType::i64);
  const Value amounts =
      where(position < column(settings, Setting::prompt_length, DType::i64), in_prompt, counted);
  const Value counts =
      scatter_add(filled(scores, DType::i64, scores.extents()), history, amounts, 1, 1);

  const Value factor = column(settings, Setting::repetition_penalty);
  const Value scaled =
      where(counts > 0, where(scores < 0, scores * factor, scores / factor), scores);
  const Value times = cast(counts & (in_prompt - 1), DType::f32);
  return scaled - times * column(settings, Setting::frequency_penalty) -
         where(times > 0, column(settings, Setting::presence_penalty), 0);
}

Value truncated(const Value& scores, const Value& settings) {
  const Value sorted = sort(scores, 1, /*descending=*/true).values;
  const Value last = column(settings, Setting::top_k, DType::i32) - 1;
  const Value least_of_k = picked(sorted, minimum(maximum(last, 0), scores.extent(1) - 1));
  const Value weights =
      where(sorted < least_of_k, 0, weights_of(sorted, slice(sorted, 1, 0, 1), settings));
  const Value sums = cumulative_sum(weights, 1);
  const Value wanted = slice(sums, 1, scores.extent(1) - 1, scores.extent(1)) *
                       column(settings, Setting::top_p, DType::f64);
  return where(scores < picked(sorted, index_after(sums < wanted)), -infinite, scores);
}

// It takes the first token at which the running sum of the weights passes a fraction of their
// total.
Chosen drawn(const Value& logits, const Value& scores, const Value& settings) {
  const Extent rows = scores.extents()[0];
  const std::int64_t vocabulary = scores.extent(1);
  const std::int64_t blocks = (vocabulary - 1) / block_length + 1;
  const Extents in_blocks{rows, blocks, block_length};
  const Value top = max(scores, 1, /*keep=*/true);
  const Value padded = pad(scores, 1, 0, blocks * block_length - vocabulary, -infinite);

  const Value of_blocks = sum(reshape(weights_of(padded, top, settings), in_blocks), 2);
  const Value sums = cumulative_sum(of_blocks, 1);
  const Value total = slice(sums, 1, blocks - 1, blocks);
  const Value target =
      minimum(floor(total * column(settings, Setting::fraction, DType::f64)), total - 1);
  const Value block = index_after(sums <= target);

  const Value own = reshape(picked(reshape(padded, in_blocks), block), {rows, block_length});
  const Value rest = target - picked(sums - of_blocks, block);
  const Value within = index_after(cumulative_sum(weights_of(own, top, settings), 1) <= rest);
  const Value token = minimum(maximum(block * block_length + within, 0), vocabulary - 1);
  return {token, logprobs_of(picked(logits, token), logits)};
}

Chosen likeliest(const Value& logits, std::int64_t count) {
  const auto [values, indices] = top_k(logits, count, 1);
  return {cast(indices, DType::i32), logprobs_of(values, logits)};
}

}  // namespace outlive::detail::llm
