#pragma once

#include <array>
#include <deque>
#include <functional>
#include <optional>

#include "device/flight.hpp"

namespace outlive::detail {

// What the serving worker has been given so far.
struct Readiness {
  std::uint64_t version = 0;  // Of the inventory.
  std::array<std::optional<LibraryState>, library_count> libraries{};
};

// The jobs that have not been sent, in order of submission. One that has to wait (for a library, a
// slab, another device) holds up only the jobs that share its buffers. Under the scheduler's lock.
class Backlog {
 public:
  explicit Backlog(Validity& validity) : validity_(validity) {}

  std::size_t size() const { return jobs_.size(); }

  // The first job that has not failed, or null.
  const Work* first() const;

  // Fails those that `refuses` gives an error for.
  void fail_each(const std::function<std::optional<Error>(const Work&)>& refuses,
                 Outcomes& outcomes);

  void push(WorkPointer work) { jobs_.push_back(std::move(work)); }

  // Ahead of all others.
  void put_back(std::vector<WorkPointer> jobs);

  std::deque<WorkPointer> take_all();

  // Something that held jobs wait for may have happened.
  void rescan();

  // Sends what can be sent, and ends the failed jobs whose turn it is. Without a worker,
  // `flight` is null.
  void drain(Flight* flight, const Readiness& worker, Outcomes& outcomes);

 private:
  bool blocks_queue(const Work& work, const Flight& flight) const;
  void hold(const Work& work);
  bool can_go(Work& work, const Readiness* worker, Outcomes& outcomes);
  bool has_inputs(Work& work, const Readiness& worker, Outcomes& outcomes);

  Validity& validity_;
  std::deque<WorkPointer> jobs_;
  std::size_t held_ = 0;  // So many jobs at the front have been passed over in this scan.
  std::uint64_t scan_ = 1;
};

}  // namespace outlive::detail
