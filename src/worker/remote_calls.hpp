#pragma once

#include <memory>

#include "backend/engine.hpp"
#include "command/custom.hpp"
#include "os/socket.hpp"
#include "worker/handler.hpp"

namespace outlive::detail {

// Passes remote calls to a Handler, and its answers to the caller. For the dispatcher's thread.
class RemoteCalls {
 public:
  // Starts the handler, and gives the caller the files that it needs through `control`.
  RemoteCalls(Handler& handler, Engine& engine, Backend backend, const Socket& control);

  // Throws to fail the job.
  void run(const WireCall& command, const Call& call);

  // Runs a call that is part of the inventory. Nobody gets its answer, and it throws if it fails.
  void set_up(const WireCall& command);

  // An actor for the library `custom` that leaves all but remote calls to `others`.
  std::unique_ptr<LibraryActor> in_front_of(std::unique_ptr<LibraryActor> others);

 private:
  std::pair<CallOutcome, File> handle(const WireCall& command);

  Handler& handler_;
  Engine& engine_;
  std::pair<Socket, Socket> answers_ = Socket::pair();
  File stack_ = File::in_memory("outlive-stack", 0);
};

}  // namespace outlive::detail
