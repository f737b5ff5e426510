#include "llm/scheduling/scheduler.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/format.hpp"

namespace outlive::detail::llm {
namespace {

// One failure may be anybody's, and trying all together again is the quickest way on.
constexpr int failures_of_a_suspect = 2;

// A worker may be killed for any reason, so that has to recur more often before it is laid to the
// request that it served.
constexpr int most_failures = 3;
constexpr int most_unexplained_failures = 8;

// Whether the step was only there when the worker or the cache was lost.
bool is_unexplained(const Error& error) {
  return error.kind() == ErrorKind::device_lost || error.kind() == ErrorKind::stale_buffer ||
         error.kind() == ErrorKind::device_failed;
}

// The tokens that no step has been sent for, or none if the last draw is on its way.
std::int64_t tokens_left(const Sequence& sequence) {
  return sequence.scheduled == sequence.draws ? 0 : std::ssize(sequence.tokens) - sequence.computed;
}

}  // namespace

Scheduler::Scheduler(const StepLimits& limits, PagePool pages, bool share_prefixes)
    : limits_(limits), pages_(std::move(pages)), share_prefixes_(share_prefixes) {}

void Scheduler::add(SequencePointer sequence) {
  sequence->arrival = counts_.accepted++;
  sequence->known = std::ssize(sequence->tokens);
  if (!share_prefixes_) sequence->table = pages_.private_table();
  counts_.prompt_tokens += sequence->request.prompt.size();
  waiting_.emplace(sequence->arrival, std::move(sequence));
}

void Scheduler::drop_ended() {
  std::erase_if(running_, [&](const auto& entry) {
    if (!entry.second->channel->ended()) return false;
    pages_.release(entry.second->table);
    return true;
  });
  while (!waiting_.empty() && waiting_.begin()->second->channel->ended())
    waiting_.erase(waiting_.begin());
}

void Scheduler::sweep_queue() {
  std::erase_if(waiting_, [](const auto& entry) { return entry.second->channel->ended(); });
}

std::optional<Step> Scheduler::next_step(bool one_ahead) {
  Step step;
  if (const SequencePointer suspect = first_suspect()) {
    if (!one_ahead) step = step_alone(suspect);
  } else {
    if (prompts_are_due_) step = prompt_step();
    if (step.chunks.empty()) step = decoding_step();
    if (step.chunks.empty()) step = prompt_step();
  }
  if (step.chunks.empty()) return std::nullopt;
  step.checked = pages_.take_unchecked(limits_.least_checked, limits_.most_checked);
  prompts_are_due_ = step.decodes;
  ++counts_.steps;
  return step;
}

// Those that have been in a step are the oldest, and there is at most a batch of them.
SequencePointer Scheduler::first_suspect() const {
  for (const Line* line : {&running_, &waiting_}) {
    auto next = line->begin();
    for (std::int64_t seen = 0; seen < limits_.batch && next != line->end(); ++seen, ++next) {
      if (next->second->failures >= failures_of_a_suspect) return next->second;
    }
  }
  return nullptr;
}

Step Scheduler::step_alone(const SequencePointer& sequence) {
  while (!running_.contains(sequence->arrival) && !admit(sequence)) evict_latest();
  Step step;
  add_chunk(step, sequence);
  return step;
}

Step Scheduler::prompt_step() {
  Step step;
  for (const auto& [arrival, sequence] : running_) {
    if (tokens_left(*sequence) > 1 && has_room(step)) add_chunk(step, sequence);
  }
  while (!waiting_.empty() && has_room(step)) {
    const SequencePointer sequence = waiting_.begin()->second;
    if (sequence->channel->ended() || tokens_left(*sequence) == 0 || !admit(sequence)) break;
    add_chunk(step, sequence);
  }
  return step;
}

Step Scheduler::decoding_step() {
  Step step{.decodes = true};
  for (auto next = running_.begin(); next != running_.end();) {
    const auto [arrival, sequence] = *next;
    if (tokens_left(*sequence) == 1) {
      if (!pages_.grow(sequence->table, sequence->computed + 1)) {
        evict_latest();
        next = running_.lower_bound(arrival);
        continue;
      }
      add_chunk(step, sequence);
    }
    ++next;
  }
  return step;
}

bool Scheduler::has_room(const Step& step) const {
  return std::ssize(step.chunks) < limits_.prompts && step.tokens < limits_.chunk &&
         std::ssize(step.draws) < limits_.batch;
}

void Scheduler::add_chunk(Step& step, const SequencePointer& sequence) {
  Sequence& own = *sequence;
  const std::int64_t begin = own.computed;
  const std::int64_t end =
      std::min({std::ssize(own.tokens), begin + (step.decodes ? 1 : limits_.chunk - step.tokens),
                own.next_draw() + limits_.batch - std::ssize(step.draws)});
  for (; own.next_draw() < end; ++own.scheduled) {
    if (own.next_draw() + 1 == std::ssize(own.tokens))
      own.tokens.push_back(pending_token(std::ssize(step.draws)));
    step.draws.push_back({sequence, own.next_draw(), step.tokens + own.next_draw() - begin});
  }
  step.chunks.push_back({sequence, begin, end});
  step.tokens += end - begin;
  own.computed = end;
  publish(own);
}

// It leaves a page for each running request, or one of those would soon evict the newcomer.
bool Scheduler::admit(const SequencePointer& sequence) {
  Sequence& own = *sequence;
  if (std::ssize(running_) == limits_.batch) return false;
  const std::int64_t shared =
      pages_.share(own.table, std::span(own.tokens).first(std::min(own.known, own.next_draw())));
  const std::int64_t more = pages_.pages_for(std::ssize(own.tokens)) - std::ssize(own.table.pages);
  if (more + std::ssize(running_) > pages_.available() ||
      !pages_.grow(own.table, std::ssize(own.tokens))) {
    pages_.release(own.table);
    return false;
  }
  own.computed = shared;
  if (!std::exchange(own.has_started, true)) counts_.shared_tokens += shared;
  running_.insert(waiting_.extract(own.arrival));
  return true;
}

void Scheduler::publish(Sequence& sequence) {
  pages_.publish(sequence.table,
                 std::span(sequence.tokens).first(std::min(sequence.known, sequence.computed)));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the argument may lie in `running_`.
void Scheduler::send_back(SequencePointer sequence) {
  pages_.release(sequence->table);
  sequence->computed = 0;
  waiting_.insert(running_.extract(sequence->arrival));
}

// A step that is under way may still use the pages, but it ends before any that reuses them.
void Scheduler::evict_latest() {
  send_back(running_.rbegin()->second);
  ++counts_.evictions;
}

void Scheduler::complete(const Step& step, std::vector<Sample> samples,
                         std::span<const Checksum> checksums) {
  pages_.note_checksums(step.checked, checksums);
  for (std::size_t i = 0; i < step.draws.size(); ++i) deliver(step.draws[i], std::move(samples[i]));
}

void Scheduler::deliver(const Step::Draw& draw, Sample sample) {
  Sequence& own = *draw.sequence;
  if (own.channel->ended()) return;
  if (std::isnan(sample.logprob)) {
    return fail(own, {ErrorKind::numerical,
                      text("the logits after {} tokens are not finite. The weights may be damaged, "
                           "or the model may need a wider dtype",
                           draw.position + 1)});
  }
  const bool stops = std::ranges::binary_search(own.request.stop_tokens, sample.token);
  if (draw.position + 1 == own.known) own.tokens[own.known++] = sample.token;
  own.channel->add(std::move(sample));
  news_.push_back(own.channel);
  own.failures = 0;
  own.lost_at.reset();
  ++counts_.generated_tokens;
  publish(own);
  if (++own.delivered == own.draws || stops) {
    own.channel->finish(stops ? Finish::stop : own.at_last_draw);
    remove(own);
  }
}

void Scheduler::recover(std::span<const Failure> failures) {
  ++counts_.recoveries;
  const auto explained = std::ranges::find_if_not(failures, is_unexplained, &Failure::error);
  if (explained != failures.end()) failures = {explained, 1};
  std::set<SequencePointer> suspects;
  for (const auto& [step, error] : failures) {
    if (is_unexplained(error) && !error.may_have_run()) continue;
    for (const Step::Chunk& chunk : step->chunks) suspects.insert(chunk.sequence);
  }
  for (const SequencePointer& sequence : suspects) ++sequence->failures;
  if (suspects.size() == 1) judge(**suspects.begin(), failures.front());

  while (!running_.empty()) send_back(running_.begin()->second);
  for (const auto& [arrival, sequence] : waiting_) {
    sequence->tokens.resize(sequence->known);
    sequence->scheduled = sequence->delivered;
  }
  prompts_are_due_ = true;
}

// A request that kills its worker does so at one place. If the deaths come at different places of a
// long prompt, they are not its doing.
void Scheduler::judge(Sequence& sequence, const Failure& failure) {
  if (!is_unexplained(failure.error)) {
    if (sequence.failures >= most_failures) fail(sequence, failure.error);
    return;
  }
  const std::int64_t place = failure.step->chunks.front().end;
  if (std::exchange(sequence.lost_at, place).value_or(place) != place) sequence.failures = 1;
  if (sequence.failures >= most_unexplained_failures) fail(sequence, failure.error);
}

void Scheduler::fail_all(const Error& error) {
  for (const Line* line : {&running_, &waiting_}) {
    while (!line->empty()) {
      const SequencePointer sequence = line->begin()->second;
      fail(*sequence, error);
    }
  }
}

void Scheduler::fail(Sequence& sequence, const Error& error) {
  if (!sequence.channel->ended()) ++counts_.failed;
  sequence.channel->fail(error);
  news_.push_back(sequence.channel);
  remove(sequence);
}

void Scheduler::remove(Sequence& sequence) {
  pages_.release(sequence.table);
  running_.erase(sequence.arrival);
  waiting_.erase(sequence.arrival);
}

outlive::llm::EngineStatistics Scheduler::statistics() const {
  outlive::llm::EngineStatistics all = counts_;
  all.running = std::ssize(running_);
  all.waiting = std::ssize(waiting_);
  all.pages = pages_.size();
  all.pages_in_use = pages_.size() - pages_.available();
  return all;
}

}  // namespace outlive::detail::llm
