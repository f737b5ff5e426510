#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <unordered_set>

#include "command/control.hpp"
#include "os/forks.hpp"
#include "os/waiting.hpp"

namespace outlive::detail {

// Everything that a worker must have before it can serve: slabs, kernels, libraries and set-ups, as
// a list of requests in order of version. Each worker reads the list at its own pace and a new one
// starts at the top, so rebuilding after a fault is no special case. Any thread may call.
class Inventory {
 public:
  struct Entry {
    Request request;
    std::function<File(const Bases&)> attachment{};  // Made for each worker in turn.
  };

  explicit Inventory(const Doorbell& supervisor) : supervisor_(supervisor) {}

  // These return the version of the change.
  std::uint64_t add(Entry entry);
  std::uint64_t remove(std::uint64_t version);

  // Adds what starts `libraries`, unless that has been done.
  void require(LibrarySet libraries);
  LibrarySet required() const { return required_; }

  // Adds rehearsals of the program's commands, for shapes that have not been seen.
  void rehearse(const Program& program);

  // Adds a program of one remote call, which each worker is to run before it serves. Its operands
  // are kept until the close.
  void set_up(Program call);
  std::uint64_t latest_set_up() const { return latest_set_up_; }

  // Notes that the serving worker could not map a slab, so that no more buffers are put into it.
  void note_refusal(std::uint64_t slab);
  bool was_refused(std::uint64_t slab) const;
  bool has_seen_refusal() const { return has_seen_refusal_; }

  std::uint64_t latest() const { return latest_; }
  std::optional<Entry> next_after(std::uint64_t version) const;

  // Every worker has been sent everything up to `version`, and so needs none of its removals.
  void all_sent(std::uint64_t version);

  // There will be no more workers, so the memory can go.
  void close();

 private:
  OwnerProcess owner_process_;
  const Doorbell& supervisor_;
  mutable std::mutex mutex_;
  std::map<std::uint64_t, Entry> entries_;
  std::vector<std::uint64_t> removals_;
  std::unordered_set<std::uint64_t> rehearsed_;
  std::unordered_set<std::uint64_t> refused_;
  std::atomic<bool> has_seen_refusal_{false};
  std::atomic<std::uint64_t> latest_{0};
  std::atomic<std::uint64_t> latest_set_up_{0};
  std::atomic<LibrarySet> required_{0};
  bool closed_ = false;
};

}  // namespace outlive::detail
