#pragma once

// Where a caller runs far ahead, its jobs are made on one core and end on another, and the heap's
// locks and cache misses cost it more than the rest of a submit. So their storage goes round.

#include "device/work.hpp"

namespace outlive::detail {

// Lets go of all that the job holds, but for a little room for commands.
void blank(Work& ended);

// Any thread may call these, also after a fork, and neither waits for another.
WorkPointer fresh_work();
void recycle(std::span<WorkPointer> blanks);  // It takes those that it wants. Some may be null.

}  // namespace outlive::detail
