#pragma once

// The messages on a worker's socket: everything that is not a job.

#include <chrono>
#include <csignal>
#include <cstdint>

#include "command/channel.hpp"

namespace outlive::detail {

// A piece of an arena that is mapped, protected and released as a whole.
struct Slab {
  std::int64_t offset = 0;
  std::int64_t size = 0;
  Placement placement = Placement::device;
};

// From the device. Requests come in order of version, and each is acknowledged.
struct Request {
  enum class Kind : std::uint8_t {
    map_slab,       // With the memory's descriptor. The version names the slab from then on.
    load_kernel,    // With a file: the symbol, a NUL, the image. The version names the kernel.
    forget,         // The slab or kernel `subject`, if this worker has it.
    start_library,  // Answered by `library` when that is done.
    rehearse,       // With a file that holds one command. Answered by `rehearsed`.
    measure,        // Only for the acknowledgement.
    set_up,         // With a file that holds a remote call, which runs before the acknowledgement.
  };

  Kind kind = Kind::measure;
  Library library{};
  std::uint64_t version = 0;
  std::uint64_t subject = 0;
  Slab slab{};
};

// From the worker, so the device checks every field that it uses.
struct Reply {
  enum class Kind : std::uint8_t {
    hello,         // With the bases and the free memory.
    acknowledged,  // With the version and the free memory.
    library,       // With the library, its status and, unless it is ready, the error.
    rehearsed,
    fatal,           // With the error; `fault` blames a kernel. The worker then ends.
    alive,           // A worker with a process of its own sends this each `heartbeat_interval`.
    slab_refused,    // With the version of a slab that it could not map. It serves on without that.
    hardware_error,  // Like `fatal`, for a HardwareError.
    device_hidden,   // Like `fatal`, for a HiddenDevice.
    crashed,         // Like `fatal`, for a fault on the host. The worker's other work may run on.
    // A worker with a `Handler` sends these two before `hello`.
    answers,     // With the socket on which it sends the files of large answers.
    stack_file,  // With the file into which it writes its stack as it ends.
  };

  Kind kind = Kind::fatal;
  Library library{};
  LibraryStatus status{};
  std::uint64_t version = 0;
  std::int64_t free_memory = 0;
  Bases bases{};
  WireError error{};
};

// It makes a worker with a `stack_file` write its stack there, and then hang up.
inline constexpr int stack_signal = SIGQUIT;

inline constexpr std::chrono::milliseconds heartbeat_interval{250};

inline constexpr const char* visible_devices_variable = "CUDA_VISIBLE_DEVICES";

// The descriptors with which a worker process starts. A forked one is sent these two files, and
// perhaps a third with another value for the `visible_devices_variable`.
inline constexpr int worker_socket_descriptor = 3;
inline constexpr int worker_channel_descriptor = 4;

}  // namespace outlive::detail
