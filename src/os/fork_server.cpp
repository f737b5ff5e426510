#include "os/fork_server.hpp"

// Each child has a link, a socket whose one end the client sends to the server. On it the client
// sends the child's files. The child answers with its pid, and the server with its exit status. The
// server reaps a child only once the client has closed the link, so until then the pid cannot come
// to mean another process.

#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <list>
#include <optional>
#include <sstream>

#include "core/format.hpp"
#include "os/waiting.hpp"

namespace outlive::detail {
namespace {

struct ForkRequest {
  std::size_t file_count = 0;
};

struct ChildNews {
  pid_t pid = 0;
  bool ended = false;
  int status = 0;
};

// Whether any thread of the process is left. A zombie has none but its first, which has exited.
bool still_runs(pid_t pid) {
  std::stringstream status;
  status << std::ifstream(text("/proc/{}/status", pid)).rdbuf();
  const auto has = [lines = status.str()](const char* part) {
    return lines.find(part) != std::string::npos;
  };
  return has("State:") && !(has("State:\tZ") && has("Threads:\t1\n"));
}

class ForkedChild final : public Child {
 public:
  explicit ForkedChild(Socket link) : link_(std::move(link)) {}
  ~ForkedChild() override { kill(); }

  pid_t pid() const override {
    listen();
    return news_.pid;
  }

  // The server kills a child that has yet to give its pid.
  void kill() const override {
    if (pid() == 0) return link_.hang_up();
    if (!news_.ended) ::kill(-news_.pid, SIGKILL);
  }

  pollfd watched() const override { return {link_.file().get(), POLLRDHUP, 0}; }

  bool reap() override {
    listen();
    return news_.ended || (closed_ && (news_.pid == 0 || !still_runs(news_.pid)));
  }

  std::string ending() const override {
    if (news_.ended) return ending_of(news_.status);
    return news_.pid != 0 ? "was lost with its fork server" : "was not made by its fork server";
  }

 private:
  void listen() const {
    for (ChildNews heard; !closed_;) {
      const Traffic traffic = link_.receive(heard, Blocking::no);
      if (traffic == Traffic::would_block) return;
      closed_ = traffic == Traffic::closed;
      if (!closed_) news_ = heard;
    }
  }

  Socket link_;
  mutable ChildNews news_;
  mutable bool closed_ = false;
};

int child_ended_bell = -1;

// The server's record of its children.
class Children {
 public:
  Children() : bell_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    child_ended_bell = bell_.get();
    struct sigaction action{};
    action.sa_handler = [](int /*signal*/) { ::eventfd_write(child_ended_bell, 1); };
    action.sa_flags = SA_RESTART | SA_NOCLDSTOP;
    ::sigaction(SIGCHLD, &action, &earlier_action_);
  }
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  ~Children() { ::sigaction(SIGCHLD, &earlier_action_, nullptr); }

  void add(pid_t pid, Socket link) { all_.push_back({pid, std::move(link)}); }

  void add_watched(std::vector<pollfd>& files) const {
    files.push_back({bell_.get(), POLLIN, 0});
    for (const Entry& child : all_) {
      if (!child.unwanted) files.push_back({child.link.file().get(), POLLRDHUP, 0});
    }
  }

  // Reports those that have ended, and kills and reaps those whose links were closed.
  void tend() {
    eventfd_t rings = 0;
    ::eventfd_read(bell_.get(), &rings);
    std::erase_if(all_, [](Entry& child) {
      pollfd link{child.link.file().get(), POLLRDHUP, 0};
      if (!child.unwanted && ::poll(&link, 1, 0) > 0) {
        child.unwanted = true;
        ::kill(-child.pid, SIGKILL);
      }
      if (!child.ended) report_if_ended(child);
      return child.ended && child.unwanted && ::waitpid(child.pid, nullptr, 0) != 0;
    });
  }

  void end_all() const {
    for (const Entry& child : all_) ::kill(-child.pid, SIGKILL);
    for (const Entry& child : all_) ::waitpid(child.pid, nullptr, 0);
  }

 private:
  struct Entry {
    pid_t pid;
    Socket link;
    bool ended = false;
    bool unwanted = false;
  };

