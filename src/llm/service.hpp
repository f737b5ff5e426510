#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "llm/scheduling/scheduler.hpp"
#include "llm/steps/runner.hpp"

namespace outlive::detail::llm {

// The engine's thread, and what it shares with callers. It keeps two steps on the device, so that
// the device works on one while the host reads the results of the other and prepares the next.
class Service {
 public:
  // Tests make chosen requests fault with the first, and run a GPU's kernels on the CPU with the
  // second.
  struct Hooks {
    std::function<void(Job&, const Step&)> amend{};
    std::optional<Compiler> compiler{};
  };

  Service(Device device, const std::filesystem::path& folder, const EngineOptions& options,
          Hooks hooks);
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  ~Service() { close(); }

  const EngineInfo& info() const { return info_; }

  void accept(SequencePointer sequence);
  outlive::llm::EngineStatistics statistics();
  std::optional<Error> failure() const;
  void close();

 private:
  struct SentStep {
    Step step;
    Runner::Results results;
  };

  void serve();
  bool wait_for_work();
  void send_steps();
  Runner::Results send(const Step& step);
  void finish_oldest();
  void recover();
  void wait_out_cool_down();
  void keep_intact_pages();

  // Calls `change` under the lock, and afterwards wakes the readers for whom it made news.
  void with_scheduler(const std::function<void(Scheduler&)>& change);

  const Device device_;
  Model model_;
  const EngineInfo info_;
  const Compiler compiler_;
  const std::function<void(Job&, const Step&)> amend_;

  // Only the engine's thread uses these.
  std::optional<Runner> runner_;
  std::deque<SentStep> sent_;
  std::optional<std::vector<PageNumber>> clear_all_but_;  // Before the next step.

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Scheduler scheduler_;
  std::uint64_t refused_ = 0;
  std::optional<Error> failure_;  // Once it is set, the thread ends.

  std::once_flag joined_;
  std::thread thread_;
};

}  // namespace outlive::detail::llm
