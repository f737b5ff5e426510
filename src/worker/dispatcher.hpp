#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <vector>

#include "worker/issuer.hpp"

namespace outlive::detail {

// Takes jobs from the ring and has them issued. The caller has made every decision, so this
// loop adds next to nothing to the backend's own calls.
class Dispatcher {
 public:
  Dispatcher(Engine& engine, const Channel& channel, Libraries& libraries, Slabs& slabs);

  // Returns after `stop`. Throws when the context is beyond use.
  void run();

  // From any thread.
  void stop();

  // Has the dispatcher's thread run `task`, waits for that, and throws what it throws. From one
  // other thread at a time.
  void between_jobs(const std::function<void()>& task);

 private:
  bool has_job_at(std::uint64_t position);
  bool has_task() const { return task_.load(std::memory_order_relaxed) != nullptr; }
  bool has_work() { return has_job_at(position_); }
  Issue job_at(std::uint64_t position) const;
  Sequel sequel_of(const JobHeader& job, std::span<const std::byte> commands);
  std::uint64_t gather_convoy();
  void issue_work();
  void issue_next(const Convoy* to_capture = nullptr);
  void answer_probe();
  void await_work();

  Engine& engine_;
  const Channel& channel_;
  std::vector<std::unique_ptr<Stream>> streams_;
  Completion completion_;
  Convoy convoy_;  // It stays as it is while the issuer holds jobs.
  Issuer issuer_;
  bool forms_convoys_;
  bool was_remote_ = false;         // Of the last job.
  std::uint64_t singly_until_ = 0;  // The jobs before this position are in no convoy.
  std::uint64_t position_ = 0;
  std::uint64_t head_ = 0;  // As last seen.
  std::uint64_t answered_ = 0;
  std::atomic<std::packaged_task<void()>*> task_{nullptr};
  std::atomic<bool> stopping_{false};
};

}  // namespace outlive::detail
