#pragma once

// Remote calls: those of a function that the workers' `Handler` serves. Each is a `custom::Call`,
// whose job runs alone. The Python package builds `supervise` on this.

#include <outlive/custom.hpp>
#include <outlive/device.hpp>

#include "os/fork_server.hpp"

namespace outlive::detail {

// What a worker has sent back for a remote call.
struct RemoteAnswer {
  std::span<std::byte> contents;  // The caller's own copy.
  std::shared_ptr<void> owner;
  std::chrono::nanoseconds elapsed{};
};

struct PendingCall {
  Future<void> done;

  // It may be read once the call has succeeded, or has failed as an `exception`.
  std::shared_ptr<const RemoteAnswer> answer;
};

// As `Device::open`. With a fork server, which calls `fork_workers`, it takes remote
// calls.
OUTLIVE_API Device open_device(std::string_view name, DeviceOptions options,
                               std::shared_ptr<ForkServer> fork_server);

// Calls of it wait for the set-ups so far. Its name is only for messages and traces.
OUTLIVE_API custom::Function remote_function(const Device& device, std::string name);

// Shared memory that workers can read and not write, to be filled and then given as an input.
OUTLIVE_API PinnedMemory request_memory(const Device& device, std::int64_t bytes);

OUTLIVE_API PendingCall submit_remote(const Device& device, const custom::Call& call,
                                      const SubmitOptions& options);

// A set-up is a call that each worker runs before it serves. It is first tried as a job, which has
// `start_timeout` for its run limit. Once that has succeeded, `keep_set_up` adds it to the
// inventory. A worker may thus get it twice.
OUTLIVE_API PendingCall try_set_up(const Device& device, const custom::Call& call);
OUTLIVE_API void keep_set_up(const Device& device, const custom::Call& call);

}  // namespace outlive::detail
