#pragma once

#include <poll.h>
#include <sys/types.h>

#include <array>
#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "os/file.hpp"

namespace outlive::detail {

// What a service manager sends to all processes of a service. They are for the caller to handle,
// which may then still need its workers.
inline constexpr std::array service_signals{SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2};

// A copy of this process's environment variables, as they are when it is made.
class Environment {
 public:
  Environment();

  void set(const std::string& name, const std::string& value);

  // Each is "NAME=value".
  const std::vector<std::string>& entries() const { return entries_; }

 private:
  std::vector<std::string> entries_;
};

// A process that was started for this one. It is in a process group of its own, so that killing it
// takes its own children too. Destroying it kills it, and does not wait. One thread at a time.
class Child {
 public:
  Child() = default;
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  virtual ~Child() = default;

  // It is 0 until the process exists.
  virtual pid_t pid() const = 0;
  virtual void kill() const = 0;

  // Has an event once the process has ended.
  virtual pollfd watched() const = 0;

  // Never blocks. Once true, nothing of the process runs.
  virtual bool reap() = 0;

  // For after `reap`, as in "was killed by SIGKILL".
  virtual std::string ending() const = 0;
};

// A child of this process, which starts with the `service_signals` blocked.
class Process final : public Child {
 public:
  struct Inherited {
    const File& file;
    int as;
  };

  // Searches PATH for `command[0]`; no shell is involved. The child gets the listed descriptors,
  // standard output and error unless those are listed, and nothing else.
  Process(const std::vector<std::string>& command, const std::vector<Inherited>& files,
          const std::string& directory = {}, const Environment& variables = {});
  ~Process() override;

  pid_t pid() const override { return pid_; }
  void kill() const override;

  // Before Linux 5.3 the descriptor is -1, which `poll` ignores.
  pollfd watched() const override { return {descriptor_.get(), POLLIN, 0}; }

  bool reap() override;
  std::string ending() const override;

  // For after `reap`.
  bool failed() const { return status_.value_or(0) != 0; }

 private:
  pid_t pid_ = 0;
  File descriptor_;
  bool reaped_ = false;
  std::optional<int> status_;  // Unknown if the caller ignores SIGCHLD or reaps children itself.
};

// Describes a status from `waitpid`, as `Child::ending` does.
std::string ending_of(int status);

// The installed worker, found relative to this library unless $OUTLIVE_WORKER names another.
std::string worker_executable();

// The variable's value, or "".
std::string environment(const char* name);

}  // namespace outlive::detail
