#pragma once

#include <outlive/detail/api.hpp>

#include "os/socket.hpp"

namespace outlive::detail {

// Is a worker until the caller hangs up, in a process of its own or on a thread.
void serve(const Socket& socket, File channel);

// The `main` of the worker's executable. Exported for that executable alone.
OUTLIVE_API int worker_main(int count, const char* const* arguments);

}  // namespace outlive::detail