  static void report_if_ended(Entry& child) {
    siginfo_t info{};
    ::waitid(P_PID, static_cast<id_t>(child.pid), &info, WEXITED | WNOHANG | WNOWAIT);
    if (info.si_pid == 0) return;
    child.ended = true;
    ::kill(-child.pid, SIGKILL);  // Its own children go too.
    const int status = info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0) : info.si_status;
    child.link.send(ChildNews{child.pid, true, status}, Blocking::no);
    ::shutdown(child.link.file().get(), SHUT_WR);
  }

  File bell_;
  struct sigaction earlier_action_{};
  std::list<Entry> all_;
};

// Returns the link in the child, where every other File has been closed, and nothing in the server.
std::optional<Socket> fork_for(Socket link, const std::function<pid_t()>& fork,
                               Children& children) {
  const int descriptor = link.file().get();
  close_in_forks(descriptor, false);
  const pid_t pid = fork();
  if (pid < 0) return std::nullopt;  // The client sees the link close.
  ::setpgid(pid, pid);               // On both sides, since either may run first.
  if (pid == 0) return Socket(File(descriptor));
  close_in_forks(descriptor, true);
  children.add(pid, std::move(link));
  return std::nullopt;
}

std::vector<File> receive_files(const Socket& link, std::size_t count) {
  link.send(ChildNews{::getpid()}, Blocking::yes);
  std::vector<File> files(count);
  for (File& file : files) {
    char nothing = 0;
    if (link.receive(nothing, Blocking::yes, &file) != Traffic::moved) ::_exit(EXIT_FAILURE);
  }
  return files;
}

}  // namespace

ForkServer::ForkServer(std::vector<std::string> command,
                       const std::vector<std::pair<std::string, std::string>>& changes)
    : command_(std::move(command)) {
  std::error_code deleted;  // The server then starts wherever this process is.
  directory_ = std::filesystem::current_path(deleted);
  for (const auto& [name, value] : changes) variables_.set(name, value);
  start();
}

ForkServer::~ForkServer() {
  using namespace std::chrono_literals;
  if (owner_process_.has_forked()) {
    [[maybe_unused]] const Process* const parents = process_.release();  // Not ours to end.
    return;
  }
  // One that serves ends by itself, having reaped its children. One that still starts has none.
  socket_.hang_up();
  const auto has_ended = [this] { return process_->reap(); };
  if (nap_until(has_ended, after(500ms))) return;
  process_->kill();
  nap_until(has_ended, after(3s));
}

void ForkServer::start() {
  auto [ours, theirs] = Socket::pair();
  process_ = std::make_unique<Process>(
      command_, std::vector<Process::Inherited>{{theirs.file(), fork_server_descriptor}},
      directory_, variables_);
  socket_ = std::move(ours);
}

std::unique_ptr<Child> ForkServer::fork(std::span<const File* const> files) {
  const std::scoped_lock lock(mutex_);
  if (process_->reap()) start();
  auto [ours, theirs] = Socket::pair();
  bool sent = true;
  for (const File* file : files)
    sent = sent && ours.send(char{}, Blocking::no, *file) == Traffic::moved;
  if (!sent ||
      socket_.send(ForkRequest{files.size()}, Blocking::no, theirs.file()) != Traffic::moved) {
    raise(ErrorKind::unavailable, "the fork server takes no requests");
  }
  return std::make_unique<ForkedChild>(std::move(ours));
}

std::vector<File> serve_forks(const std::function<pid_t()>& fork) {
  const Socket client{File(fork_server_descriptor)};
  const pid_t parent = ::getppid();
  Children children;
  // Another process may hold the client's end of the socket, so the parent is watched too.
  while (::getppid() == parent) {
    std::vector<pollfd> files{{client.file().get(), POLLIN, 0}};
    children.add_watched(files);
    poll_until(files, after(std::chrono::milliseconds(250)));
    children.tend();
    ForkRequest request;
    File link;
    const Traffic traffic = client.receive(request, Blocking::no, &link);
    if (traffic == Traffic::closed) break;
    if (!link) continue;
    if (const auto own = fork_for(Socket(std::move(link)), fork, children))
      return receive_files(*own, request.file_count);
  }
  children.end_all();
  ::_exit(EXIT_SUCCESS);
}

}  // namespace outlive::detail
