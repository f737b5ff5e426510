// What an open device costs while it has nothing to do.

#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <fstream>
#include <thread>

#include <outlive/outlive.hpp>

#include "row.hpp"

namespace bench {
namespace {

namespace ol = outlive;
using namespace std::chrono_literals;

// Of this process and its children, which are the workers.
Seconds processor_time() {
  Seconds total{};
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    std::ifstream status(entry.path() / "stat");
    pid_t process = 0;
    pid_t parent = 0;
    std::string skipped;
    clockid_t clock{};
    timespec used{};
    if (status >> process >> skipped >> skipped >> parent &&
        entry.path().filename() == std::to_string(process) &&
        (process == ::getpid() || parent == ::getpid()) &&
        ::clock_getcpuclockid(process, &clock) == 0 && ::clock_gettime(clock, &used) == 0) {
      total += std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
    }
  }
  return total;
}

}  // namespace

void idle_rows(const Session& session) {
  if (!session.wants("idle", "idle")) return;
  const ol::Device gpu = ol::Device::open("cuda:0", {.libraries = {ol::Library::blas}});
  require(gpu.download(gpu.alloc<int>(1)).get()[0] == 0, "idle");
  std::this_thread::sleep_for(1s);
  // The time that it takes to ask counts against us.
  const Seconds before = processor_time();
  const Seconds elapsed = time_of([] { std::this_thread::sleep_for(3s); });
  session.print({"idle", "ms", "one busy core", {processor_time() - before}, {elapsed}});
}

}  // namespace bench
