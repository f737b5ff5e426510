#include "backend/cpu/crash.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <vector>

#include "command/control.hpp"

namespace outlive::detail::cpu {
namespace {

const Socket* crash_socket = nullptr;
std::atomic<int> running_kernels{0};

// Lets the handler run when a kernel overflows its stack.
class SignalStack {
 public:
  SignalStack() {
    const stack_t stack{.ss_sp = memory_.data(), .ss_flags = 0, .ss_size = memory_.size()};
    ::sigaltstack(&stack, &previous_);
  }
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;
  ~SignalStack() { ::sigaltstack(&previous_, nullptr); }

 private:
  std::vector<char> memory_ = std::vector<char>(64 << 10);
  stack_t previous_{};
};

std::string_view describe(int signal, int code) {
  switch (signal) {
    case SIGSEGV:
      return code == SEGV_ACCERR ? "an illegal address (SIGSEGV): read-only or unmapped memory"
                                 : "an illegal address (SIGSEGV)";
    case SIGBUS: return "an illegal address (SIGBUS)";
    case SIGFPE: return "an arithmetic fault (SIGFPE)";
    case SIGABRT: return "an abort or a failed assertion (SIGABRT)";
    default: return "a trap or an illegal instruction";
  }
}

// Returns only if no kernel is running, or in a child that one has forked, which has no socket.
void blame_kernels(std::string_view what) {
  if (running_kernels == 0 || !crash_socket->file()) return;
  crash_socket->send(Reply{.kind = Reply::Kind::crashed, .error = {ErrorKind::fault, what}},
                     Blocking::yes);
  ::_exit(1);
}

void on_crash(int signal, siginfo_t* info, void* /*context*/) {
  const bool from_outside = info->si_code <= 0 && info->si_pid != ::getpid();
  if (!from_outside) blame_kernels(describe(signal, info->si_code));
  // No kernel is to blame, so let it be an unexplained death.
  static_cast<void>(::signal(signal, SIG_DFL));
  static_cast<void>(::raise(signal));
}

}  // namespace

void report_crashes_to(const Socket& socket) {
  crash_socket = &socket;
  std::atexit([] { blame_kernels("a call of exit"); });
  struct sigaction action{};
  action.sa_sigaction = on_crash;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT}) {
    ::sigaction(signal, &action, nullptr);
  }
}

KernelScope::KernelScope() {
  if (crash_socket != nullptr) {
    thread_local const SignalStack stack;
  }
  ++running_kernels;
}

KernelScope::~KernelScope() { --running_kernels; }

}  // namespace outlive::detail::cpu
