#pragma once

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

// A child that starts with the `service_signals` blocked. It is in a process group of its own, so
// that killing it takes its own children too. One thread at a time.
class Process {
 public:
  struct Inherited {
    const File& file;
    int as;
  };

  // Searches PATH for `command[0]`; no shell is involved. The child gets the listed descriptors,
  // standard output and error unless those are listed, and nothing else.
  Process(const std::vector<std::string>& command, const std::vector<Inherited>& files,
          const std::string& directory = {}, const Environment& variables = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  // Kills a child that still runs, and does not wait for it.
  ~Process();

  pid_t pid() const { return pid_; }
  void kill() const;

  // Readable once the process has ended. It is -1, which `poll` ignores, before Linux 5.3.
  int descriptor() const { return descriptor_.get(); }

  // Never blocks. Once true, nothing of the process runs.
  bool reap();

  // These two are for after `reap`.
  bool failed() const { return status_.value_or(0) != 0; }
  std::string ending() const;

 private:
  pid_t pid_ = 0;
  File descriptor_;
  bool reaped_ = false;
  std::optional<int> status_;  // Unknown if the caller ignores SIGCHLD or reaps children itself.
};

// The installed worker, found relative to this library unless $OUTLIVE_WORKER names another.
std::string worker_executable();

// The variable's value, or "".
std::string environment(const char* name);

}  // namespace outlive::detail
