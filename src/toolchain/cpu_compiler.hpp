#pragma once

// Asking the CPU's compiler about itself.

#include <chrono>
#include <string>

namespace outlive::detail {

// The file that its name leads to, with links resolved, or "" if there is none.
std::string cpu_compiler_path();

// The first line of its `--version`. Throws `unavailable` if it fails or does not end in time.
std::string cpu_compiler_version(std::chrono::milliseconds timeout);

}  // namespace outlive::detail
