#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include <outlive/detail/api.hpp>
#include <outlive/manifest.hpp>

#include "os/file.hpp"

namespace outlive::detail {

// Serves a worker's remote calls. It belongs to a program, such as Python, that has made itself a
// worker. It is called only on the thread that did so, and while the device has no other work.
class Handler {
 public:
  struct Outcome {
    int file = -1;  // A descriptor that the worker takes over and sends to the caller, or -1.
    bool raised = false;
  };

  virtual ~Handler() = default;

  // Comes first, once the device's context is current. A handler that is about to crash, has met a
  // fault or gets the `stack_signal` should write its stack to `stack_file`, and then let the
  // signal's earlier handler run.
  virtual void start(Backend backend, int ordinal, int stack_file) = 0;

  // `addresses` are those of the inputs, the outputs and the updates. `synchronize` waits for all
  // of the device's streams, and returns false if a fault has ended the context.
  virtual Outcome call(const std::vector<std::uintptr_t>& addresses,
                       std::span<const std::byte> parameters,
                       const std::function<bool()>& synchronize) = 0;
};

// Makes this process a worker, and never returns. `files` are what `serve_forks` has given it.
[[noreturn]] OUTLIVE_API void become_worker(std::vector<File> files, Handler& handler);

}  // namespace outlive::detail
