#pragma once

#include <outlive/detail/api.hpp>

#include "os/socket.hpp"

namespace outlive::detail {

class Handler;

// Is a worker until the caller hangs up, in a process of its own or on a thread. Without a handler
// it serves no remote calls.
void serve(const Socket& socket, File channel, Handler* handler = nullptr);

// The `main` of the worker's executable. Exported for that executable alone.
OUTLIVE_API int worker_main(int count, const char* const* arguments);

}  // namespace outlive::detail
