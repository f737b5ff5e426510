#pragma once

#include <functional>

#include "driver/stand_in/machine.hpp"

namespace stand_in {

// Has the stream's thread run `work`, or captures it. An error that it throws breaks the context.
void enqueue(CUstream stream, std::function<void()> work);

// Waits for the work so far, and throws if the context is broken.
void drain(CUstream stream);

bool is_capturing(CUstream stream);

// Waits, and throws as soon as the context is broken.
void wait_until(const std::function<bool()>& condition);

}  // namespace stand_in
