#pragma once

// A fork server is a process that does slow start-up work once, such as importing PyTorch, and then
// makes children by forking itself. This has both of its ends.

#include <functional>
#include <memory>
#include <mutex>
#include <span>

#include <outlive/detail/api.hpp>

#include "os/process.hpp"
#include "os/socket.hpp"

namespace outlive::detail {

// The descriptor with which the server's process starts.
inline constexpr int fork_server_descriptor = 3;

// The client's end. Any thread may call.
class OUTLIVE_API ForkServer {
 public:
  // Starts `command`, which is to call `serve_forks`. It gets this process's present environment,
  // with `changes` on top.
  ForkServer(std::vector<std::string> command,
             const std::vector<std::pair<std::string, std::string>>& changes);
  ForkServer(const ForkServer&) = delete;
  ForkServer& operator=(const ForkServer&) = delete;

  // Ends the server, and with it any children that are left.
  ~ForkServer();

  // Asks for a child that gets `files`. It never waits, so the child may come much later. A server
  // that has died is started again first.
  std::unique_ptr<Child> fork(std::span<const File* const> files);

 private:
  void start();

  OwnerProcess owner_process_;
  std::vector<std::string> command_;
  Environment variables_;
  std::string directory_;
  std::mutex mutex_;
  Socket socket_{File()};
  std::unique_ptr<Process> process_;
};

// The server's end, where `fork` is the language's own way to fork. It returns only in a child,
// with that child's files. When the client goes, it kills all children and exits.
std::vector<File> serve_forks(const std::function<pid_t()>& fork);

}  // namespace outlive::detail
