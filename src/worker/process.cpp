// What a worker does only when it has a process of its own.

#include "os/process.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <thread>

#include "actor/actor.hpp"
#include "backend/cpu/crash.hpp"
#include "backend/platform.hpp"
#include "core/arithmetic_mode.hpp"
#include "os/fork_server.hpp"
#include "os/resources.hpp"
#include "os/waiting.hpp"
#include "toolchain/compiler.hpp"
#include "worker/handler.hpp"
#include "worker/worker.hpp"

namespace outlive::detail {
namespace {

// Sends the heartbeat, and ends the process when the caller or its fork server goes. It calls
// nothing that a stuck device could block. The socket alone will not do, since another process may
// hold its other end.
[[noreturn]] void run_watchdog(pid_t parent, const Socket& socket) {
  name_this_thread("outlive-beat");
  pollfd hang_up{socket.file().get(), POLLRDHUP, 0};
  for (;;) {
    poll_until({&hang_up, 1}, after(heartbeat_interval));
    if (hang_up.revents != 0 || ::getppid() != parent) ::_exit(EXIT_SUCCESS);
    socket.send(Reply{.kind = Reply::Kind::alive}, Blocking::no);
  }
}

// NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
void pose_as_own_host() {
  const std::string host = "outlive-" + std::to_string(::getpid());
  for (const auto& [name, value] : {std::pair("NCCL_HOSTID", host.c_str()),
                                    {"NCCL_NET", "Socket"},
                                    {"NCCL_IB_DISABLE", "1"},
                                    {"NCCL_RAS_ENABLE", "0"}}) {
    ::setenv(name, value, 1);  // NOLINT(concurrency-mt-unsafe): no other thread has started.
  }
}

// OpenBLAS starts a thread for each core of the affinity mask, and knows of no quota.
void hold_open_blas_to_quota() {
  if (!resources().quota()) return;
  for (const char* name : {"OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS"}) {
    if (!environment(name).empty()) return;
  }
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has started.
  ::setenv("OPENBLAS_NUM_THREADS", std::to_string(resources().cores()).c_str(), 1);
}

[[noreturn]] void run_process(pid_t parent, const Socket& socket, File channel, Handler* handler) {
  if (environment("OUTLIVE_RANKS_SHARE_GPU") == "1") pose_as_own_host();
  hold_open_blas_to_quota();
  // A worker ends without flushing, and what its kernels print must not be lost.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::thread(run_watchdog, parent, std::cref(socket)).detach();
  cpu::report_crashes_to(socket);
  serve(socket, std::move(channel), handler);
  ::_exit(EXIT_SUCCESS);
}

const Socket* socket_to_hang_up = nullptr;

}  // namespace

int worker_main(int count, const char* const* arguments) {
  const StandardArithmetic standard;
  const std::span words(arguments, static_cast<std::size_t>(count));
  if (words.size() > 2 && words[1] == nvrtc_flag) return run_nvrtc(words.subspan(2));

  ucred caller{};
  socklen_t size = sizeof caller;
  if (::getsockopt(worker_socket_descriptor, SOL_SOCKET, SO_PEERCRED, &caller, &size) != 0) {
    std::fputs("Outlive starts this program itself; see the `outlive` command.\n", stderr);
    return 2;
  }
  // They are blocked too, but a library may start a thread that takes them.
  for (const int signal : service_signals) std::signal(signal, SIG_IGN);
  run_process(caller.pid, Socket(File(worker_socket_descriptor)), File(worker_channel_descriptor),
              nullptr);
}

void fork_workers(const std::function<int()>& fork,
                  const std::function<std::unique_ptr<Handler>()>& make_handler) {
  std::vector<File> files = serve_forks(fork);
  const std::unique_ptr<Handler> handler = make_handler();
  const StandardArithmetic standard;
  name_this_thread("outlive-worker");
  const Socket socket(std::move(files.at(0)));
  if (files.size() > 2) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has started.
    ::setenv(visible_devices_variable, files[2].read_all().c_str(), 1);
  }
  socket_to_hang_up = &socket;
  std::signal(stack_signal, [](int /*signal*/) { socket_to_hang_up->hang_up(); });
  run_process(::getppid(), socket, std::move(files.at(1)), handler.get());
}

}  // namespace outlive::detail
