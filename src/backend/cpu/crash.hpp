#pragma once

#include "core/arithmetic_mode.hpp"
#include "os/socket.hpp"

namespace outlive::detail::cpu {

// From now on a crash inside a KernelScope is sent to `socket` as a fault, and ends the process. It
// takes over process-wide signals, so it is for a worker's own process only.
void report_crashes_to(const Socket& socket);

// Marks the calling thread as running a user's kernel.
class KernelScope {
 public:
  KernelScope();
  KernelScope(const KernelScope&) = delete;
  KernelScope& operator=(const KernelScope&) = delete;
  ~KernelScope();

 private:
  StandardArithmetic standard_;
};

}  // namespace outlive::detail::cpu
