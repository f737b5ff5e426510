// The scheduler and the pages, against a stand-in for the device whose cache holds a digest of all
// that came before each token. A draw is right only if each page of its sequence was.

#include "llm/scheduling/scheduler.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <numeric>
#include <random>

namespace outlive::detail::llm {
namespace {

constexpr std::int64_t small_page = 4;
constexpr std::uint64_t few_tokens = 3;  // So that prefixes often agree.

std::uint64_t digest_with(std::uint64_t digest, std::uint64_t number) {
  return (digest ^ (number + 1)) * 0x9e3779b97f4a7c15 >> 7;
}

Token token_for(std::uint64_t digest, const Request& request) {
  return static_cast<Token>(digest_with(digest, *request.sampling.seed) % 11 % few_tokens);
}

std::vector<Token> answer_alone(const Request& request) {
  std::uint64_t digest = 0;
  for (const Token token : request.prompt) digest = digest_with(digest, token);
  std::vector<Token> answer;
  do {
    digest = digest_with(digest, answer.emplace_back(token_for(digest, request)));
  } while (std::ssize(answer) < request.max_tokens &&
           std::ranges::count(request.stop_tokens, answer.back()) == 0);
  return answer;
}

class Simulation {
 public:
  Simulation(const StepLimits& limits, std::int64_t pages, bool share_prefixes = true)
      : scheduler(limits, PagePool(pages, small_page), share_prefixes),
        limits_(limits),
        cache_((pages + 1) * small_page) {}

  SequencePointer add(const Request& request, std::span<const Token> given = {}) {
    const auto sequence = std::make_shared<Sequence>(Sequence{request});
    sequence->tokens.insert(sequence->tokens.end(), given.begin(), given.end());
    scheduler.add(sequence);
    return sequence;
  }

  // Sends steps as the engine does, and ends the oldest. `fails` says which error it has, if any.
  void turn(const std::function<std::optional<Error>(const Step&)>& fails = {}) {
    scheduler.drop_ended();
    while (sent_.size() < 2) {
      std::optional<Step> step = scheduler.next_step(!sent_.empty());
      if (!step) break;
      Sent& sent = sent_.emplace_back(Sent{*step, cache_});
      sent.samples = run(*step);
      for (const FullPage& page : step->checked) sent.checksums.push_back(checksum(page.number));
      computed_tokens += step->tokens;
    }
    ASSERT_TRUE(!sent_.empty() || scheduler.unfinished() == 0);
    if (sent_.empty()) return;
    const auto& [oldest, cache_before, samples, checksums] = sent_.front();
    if (const std::optional<Error> error = fails ? fails(oldest) : std::nullopt) {
      std::vector<Scheduler::Failure> failures{{&oldest, *error}};
      if (sent_.size() > 1) failures.push_back({&sent_[1].step, {ErrorKind::stale_buffer, ""}});
      scheduler.recover(failures);
      if (scheduler.statistics().recoveries % 2 == 0) cache_ = cache_before;  // Neither step ran.
      if (damage) damage(cache_);
      keep_intact_pages();
      std::ranges::fill(drawn_, 0);
      sent_.clear();
    } else {
      scheduler.complete(oldest, samples, checksums);
      sent_.pop_front();
    }
  }

