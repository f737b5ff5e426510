#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <outlive/detail/api.hpp>
#include <outlive/manifest.hpp>

namespace outlive::detail {

// Serves a worker's remote calls. It belongs to a program, such as Python, that has made itself a
// worker. It is called only on the thread that did so, and while the device has no other work.
class Handler {
 public:
  struct Outcome {
    std::size_t size = 0;  // Of the answer, or 0 for none.
    int file = -1;  // The descriptor of an answer that did not fit, which the worker takes over.
    bool raised = false;
  };

  virtual ~Handler() = default;

  // Comes first, once the device's context is current. A handler that is about to crash, has met a
  // fault or gets `signal` should write its stack to `stack_file`. After a signal it must then let
  // that signal's earlier handler run.
  virtual void start(Backend backend, int ordinal, int stack_file, int signal) = 0;

  // `addresses` are those of the inputs, the outputs and the updates. `synchronize` waits for all
  // of the device's streams, and returns false if a fault has ended the context.
  // `answer_room` is pinned, and copies into it may still be under way at the return.
  virtual Outcome call(const std::vector<std::uintptr_t>& addresses,
                       std::span<const std::byte> parameters, std::span<std::byte> answer_room,
                       const std::function<bool()>& synchronize) = 0;
};

// Makes this process the fork server that it was started as. `fork` is the language's own way to
// fork. Each child makes a handler, and is then a worker until it ends.
[[noreturn]] OUTLIVE_API void fork_workers(
    const std::function<int()>& fork,
    const std::function<std::unique_ptr<Handler>()>& make_handler);

}  // namespace outlive::detail
