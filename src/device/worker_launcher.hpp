#pragma once

#include <memory>
#include <string>
#include <vector>

#include "command/channel.hpp"
#include "os/fork_server.hpp"

namespace outlive::detail {

// Starts the processes of a device's workers. It is made at the open, so that what the caller
// changes later does not reach them.
class WorkerLauncher {
 public:
  // With a fork server, the workers are its children and not the worker's executable.
  WorkerLauncher(const Identity& device, std::shared_ptr<ForkServer> fork_server);

  std::unique_ptr<Child> launch(const File& socket, const File& channel) const;

  // For when workers cannot see the device, because CUDA_VISIBLE_DEVICES was changed after the
  // caller's driver had read it. Returns false once each of the device's names has been tried.
  bool try_next_device_name();

  // There will be no more workers, so the fork server can go.
  void let_go() { fork_server_.reset(); }

 private:
  std::string executable_ = worker_executable();
  Environment variables_;
  std::shared_ptr<ForkServer> fork_server_;
  std::vector<std::string> untried_names_;
  std::string device_name_;
};

}  // namespace outlive::detail