  void finish(const std::function<std::optional<Error>(const Step&)>& fails = {}) {
    for (int turns = 0; scheduler.unfinished() > 0 || !sent_.empty(); ++turns) {
      ASSERT_LT(turns, 100'000);
      turn(fails);
    }
  }

  Scheduler scheduler;
  std::function<void(std::span<std::uint64_t>)> damage;  // What each failure does to the cache.
  std::int64_t computed_tokens = 0;

 private:
  struct Sent {
    Step step;
    std::vector<std::uint64_t> cache_before;
    std::vector<Sample> samples{};
    std::vector<Checksum> checksums{};
  };

  Checksum checksum(PageNumber page) const {
    const auto first = cache_.begin() + page * small_page;
    return std::accumulate(first, first + small_page, Checksum{0}, digest_with);
  }

  void keep_intact_pages() {
    std::vector<Checksum> found;
    for (const PageNumber page : scheduler.checked_pages()) found.push_back(checksum(page));
    scheduler.keep_intact(found);
    const std::vector<PageNumber> kept = scheduler.checked_pages();
    for (std::int64_t i = 0; i < std::ssize(cache_); ++i) {
      if (!std::ranges::binary_search(kept, i / small_page)) cache_[i] = 0;
    }
  }

  std::uint64_t& slot(const Sequence& sequence, std::int64_t position) {
    return cache_.at(sequence.table.pages.at(position / small_page) * small_page +
                     position % small_page);
  }

  std::vector<Sample> run(const Step& step) {
    EXPECT_LE(std::ssize(step.draws), limits_.batch);
    EXPECT_LE(step.tokens, step.decodes ? limits_.batch : limits_.chunk);
    EXPECT_LE(std::ssize(step.chunks), step.decodes ? limits_.batch : limits_.prompts);
    std::vector<std::uint64_t> rows;
    for (const auto& [sequence, begin, end] : step.chunks) {
      for (std::int64_t position = begin; position < end; ++position) {
        const Token given = sequence->tokens.at(position);
        const Token token = given < 0 ? drawn_.at(-1 - given) : given;
        const std::uint64_t before = position == 0 ? 0 : slot(*sequence, position - 1);
        rows.push_back(slot(*sequence, position) = digest_with(before, token));
      }
      require_whole(*sequence, std::min(end, sequence->known));
    }
    std::vector<Sample> samples;
    for (const Step::Draw& draw : step.draws) {
      const Token token = token_for(rows.at(draw.row), draw.sequence->request);
      drawn_.at(samples.size()) = token;
      samples.push_back({token});
    }
    return samples;
  }

  void require_whole(const Sequence& sequence, std::int64_t end) {
    std::uint64_t digest = 0;
    for (std::int64_t position = 0; position < end; ++position)
      ASSERT_EQ(slot(sequence, position), digest = digest_with(digest, sequence.tokens[position]));
  }

  StepLimits limits_;
  std::vector<std::uint64_t> cache_;
  std::vector<Token> drawn_ = std::vector<Token>(limits_.batch);
  std::deque<Sent> sent_;
};

std::vector<Token> tokens_of(const Sequence& sequence) {
  std::vector<Token> tokens;
  for (const Sample& sample : sequence.channel->next().get().samples)
    tokens.push_back(sample.token);
  return tokens;
}

Request request_with(std::vector<Token> prompt, std::int64_t max_tokens, std::uint64_t seed = 0) {
  return {.prompt = std::move(prompt), .max_tokens = max_tokens, .sampling = {.seed = seed}};
}

Request random_request(std::mt19937& random) {
  std::vector<Token> prompt(1 + random() % 20);
  for (Token& token : std::span(prompt).subspan(random() % prompt.size()))
    token = static_cast<Token>(random() % few_tokens);
  Request request =
      request_with(prompt, 1 + static_cast<std::int64_t>(random() % 28), random() % 3);
  if (random() % 4 == 0) request.stop_tokens = {2};
  return request;
}

// Adds requests, of which some are replays, and cancels a few. Returns the others.
std::vector<SequencePointer> storm(Simulation& simulation, std::mt19937& random) {
  const auto faults = [&](const Step& /*step*/) -> std::optional<Error> {
    if (random() % 40 != 0) return std::nullopt;
    return Error(ErrorKind::device_lost, "killed", /*may_have_run=*/true);
  };
  simulation.damage = [&](std::span<std::uint64_t> cache) {
    for (auto stores = random() % 4; stores > 0; --stores)
      cache[random() % cache.size()] = random();
  };
  std::vector<SequencePointer> all;
  for (int turn = 0; turn < 200; ++turn) {
    if (random() % 3 == 0) {
      const Request request = random_request(random);
      const std::vector<Token> answer = answer_alone(request);
      const bool replays = random() % 4 == 0 && request.stop_tokens.empty();
      all.push_back(
          simulation.add(request, std::span(answer).first(replays ? answer.size() - 1 : 0)));
    }
    if (random() % 20 == 0 && !all.empty()) {
      all.back()->channel->finish(Finish::cancelled);
      all.pop_back();
    }
    simulation.turn(faults);
  }
  simulation.finish(faults);
  return all;
}

TEST(LlmScheduler, EachAnswerIsTheOneThatItsRequestGetsAlone) {
  outlive::llm::EngineStatistics sum;
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto up_to = [&](unsigned most) {
      return 1 + static_cast<std::int64_t>(random() % most);
    };
    const StepLimits limits{.batch = up_to(8),
                            .chunk = up_to(24),
                            .prompts = up_to(4),
                            .least_checked = up_to(3),
                            .most_checked = 2 + up_to(4)};
    const bool shares = seed % 4 != 0;
    Simulation simulation(limits, 11 + up_to(12), shares);
    for (const SequencePointer& sequence : storm(simulation, random))
      ASSERT_EQ(tokens_of(*sequence), answer_alone(sequence->request));
    const auto statistics = simulation.scheduler.statistics();
    ASSERT_EQ(statistics.pages_in_use, 0);
    ASSERT_TRUE(shares || statistics.shared_tokens == 0);
    sum.evictions += statistics.evictions;
    sum.recoveries += statistics.recoveries;
    sum.shared_tokens += statistics.shared_tokens;
  }
  EXPECT_GT(std::min({sum.evictions, sum.recoveries, sum.shared_tokens}), 50);
}

TEST(LlmScheduler, LikePromptsInOneStepComputeTheirPagesOnce) {
  Simulation simulation({.batch = 4, .chunk = 64, .prompts = 4}, 16);
  for (std::uint64_t seed = 0; seed < 4; ++seed)
    simulation.add(request_with(std::vector<Token>(16, 1), 1, seed));
  simulation.finish();
  EXPECT_EQ(simulation.scheduler.statistics().steps, 1);
  EXPECT_EQ(simulation.scheduler.statistics().shared_tokens, 3 * 12);  // Each needs its last page.
}

TEST(LlmScheduler, ALongPromptHoldsUpAStreamForOneChunkAtATime) {
  Simulation simulation({.batch = 2, .chunk = 8, .prompts = 2}, 64);
  const SequencePointer stream = simulation.add(request_with({1}, 50));
  simulation.turn();
  const SequencePointer long_prompt = simulation.add(request_with(std::vector<Token>(160, 2), 1));
  while (long_prompt->delivered == 0) simulation.turn();
  EXPECT_GE(stream->delivered, 160 / 8);
}

TEST(LlmScheduler, AFailureCostsOnlyTheTokensSinceTheLastCheckedPage) {
  for (const bool shares : {true, false}) {
    Simulation simulation({.batch = 2, .chunk = 64, .prompts = 2}, 64, shares);
    const SequencePointer sequence = simulation.add(request_with(std::vector<Token>(200, 1), 9));
    bool has_failed = false;
    simulation.finish([&](const Step& step) -> std::optional<Error> {
      if (step.chunks.front().end != 207 || std::exchange(has_failed, true)) return std::nullopt;
      return Error(ErrorKind::device_lost, "killed", /*may_have_run=*/true);
    });
    EXPECT_EQ(tokens_of(*sequence), answer_alone(sequence->request));
    EXPECT_EQ(simulation.computed_tokens, 208 + small_page);
  }
}

class LlmBlame : public testing::TestWithParam<std::pair<ErrorKind, std::uint64_t>> {};
INSTANTIATE_TEST_SUITE_P(, LlmBlame,
                         testing::Values(std::pair(ErrorKind::fault, 3),
                                         std::pair(ErrorKind::device_lost, 8)),
                         [](const auto& each) { return std::string(to_string(each.param.first)); });

TEST_P(LlmBlame, ARequestThatKeepsFailingFailsAloneAfterItsGoodTokens) {
  Simulation simulation({.batch = 8, .chunk = 32, .prompts = 8}, 64);
  std::array<SequencePointer, 8> all;
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = simulation.add(request_with({1, 2}, 9, i));
  const SequencePointer culprit = all[3];
  simulation.finish([&](const Step& step) -> std::optional<Error> {
    const bool faults = std::ranges::any_of(step.chunks, [&](const Step::Chunk& chunk) {
      return chunk.sequence == culprit && chunk.end > 5;
    });
    if (!faults) return std::nullopt;
    return Error(GetParam().first, "the culprit", /*may_have_run=*/true);
  });
  for (const SequencePointer& sequence : all) {
    std::vector<Token> expected = answer_alone(sequence->request);
    if (sequence == culprit) expected.resize(4);
    EXPECT_EQ(tokens_of(*sequence), expected);
  }
  EXPECT_EQ(culprit->channel->next().result().error().kind(), GetParam().first);
  EXPECT_EQ(simulation.scheduler.statistics().failed, 1);
  EXPECT_EQ(simulation.scheduler.statistics().recoveries, GetParam().second);
}

TEST(LlmScheduler, DeathsAtDifferentPlacesOfALongPromptAreNotLaidToIt) {
  Simulation simulation({.batch = 2, .chunk = 4, .prompts = 1}, 64);
  const SequencePointer sequence = simulation.add(request_with(std::vector<Token>(100, 1), 3));
  std::int64_t deaths = 0;
  simulation.finish([&](const Step& step) -> std::optional<Error> {
    if (deaths == 20 || step.chunks.front().begin != 4 * deaths) return std::nullopt;
    ++deaths;
    return Error(ErrorKind::device_lost, "killed", /*may_have_run=*/true);
  });
  EXPECT_EQ(deaths, 20);
  EXPECT_EQ(tokens_of(*sequence), answer_alone(sequence->request));
}

TEST(LlmChannel, ACancelledReadLosesNothing) {
  Channel channel;
  EXPECT_TRUE(channel.next().cancel());
  channel.add({7});
  channel.wake();
  channel.add({8});
  channel.finish(Finish::length);
  const Piece piece = channel.next().get();
  ASSERT_EQ(piece.samples.size(), 2);
  EXPECT_EQ(piece.samples[0].token, 7);
  EXPECT_EQ(piece.finish, Finish::length);
}

}  // namespace
}  // namespace outlive::detail::llm
