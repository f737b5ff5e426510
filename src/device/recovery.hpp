#pragma once

#include <vector>

#include "device/work.hpp"

namespace outlive::detail {

// Decides the fate of the jobs that a lost worker held, given in the order in which they were sent.
// Each either fails or is left to run again, and the list is put in the order in which to go on.
// `issued` is the last that the worker began, and `stale` is what readers of lost outputs are told.
void triage(std::vector<WorkPointer>& jobs, const Loss& loss, Ticket issued,
            const std::shared_ptr<const Error>& stale, Outcomes& outcomes);

}  // namespace outlive::detail
