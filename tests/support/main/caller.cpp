// A caller for a test to kill. It stops itself once it holds memory and has a kernel running.

#include <unistd.h>

#include <csignal>
#include <iostream>
#include <thread>

#include "support/backends.hpp"

int main(int /*count*/, char** arguments) try {
  namespace ol = outlive;
  const ol::Device device = ol::Device::open(arguments[1]);
  ol::test::await_spares(device);
  const bool on_gpu = device.info().backend == ol::Backend::cuda;
  const auto memory = device.alloc<std::uint8_t>(std::int64_t{1} << (on_gpu ? 32 : 20));
  const ol::jit::Launch stall = ol::test::stall(device);
  ol::test::await_spares(device);
  if (::fork() == 0) {
    std::this_thread::sleep_for(std::chrono::minutes(1));
    ::_exit(0);
  }
  device.submit(stall).wait_for(std::chrono::milliseconds(50));
  return ::raise(SIGSTOP);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
