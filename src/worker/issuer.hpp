#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "worker/completion.hpp"
#include "worker/convoy.hpp"
#include "worker/graph/runner.hpp"

namespace outlive::detail {

// A job on its way to its streams.
struct Issue {
  JobHeader header;
  std::span<const Slot> waits;
  std::span<const std::byte> commands;  // Those that are left.
  std::size_t lane = header.lane;
  bool failed = false;

  // Of the commands that are left, those that are known to be no graph.
  std::size_t plain_bytes = 0;

  // One that starts with this job, and is to be captured before it.
  const Convoy* to_capture = nullptr;
};

// Puts jobs on streams. When a command would block, the rest of its job goes to a thread of that
// lane. Until it is back, the jobs on its lanes and those that wait for it are held, and all others
// pass. For the dispatcher's thread alone.
class Issuer {
 public:
  Issuer(Engine& engine, const Channel& channel, Libraries& libraries, Slabs& slabs,
         std::span<const std::unique_ptr<Stream>> streams, Completion& completion);

  // Returns whether all of the job is on its streams, for the caller to tell `completion`. If not,
  // it keeps a copy and sees to that itself.
  bool issue(Issue& job);

  // Only while it holds no jobs. One that is `due` has come often enough to be captured.
  enum class Reception : std::uint8_t { launched, passed, due };
  Reception offer(const Convoy& convoy) { return offer(convoy, /*may_move=*/true); }

  bool holds_jobs() const { return !held_.empty(); }
  bool can_resume() const { return returned_.load(std::memory_order_relaxed); }

  // For each lane that has no job in `unfinished`, puts there the first one that is held on it.
  void add_held(LaneTickets& unfinished) const;

  // Goes on with the jobs that no longer have to be held. Throws when the context is beyond use.
  void resume();

 private:
  using LaneSet = std::uint32_t;
  static_assert(max_lanes <= 32);

  struct Held {
    explicit Held(const Issue& from)
        : job(from),
          waits(from.waits.begin(), from.waits.end()),
          commands(from.commands.begin(), from.commands.end()) {
      job.waits = waits;
      job.commands = commands;
    }

    Issue job;
    std::vector<Slot> waits;
    std::vector<std::byte> commands;
    LaneSet lanes = 0;
    bool away = false;
    std::atomic<bool> back{false};
    std::exception_ptr fatal;
  };

  Reception offer(const Convoy& convoy, bool may_move);
  void begin(Issue& job);
  void fail(Issue& job);
  bool advance(Issue& job, bool may_move);
  std::size_t issue_first(Issue& job, const Step& step, const Call& call);
  void stamp(const Issue& job, std::uint64_t JobStatus::* field);
  LaneSet lanes_of(const Issue& job) const;
  bool is_behind(const Issue& job, LaneSet lanes) const;
  Held& hold(const Issue& job);
  void send_away(Held& held);
  bool is_issued(Held& held);

  Engine& engine_;
  const Channel& channel_;
  Libraries& libraries_;
  Slabs& slabs_;
  std::span<const std::unique_ptr<Stream>> streams_;
  Completion& completion_;
  std::deque<GraphRunner> graphs_;  // For each lane.
  std::list<Held> held_;            // In the order of the ring.
  std::vector<bool> held_slots_;
  LaneSet held_lanes_ = 0;
  std::atomic<bool> returned_{false};
  std::vector<std::unique_ptr<Actor>> helpers_;  // Last, since they use the rest.
};

}  // namespace outlive::detail
