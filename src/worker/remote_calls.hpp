#pragma once

#include <memory>
#include <mutex>

#include "backend/engine.hpp"
#include "command/custom.hpp"
#include "os/socket.hpp"
#include "worker/handler.hpp"

namespace outlive::detail {

// Passes remote calls to a Handler, and its answers to the caller. Calls run on the dispatcher's
// thread.
class RemoteCalls {
 public:
  // Starts the handler, and gives the caller the files that it needs through `control`.
  RemoteCalls(Handler& handler, Engine& engine, const Channel& channel, const Socket& control);

  // Throws to fail the job.
  void run(const WireCall& command, const Call& call);

  // Runs a call that is part of the inventory. Nobody gets its answer, and it throws if it fails.
  void set_up(const WireCall& command);

  // For another thread that has met a fault. It waits a moment for a call to end, so that the
  // handler can write its stack before the fault is reported.
  void await_call();

  // An actor for the library `custom` that leaves all but remote calls to `others`.
  std::unique_ptr<LibraryActor> in_front_of(std::unique_ptr<LibraryActor> others);

 private:
  Handler::Outcome handle(const WireCall& command, std::span<std::byte> answer_room, File& file);

  Handler& handler_;
  Engine& engine_;
  const Channel& channel_;
  std::timed_mutex in_call_;
  std::pair<Socket, Socket> answers_ = Socket::pair();
  File stack_ = File::in_memory("outlive-stack", 0);
};

}  // namespace outlive::detail
