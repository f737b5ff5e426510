#include "os/process.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "core/format.hpp"

namespace outlive::detail {
namespace {

// Resolved as the library loads: the loader's path may be relative to a directory that is left.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): only for want of memory.
const std::string installed_worker = [] {
  Dl_info library{};
  ::dladdr(reinterpret_cast<void*>(&worker_executable), &library);
  std::error_code ignored;
  const auto directory =
      std::filesystem::weakly_canonical(library.dli_fname, ignored).parent_path();
  return (directory / OUTLIVE_WORKER_FROM_LIBRARY).lexically_normal().string();
}();

// As `exec` takes them. They point into `words`.
std::vector<char*> null_terminated(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Environment::Environment() {
  for (char* const* entry = environ; entry != nullptr && *entry != nullptr; ++entry)
    entries_.emplace_back(*entry);
}

void Environment::set(const std::string& name, const std::string& value) {
  const std::string prefix = name + '=';
  std::erase_if(entries_, [&](const std::string& entry) { return entry.starts_with(prefix); });
  entries_.push_back(prefix + value);
}

Process::Process(const std::vector<std::string>& command, const std::vector<Inherited>& files,
                 const std::string& directory, const Environment& variables) {
  int first_unused = STDERR_FILENO + 1;
  for (const Inherited& each : files) first_unused = std::max(first_unused, each.as + 1);
  // Moved out of the way first, or placing one could close another.
  std::vector<File> sources;
  sources.reserve(files.size());
  for (const Inherited& each : files) sources.push_back(each.file.duplicate(first_unused));
  const std::vector<char*> arguments = null_terminated(command);
  const std::vector<char*> entries = null_terminated(variables.entries());

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (std::size_t i = 0; i < files.size(); ++i) {
    ::posix_spawn_file_actions_adddup2(&actions, sources[i].get(), files[i].as);
  }
  ::posix_spawn_file_actions_addclosefrom_np(&actions, first_unused);
  if (!directory.empty()) ::posix_spawn_file_actions_addchdir_np(&actions, directory.c_str());

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : service_signals) ::sigaddset(&signals, signal);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(
      &attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  const int code =
      ::posix_spawnp(&pid_, arguments[0], &actions, &attributes, arguments.data(), entries.data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (code != 0) {
    const std::string action = "start " + command[0];
    errno = code;
    raise_errno(action);
  }
  descriptor_ = File(static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0)));
}

Process::~Process() {
  if (!reap()) kill();
}

void Process::kill() const {
  if (!reaped_) ::kill(-pid_, SIGKILL);
}

bool Process::reap() {
  if (reaped_) return true;
  // Its own children go too, while its number cannot yet be another process's.
  siginfo_t ended{};
  if (::waitid(P_PID, static_cast<id_t>(pid_), &ended, WEXITED | WNOHANG | WNOWAIT) == 0) {
    if (ended.si_pid == 0) return false;
    kill();
  }
  int status = 0;
  const pid_t found = ::waitpid(pid_, &status, WNOHANG);
  if (found == pid_) status_ = status;
  reaped_ = found == pid_ || (found < 0 && errno == ECHILD);
  return reaped_;
}

std::string Process::ending() const { return status_ ? ending_of(*status_) : "ended"; }

std::string ending_of(int status) {
  if (WIFEXITED(status)) return text("exited with status {}", WEXITSTATUS(status));
  const char* name = ::sigabbrev_np(WTERMSIG(status));
  return name != nullptr ? text("was killed by SIG{}", name) : "was killed by a signal";
}

std::string worker_executable() {
  const std::string chosen = environment("OUTLIVE_WORKER");
  return chosen.empty() ? installed_worker : chosen;
}

std::string environment(const char* name) {
  const char* value =
      std::getenv(name);  // NOLINT(concurrency-mt-unsafe): a worker sets some only as it starts.
  return value != nullptr ? value : "";
}

}  // namespace outlive::detail
