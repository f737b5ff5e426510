#pragma once

#include <array>
#include <atomic>
#include <csignal>

namespace outlive::cli {

// While it lives, SIGINT, SIGTERM and SIGHUP ask for a stop. A second Ctrl-C has its usual effect.
// A second SIGTERM has none, since `timeout` and launchers send one to the process and one to its
// group.
class StopRequests {
 public:
  StopRequests() {
    for (auto& [signal, before] : actions_) {
      ::sigaction(signal, nullptr, &before);
      if (signal == SIGHUP && before.sa_handler == SIG_IGN) continue;  // As under nohup.
      struct sigaction action{};
      action.sa_handler = [](int /*signal*/) { made = true; };
      action.sa_flags = static_cast<int>(SA_RESTART | (signal == SIGINT ? SA_RESETHAND : 0));
      ::sigaction(signal, &action, nullptr);
    }
  }
  StopRequests(const StopRequests&) = delete;
  StopRequests& operator=(const StopRequests&) = delete;
  ~StopRequests() {
    if (made) return;  // The program is ending, and a repeated signal must not cut that short.
    for (const auto& [signal, before] : actions_) ::sigaction(signal, &before, nullptr);
  }

  static inline std::atomic<bool> made = false;

 private:
  struct Action {
    int signal;
    struct sigaction before;
  };

  std::array<Action, 3> actions_{{{SIGINT, {}}, {SIGTERM, {}}, {SIGHUP, {}}}};
};

}  // namespace outlive::cli
