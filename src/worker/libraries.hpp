#pragma once

#include <array>
#include <functional>
#include <memory>
#include <mutex>

#include "actor/supervision.hpp"
#include "backend/engine.hpp"

namespace outlive::detail {

// Supervises a worker's library actors. Any thread may call; each actor serves one at a time.
class Libraries {
 public:
  using Starter = std::function<std::unique_ptr<LibraryActor>(Library)>;
  using Listener = std::function<void(Library, const LibraryState&)>;

  Libraries(Starter starter, Listener listener)
      : starter_(std::move(starter)), listener_(std::move(listener)) {}

  // Does nothing if it has been tried. The listener hears how it went.
  void start(Library library);

  // Throws to fail the job. An actor whose handle broke is replaced; one that keeps breaking is
  // poisoned.
  void issue(Opcode opcode, Reader fields, const Call& call);

  // How many actors have been replaced, each with the kernels and workspaces that it owned.
  std::uint64_t restarts() const { return restarts_; }

 private:
  struct Member {
    std::mutex mutex;
    std::unique_ptr<LibraryActor> actor;
    std::optional<LibraryState> state;
    RestartBudget budget{3, std::chrono::seconds(60)};
  };

  void launch(Library library, Member& member);

  Starter starter_;
  Listener listener_;
  std::array<Member, library_count> members_;
  std::atomic<std::uint64_t> restarts_{0};
};

}  // namespace outlive::detail
