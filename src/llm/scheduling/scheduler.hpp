#pragma once

#include <map>

#include "llm/scheduling/step.hpp"

namespace outlive::detail::llm {

// Decides what each step holds, and keeps the books of all requests. It knows no device, and one
// thread at a time may call.
//
// Steps that read prompts take turns with steps that decode. Requests start in the order of their
// arrival, and when the pages run out the latest gives up its own, so the oldest always advances.
class Scheduler {
 public:
  // A step that ended badly.
  struct Failure {
    const Step* step;
    Error error;
  };

  Scheduler(const StepLimits& limits, PagePool pages, bool share_prefixes);

  void add(SequencePointer sequence);
  std::int64_t unfinished() const { return std::ssize(running_) + std::ssize(waiting_); }

  // Both let go of requests that their readers have cancelled. The first is quick however long the
  // queue is, since it looks only at its head. The second touches nothing that a step refers to.
  void drop_ended();
  void sweep_queue();

  // At most one earlier step may be unfinished, and `one_ahead` says whether there is one.
  std::optional<Step> next_step(bool one_ahead);

  // Takes a sample for each draw, and a checksum for each checked page. Steps end in the order in
  // which they were made.
  void complete(const Step& step, std::vector<Sample> samples, std::span<const Checksum> checksums);

  // Takes all the unfinished steps, after which every request waits. A request that keeps failing
  // gets steps of its own, and is given up if those fail too.
  void recover(std::span<const Failure> failures);

  // After `recover` and before the next step, it must be told which pages are intact.
  std::vector<PageNumber> checked_pages() const { return pages_.checked(); }
  void keep_intact(std::span<const Checksum> found) { pages_.keep_intact(found); }

  void fail_all(const Error& error);

  // The channels that have had news since the last call.
  std::vector<std::shared_ptr<Channel>> take_news() { return std::exchange(news_, {}); }

  outlive::llm::EngineStatistics statistics() const;

 private:
  using Line = std::map<std::uint64_t, SequencePointer>;  // By arrival.

  SequencePointer first_suspect() const;
  Step step_alone(const SequencePointer& sequence);
  Step prompt_step();
  Step decoding_step();
  bool has_room(const Step& step) const;
  void add_chunk(Step& step, const SequencePointer& sequence);
  bool admit(const SequencePointer& sequence);
  void publish(Sequence& sequence);
  void send_back(SequencePointer sequence);
  void evict_latest();
  void deliver(const Step::Draw& draw, Sample sample);
  void judge(Sequence& sequence, const Failure& failure);
  void fail(Sequence& sequence, const Error& error);
  void remove(Sequence& sequence);

  StepLimits limits_;
  PagePool pages_;
  bool share_prefixes_;
  Line running_;  // These hold pages.
  Line waiting_;
  bool prompts_are_due_ = true;
  std::vector<std::shared_ptr<Channel>> news_;
  outlive::llm::EngineStatistics counts_;
};

}  // namespace outlive::detail::llm
