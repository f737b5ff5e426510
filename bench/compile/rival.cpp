#include "compile/rival.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>

namespace bench {

Rival::Rival(const Suite& suite, const std::string& tool, const std::string& device,
             const std::filesystem::path& problem)
    : patience_(suite.patience) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw std::system_error(errno, std::generic_category(), "socketpair");
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);  // Rows go there.
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  std::array<std::string, 5> words{"python3", suite.session.pytorch_script, tool, device, problem};
  std::array<char*, 6> arguments{};
  for (std::size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  const int code =
      ::posix_spawnp(&process_, "python3", &actions, &attributes, arguments.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  ::close(ends[1]);
  if (code != 0) {
    ::close(ends[0]);
    throw std::system_error(code, std::generic_category(), "python3");
  }
  socket_ = ends[0];
}

Rival::~Rival() {
  ::kill(-process_, SIGKILL);
  ::waitpid(process_, nullptr, 0);
  ::close(socket_);
}

nlohmann::json Rival::answer() {
  std::string line;
  while (!line.ends_with('\n')) {
    const double left = (patience_ - (Clock::now() - asked_)).count();
    pollfd waiting{socket_, POLLIN, 0};
    if (::poll(&waiting, 1, static_cast<int>(std::clamp(left, 0.0, 1e6) * 1000)) == 0)
      throw std::runtime_error("it gave no answer in time; --patience=SECONDS waits longer");
    std::array<char, 4096> part{};
    const ssize_t size = ::read(socket_, part.data(), part.size());
    if (size <= 0) throw std::runtime_error("its process ended without an answer");
    line.append(part.data(), size);
  }
  nlohmann::json parsed = nlohmann::json::parse(line);
  if (parsed.contains("error")) throw std::runtime_error(parsed["error"].get<std::string>());
  return parsed;
}

Seconds Rival::run(int steps) {
  const std::string request = std::to_string(steps) + '\n';
  asked_ = Clock::now();
  if (::send(socket_, request.data(), request.size(), MSG_NOSIGNAL) < 0)
    throw std::runtime_error("its process has ended");
  return Seconds(answer().at("seconds").get<double>());
}

}  // namespace bench
