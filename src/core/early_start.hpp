#pragma once

#include <string_view>

namespace outlive::detail {

// A kernel of the namespace outlive::generated whose name starts so waits by itself for the kernels
// before it. So in a graph the worker lets it start early.
inline constexpr std::string_view early_kernel_prefix = "early";

}  // namespace outlive::detail
