#pragma once

#include "device/work.hpp"
#include "os/socket.hpp"

namespace outlive::detail {

// Takes what the worker has left for a job with a remote call, which has finished.
// Returns the job's error: the call's exception, or else `refusal`. It never blocks.
std::optional<Error> take_answer(const Channel& channel, const Socket& answers, Work& work,
                                 std::optional<Error> refusal);

}  // namespace outlive::detail
