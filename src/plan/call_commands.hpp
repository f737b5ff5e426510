#pragma once

#include <span>

#include <outlive/job.hpp>

#include "codegen/ir/calls.hpp"

namespace outlive::detail::codegen {

// Adds the runtime's command for a call of the IR. A result that nothing needs is an invalid view.
void add_command(Job& job, const calls::Command& command, std::span<const View> operands,
                 std::span<const View> results);

}  // namespace outlive::detail::codegen
