#pragma once

#include <exception>

namespace outlive::detail {

// Thrown by a transfer that needs an idle stream, on a thread that may block. That thread waits for
// the stream and issues the command again. Had the actor waited, it would have held up all other
// lanes.
struct StreamBusy : std::exception {};

}  // namespace outlive::detail
