// The operations that draw tokens, in the interpreter, against what their definitions say.

#include "llm/steps/sampling.hpp"

#include <gmock/gmock.h>

#include <cmath>

namespace outlive::detail::llm {
namespace {

using outlive::llm::Sampling;
using outlive::llm::Token;
using testing::ElementsAre;

constexpr float left_out = -std::numeric_limits<float>::infinity();

// Applies `function` to one row of scores for each of the `settings`.
Tensor computed(const std::vector<float>& scores, const std::vector<Settings>& settings,
                const std::function<Value(const Value&, const Value&)>& function) {
  std::vector<double> table;
  for (const Settings& row : settings) table.insert(table.end(), row.begin(), row.end());
  Tape tape;
  const Value result =
      function(broadcast(constant(tape, Tensor(scores)), {settings.size(), scores.size()}),
               constant(tape, Tensor(table, {settings.size(), Settings().size()})));
  return std::move(tape).finish().interpret({result}, {}).front();
}

Settings settings_of(Sampling sampling, std::size_t vocabulary, std::int64_t position = 0) {
  sampling.seed = 1;
  return settings_for({.prompt = {0, 0}, .sampling = sampling}, position,
                      static_cast<std::int64_t>(vocabulary));
}

std::vector<Token> draws(const std::vector<float>& scores, const std::vector<Settings>& settings) {
  return computed(
             scores, settings,
             [](const Value& rows, const Value& table) { return drawn(rows, rows, table).tokens; })
      .to<Token>();
}

std::vector<float> cut(const std::vector<float>& scores, const Sampling& sampling) {
  return computed(scores, {settings_of(sampling, scores.size())}, truncated).to<float>();
}

TEST(LlmSampling, DrawsFollowTheSoftmaxAcrossBlocks) {
  const std::map<Token, double> chances{{0, 0.1}, {255, 0.2}, {256, 0.3}, {599, 0.4}};
  std::vector<float> scores(600, left_out);
  for (const auto& [token, chance] : chances)
    scores[token] = static_cast<float>(2 * std::log(chance));
  constexpr int count = 2000;
  std::vector<Settings> settings;
  settings.reserve(count);
  for (int position = 0; position < count; ++position)
    settings.push_back(settings_of({.temperature = 2}, scores.size(), position));
  std::map<Token, double> seen;
  for (const Token token : draws(scores, settings)) ++seen[token];
  ASSERT_EQ(seen.size(), chances.size());
  for (const auto& [token, chance] : chances)
    EXPECT_NEAR(seen[token], count * chance, 4 * std::sqrt(count * chance * (1 - chance)));
}

TEST(LlmSampling, TheEndsOfTheRandomNumberGiveTokensThatCanBeDrawn) {
  std::vector<float> scores(700, left_out);
  scores[300] = scores[301] = scores[650] = 5;
  std::vector settings(2, settings_of({}, scores.size()));
  settings[0][static_cast<std::size_t>(Setting::fraction)] = 0;
  settings[1][static_cast<std::size_t>(Setting::fraction)] = 1 - 0x1p-53;
  EXPECT_THAT(draws(scores, settings), ElementsAre(300, 650));
}

TEST(LlmSampling, ATemperatureOfZeroOrNearlySoTakesTheLikeliest) {
  const std::vector<float> scores{1, std::nextafter(3.0F, 0.0F), 3, 3};
  EXPECT_THAT(draws(scores, {settings_of({.temperature = 0}, 4)}), ElementsAre(2));
  EXPECT_THAT(draws({1, 3, 2}, {settings_of({.temperature = 1e-300}, 3)}), ElementsAre(1));
}

TEST(LlmSampling, TopKComesBeforeTopPAndBothKeepTies) {
  const float a = std::log(0.4F);
  const float b = std::log(0.3F);
  const float c = std::log(0.15F);
  const std::vector<float> scores{c, a, c, b};
  EXPECT_THAT(cut(scores, {.top_k = 2}), ElementsAre(left_out, a, left_out, b));
  EXPECT_THAT(cut(scores, {.top_k = 3}), ElementsAre(c, a, c, b));
  EXPECT_THAT(cut(scores, {.top_p = 0}), ElementsAre(left_out, a, left_out, left_out));
  EXPECT_THAT(cut(scores, {.top_p = 0.5}), ElementsAre(left_out, a, left_out, b));
  EXPECT_THAT(cut(scores, {.top_k = 2, .top_p = 0.5}),
              ElementsAre(left_out, a, left_out, left_out));
  EXPECT_THAT(cut(scores, {.temperature = 0.25, .top_p = 0.5}),
              ElementsAre(left_out, a, left_out, left_out));
  EXPECT_THAT(cut(scores, {}), ElementsAre(c, a, c, b));
}

// The prompt is 0 and 1, the answer so far is 1, 2, 2, and the 3 is padding.
TEST(LlmSampling, PenaltiesTellThePromptFromTheAnswer) {
  const Sampling sampling{.presence_penalty = 0.5, .frequency_penalty = 1, .repetition_penalty = 2};
  const Tensor result = computed(
      {8, -8, 8, 8}, {settings_of(sampling, 4, 4)}, [](const Value& rows, const Value& table) {
        return penalized(rows, constant(rows, Tensor(std::vector{0, 1, 1, 2, 2, 3}, {1, 6})),
                         table);
      });
  EXPECT_THAT(result.to<float>(), ElementsAre(4, -17.5, 1.5, 8));
}

TEST(LlmSampling, LogitsThatAreNotFiniteGiveATokenAndNoLogprob) {
  for (const float bad : {std::nanf(""), -left_out}) {
    const std::vector<float> scores{1, bad, 2};
    const std::vector settings{settings_of({.top_p = 0.5}, 3)};
    EXPECT_THAT(draws(cut(scores, {.top_p = 0.5}), settings),
                ElementsAre(testing::AllOf(testing::Ge(0), testing::Lt(3))));
    const Tensor logprob = computed(scores, settings, [](const Value& rows, const Value& table) {
      return drawn(rows, rows, table).logprobs;
    });
    EXPECT_TRUE(std::isnan(logprob.item<float>()));
  }
}

}  // namespace
}  // namespace outlive::detail::llm
